"""The worker threads. They run only native code, and sleep soon after the last job.

A job is `task(context, chunk)` for each of some chunks. Each thread starts on its own range of
them and then helps with the others'. The caller is one of the threads: it never waits for a worker
to wake, and returns only when none is in its job. A second caller meanwhile works alone.
"""

import ctypes
import os

from opsmith_runtime import threads
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.jit import immortal
from opsmith_runtime.backends.cpu.llvm.target import is_x86
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most, where
from opsmith_runtime.backends.cpu.support import signals

ONE_LONG = -1

_POOL = ("workers", "busy", "job", "inside")
_WORKER = ("calls", "asleep", "lock")
_JOB = ("task", "context", "chunks", "team", "counters", "guests", "inside")

# Words that different threads write lie a cache line apart.
_LINE = 128
# About 100 us: long enough to catch a call that follows at once.
_SPINS = 4000
# Kernels keep their scratch on the stack, so a worker's must not follow `threading.stack_size`.
_STACK_BYTES = 1 << 23

# A line for the pool and for each worker, then one for each thread's counter of chunks.
_state = immortal((ctypes.c_int64 * ((2 * threads.MAX_THREADS + 1) * _LINE // WORD))())

IMPORTS = {
    "pool_state": -(-ctypes.addressof(_state) // _LINE) * _LINE,
    "pool_wanted": ctypes.addressof(immortal(threads.wanted)),
    "pool_openmp": ctypes.addressof(immortal(threads.openmp)),
}


def _forget_workers() -> None:
    ctypes.memset(_state, 0, ctypes.sizeof(_state))


os.register_at_fork(after_in_child=_forget_workers)


def emit(module: Module) -> None:
    _work(module.function("work", 2))
    _worker(module.function("worker", 1))
    _guest(module.function("guest", 1))
    _parallel(module.function("parallel", 5))
    _run_job(module.function("run_job", 3))


def _pool(f: Function) -> Record:
    return Record(f.imported("pool_state"), _POOL)


def _worker_record(f: Function, number: Value) -> Record:
    return Record(f.imported("pool_state") + number * _LINE, _WORKER)


def _pause(f: Function) -> None:
    if is_x86():
        f.call("llvm.x86.sse2.pause", "void")


def _work(f: Function) -> None:
    job, number = Record(f.args[0], _JOB), f.args[1]
    with f.loop(0, job.team) as turn:
        owner = (number + turn) % job.team
        end = job.chunks * (owner + 1) / job.team
        with f.forever():
            chunk = f.atomic("add", job.counters + owner * _LINE, 1)
            f.leave_if(chunk >= end)
            f.leave_if(f.call("stopped", "int64", job.context) != 0)
            f.call(job.task, "int64", job.context, chunk)


def _worker(f: Function) -> None:
    (number,) = f.args
    pool, me = _pool(f), _worker_record(f, number)
    seen = f.variable(0)
    with f.forever():
        with f.loop(0, _SPINS):
            f.leave_if(f.atomic_load(me.at("calls")) != seen.get())
            _pause(f)
        with f.when(f.atomic_load(me.at("calls")) == seen.get()):
            # Whoever clears `asleep` decides: if it is the caller, it also releases the lock.
            f.atomic("xchg", me.at("asleep"), 1)
            sleeps = f.variable(1)
            with f.when(f.atomic_load(me.at("calls")) != seen.get()):
                sleeps.set(1 - f.atomic("xchg", me.at("asleep"), 0))
            with f.when(sleeps.get() != 0):
                f.call("PyThread_acquire_lock", "int32", me.lock, f.const(1, "int32"))
        seen.set(f.atomic_load(me.at("calls")))
        f.atomic("add", pool.at("inside"), 1)
        job = f.atomic_load(pool.at("job"))
        with f.when(job != 0), f.when(number < Record(job, _JOB).team):
            f.call("work", "int64", job, number)
        f.atomic("add", pool.at("inside"), -1)


def _guest(f: Function) -> None:
    """What each of OpenMP's threads does. The caller is among them."""
    job = Record(f.args[0], _JOB)
    number = f.atomic("add", job.at("guests"), 1)
    with f.when(number < job.team):
        f.atomic("add", job.at("inside"), 1)
        f.call("work", "int64", job.address, number)
        f.atomic("add", job.at("inside"), -1)
    _await(f, job.at("inside"), job.context)


def _await(f: Function, inside: Value, context: Value) -> None:
    with f.loop(0, 2**62) as spins:
        f.leave_if(f.atomic_load(inside) == 0)
        _pause(f)
        with f.when(spins > _SPINS):
            f.call("stopped", "int64", context)
            f.call("sched_yield", "int32")


def _parallel(f: Function) -> None:
    task, context, chunks, team, openmp = f.args
    pool = _pool(f)
    counters = f.imported("pool_state") + threads.MAX_THREADS * _LINE
    job = f.record(
        _JOB,
        task=task,
        context=context,
        chunks=chunks,
        team=team,
        counters=counters,
        guests=0,
        inside=0,
    )
    with f.loop(0, team) as number:
        f.store(counters + number * _LINE, chunks * number / team)
    with f.when(openmp != 0):
        # All of its team, since it would stop the others and start them again later.
        f.call(openmp, "void", f.address_of("guest"), job.address, 0, 0)
        f.returns()
    f.atomic("xchg", pool.at("job"), job.address)
    with f.loop(1, team) as number:
        worker = _worker_record(f, number)
        f.atomic("add", worker.at("calls"), 1)
        with f.when(f.atomic("xchg", worker.at("asleep"), 0) != 0):
            f.call("PyThread_release_lock", "void", worker.lock)
    f.call("work", "int64", job.address, 0)
    f.atomic("xchg", pool.at("job"), 0)
    _await(f, pool.at("inside"), context)


def _run_job(f: Function) -> None:
    """`run_job(task, context, chunks)`, which gives 1 if an exception is set.

    One chunk, unless it is `ONE_LONG`, runs with the GIL. That also guards `workers` and `busy`.
    """
    task, context, chunks = f.args
    pool = _pool(f)
    with f.when(chunks == 1):
        f.call(task, "int64", context, 0)
        f.returns()
    chunks = where(chunks == ONE_LONG, 1, chunks)
    wanted = at_most(f.load(f.imported("pool_wanted")), chunks)
    openmp, theirs = f.variable(0), f.imported("pool_openmp")
    with (
        f.when(f.word(theirs, 1) != 0),
        f.when(f.call(f.word(theirs, 0), "int32").to("int64") >= wanted),
    ):
        openmp.set(f.word(theirs, 1))
    with f.loop(pool.workers + 1, where(openmp.get() != 0, 0, wanted)) as number:
        lock = f.call("PyThread_allocate_lock", "int64")
        f.leave_if(lock == 0)
        f.call("PyThread_acquire_lock", "int32", lock, f.const(1, "int32"))
        _worker_record(f, number).set(lock=lock)
        users_stack = f.call("PyThread_get_stacksize", "int64")
        f.call("PyThread_set_stacksize", "int32", _STACK_BYTES)
        started = f.call("PyThread_start_new_thread", "int64", f.address_of("worker"), number) != -1
        f.call("PyThread_set_stacksize", "int32", users_stack)
        with f.when(~started):
            f.call("PyThread_free_lock", "void", lock)
        f.leave_if(~started)
        pool.set(workers=number)
    team = where(openmp.get() != 0, wanted, at_most(wanted, pool.workers + 1))
    shared = (team > 1) & (pool.busy == 0)
    with f.when(shared):
        pool.set(busy=1)
    with signals.without_the_gil(f, context) as has_raised:
        with f.when(shared):
            f.call("parallel", "int64", task, context, chunks, team, openmp.get())
        with f.when(~shared), f.loop(0, chunks) as chunk:
            f.leave_if(f.call("stopped", "int64", context) != 0)
            f.call(task, "int64", context, chunk)
    with f.when(shared):
        pool.set(busy=0)
    f.returns(has_raised.get())
