"""Lets Ctrl-C end a long job of the main thread.

Between chunks, and inside a formula's loop, each thread asks `stopped(context)`. Once the job has
run for a second or two, the main thread then runs Python's signal handlers every second.
"""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opsmith_runtime.backends.cpu.llvm.functions import Function, Module, Record, Variable
from opsmith_runtime.backends.cpu.llvm.jit import immortal
from opsmith_runtime.backends.cpu.llvm.values import Value

# The main thread's identity; its job's context and saved state; when to look; a job that must end.
_WATCH = ("main", "context", "state", "due", "stopped")
_watch = immortal((ctypes.c_uint64 * len(_WATCH))(threading.main_thread().ident or 0))

IMPORTS = {"signal_watch": ctypes.addressof(_watch)}

os.register_at_fork(after_in_child=lambda: _watch.__setitem__(slice(2), [threading.get_ident(), 0]))


def emit(module: Module) -> None:
    f = module.function("stopped", 1)
    (context,), watch = f.args, Record(f.imported("signal_watch"), _WATCH)
    with f.when(f.atomic_load(watch.at("context")) == context):
        now = f.call("time", "int64", 0)
        is_due = (now >= f.atomic_load(watch.at("due"))) & (watch.stopped != context)
        with f.when(is_due), f.when(_is_main(f, watch)):
            f.call("PyEval_RestoreThread", "void", watch.state)
            with f.when(f.call("PyErr_CheckSignals", "int32") != 0):
                f.atomic("xchg", watch.at("stopped"), context)
            f.call("PyEval_SaveThread", "int64")
            watch.set(due=now + 1)
        f.returns((f.atomic_load(watch.at("stopped")) == context).to("int64"))


def _is_main(f: Function, watch: Record) -> Value:
    return f.call("PyThread_get_thread_ident", "int64") == watch.main


@contextmanager
def without_the_gil(f: Function, context: Value) -> Iterator[Variable]:
    """Around a job. Afterwards the variable is 1 if a handler has raised."""
    watch, has_raised = Record(f.imported("signal_watch"), _WATCH), f.variable(0)
    # A handler may call an op, in the middle of this job.
    is_main, before = _is_main(f, watch), {name: getattr(watch, name) for name in _WATCH[1:]}
    state = f.call("PyEval_SaveThread", "int64")
    with f.when(is_main):
        watch.set(state=state, due=f.call("time", "int64", 0) + 2, context=context)
    yield has_raised
    f.call("PyEval_RestoreThread", "void", state)
    with f.when(is_main):
        has_raised.set((watch.stopped == context).to("int64"))
        watch.set(**before)
