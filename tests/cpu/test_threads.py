import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.arrays import assert_all_same, assert_same, drawn
from tests.processes import finish, run, start

import opsmith

# Scripts start with a right result in `expected`, and workers that have run.
PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np, opsmith

warnings.simplefilter("ignore", DeprecationWarning)
opsmith.set_num_threads(3)
x = np.linspace(-4, 4, 1 << 19, dtype="float32")
expected = opsmith.silu(x)

def keep_doing(work):
    def loop():
        while True:
            work()
    threading.Thread(target=loop, daemon=True).start()

def in_a_child(check):
    pid = os.fork()
    if not pid:
        signal.alarm(60)
        os._exit(0 if check() else 1)
    assert os.waitpid(pid, 0)[1] == 0
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


def test_any_number_of_threads_gives_the_same_bits(set_threads):
    x = np.random.default_rng(0).standard_normal((701, 703), "float32")

    def results():
        return [opsmith.gelu(x), opsmith.swiglu(x.T, x[:, 0]), *opsmith.split(x, [5, -1], 1)]

    set_threads(1)
    expected = results()
    for count in (2, 7, 3, 1):
        set_threads(count)
        assert opsmith.get_num_threads() == count
        assert_all_same(results(), expected)


@pytest.mark.parametrize("count", [0, -1, 257])
def test_a_wrong_number_of_threads_is_refused(set_threads, count):
    with pytest.raises(ValueError, match=str(count)):
        set_threads(count)


@linux_only
@pytest.mark.parametrize("count", [1, 4])
def test_the_environment_sets_how_many_threads_are_started(count):
    script = """
        import os, numpy as np, opsmith
        before = len(os.listdir("/proc/self/task"))
        opsmith.silu(np.zeros(1 << 20))
        print(opsmith.get_num_threads(), len(os.listdir("/proc/self/task")) - before)
    """
    assert run(script, OPSMITH_NUM_THREADS=count) == f"{count} {count - 1}"


def test_a_wrong_setting_in_the_environment_is_named():
    with pytest.raises(AssertionError, match=r"OPSMITH_NUM_THREADS must be .* not 'many'"):
        run("import opsmith; opsmith.relu(1.0)", OPSMITH_NUM_THREADS="many")


def test_many_python_threads_may_plan_compile_and_call_at_once(generate, set_threads):
    package = generate(
        "- {name: f, inputs: [x], attrs: {k: int}, dtypes: [all], formula: x * 5 + k}"
    )
    set_threads(3)

    def work(seed):
        random = np.random.default_rng(seed)
        for k in range(25):
            shape = (int(random.choice([1, 30, 3000])), 100)
            x = drawn(shape, random.choice(["int32", "float32", "float64"]), seed)
            assert_same(package.f(x, k), x * 5 + k)
            assert_same(opsmith.concat([x, x], 1), np.hstack([x, x]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_many_python_threads_may_be_first_to_import():
    run("""
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, opsmith

        x = np.ones((2, 1 << 18))
        calls = [
            lambda: opsmith.relu(x), lambda: opsmith.split(x, 2), lambda: opsmith.arange(1e6),
            lambda: opsmith.equal(x, 1j), lambda: opsmith.stack([x]), lambda: opsmith.infer.erf(x),
        ]
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda call: call(), calls * 2))
    """)


@linux_only
def test_a_forked_child_starts_workers_of_its_own():
    script = """
def check():
    return (opsmith.silu(x) == expected).all() and len(os.listdir("/proc/self/task")) == 3
in_a_child(lambda: check() and in_a_child(check) is None)
assert (opsmith.silu(x) == expected).all()
"""
    run(PRELUDE + script)


def test_a_fork_during_calls_leaves_a_working_child():
    script = """
keep_doing(lambda: opsmith.silu(x))
for _ in range(20):
    in_a_child(lambda: (opsmith.silu(x) == expected).all())
"""
    run(PRELUDE + script)


def test_a_fork_during_compiles_leaves_a_child_that_can_compile(tmp_path):
    script = """
import itertools
from opsmith_runtime.blocks import fused
numbers = itertools.count()
keep_doing(lambda: fused(f"exp(x) + {next(numbers)}", "x")(x[:9]))
for n in range(8):
    in_a_child(lambda: fused(f"x - {n}", "x")(1.0) == 1 - n)
"""
    run(PRELUDE + script, OPSMITH_CACHE_DIR=tmp_path)


def test_a_fork_during_first_calls_leaves_a_child_that_can_make_them():
    run("""
        import os, signal, sys, threading, time, warnings
        import numpy as np, opsmith

        warnings.simplefilter("ignore", DeprecationWarning)
        x = np.ones((2, 2))

        def first_calls():
            opsmith.split(x, 2), opsmith.arange(4)
            opsmith.infer.erf(opsmith.Meta((), "bfloat16"))

        # Each import lasts until the next fork has had its chance.
        importing = threading.Semaphore(0)

        class Slow:
            def find_spec(name, path, target):
                lazy = "._rules." in name or "._kernels.cpu." in name or name == "ml_dtypes"
                if lazy and threading.current_thread() is thread:
                    importing.release()
                    time.sleep(0.02)

        sys.meta_path.insert(0, Slow)
        thread = threading.Thread(target=first_calls)
        thread.start()
        children = []
        while thread.is_alive():
            if importing.acquire(timeout=0.01):
                children.append(os.fork())
                if not children[-1]:
                    signal.alarm(30)
                    first_calls()
                    os._exit(0)
        assert children and not any([os.waitpid(pid, 0)[1] for pid in children])
    """)


def test_ctrl_c_leaves_nothing_writing():
    script = """
out = np.empty_like(x)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for attempt in range(20):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001 + attempt * 0.0003)
        while True:
            opsmith.silu(x, out=out), opsmith.silu(x[::-1], out=out), opsmith.silu(x)
    except KeyboardInterrupt:
        out[...] = 7
        time.sleep(0.002)
        assert (out == 7).all()
    assert (opsmith.silu(x) == expected).all()
assert np._core.multiarray.get_handler_name() == "default_allocator"
"""
    run(PRELUDE + script)


def test_ctrl_c_ends_a_call_that_would_take_days():
    script = """
from opsmith_runtime.blocks import fused
endless = fused("out = x\\nfor _ in range(2**60): out = 1 - out * out", "x")
def handler(*_):
    assert (opsmith.silu(x) == expected).all()
    raise KeyboardInterrupt
signal.signal(signal.SIGALRM, handler)
call = eval(sys.argv[1])
try:
    signal.setitimer(signal.ITIMER_REAL, 3)
    call()
except KeyboardInterrupt:
    print((opsmith.silu(x) == expected).all())
"""
    calls = [
        "endless(0.3)",
        "endless(x)",
        "opsmith.correlate1d(np.ones(1 << 23, 'int8'), np.ones(1 << 21))",
    ]
    for process in [start(PRELUDE + script, f"lambda: {call}") for call in calls]:
        assert finish(process) == "True"


def test_spawned_processes_run_ops_that_were_pickled():
    script = """
import multiprocessing
with multiprocessing.get_context("spawn").Pool(2) as pool:
    assert all((each == expected).all() for each in pool.map(opsmith.silu, [x] * 4))
"""
    run(PRELUDE + script)


def test_the_interpreter_exits_with_workers_and_daemon_threads_in_a_kernel():
    script = """
for _ in range(3):
    keep_doing(lambda: (opsmith.silu(x), opsmith.split(x, 2)))
time.sleep(0.1)
"""
    for process in [start(PRELUDE + script), start(PRELUDE)]:
        finish(process)


def test_an_op_works_while_the_interpreter_exits():
    script = "import atexit; atexit.register(lambda: print((opsmith.silu(x) == expected).all()))"
    assert run(PRELUDE + script) == "True"


def test_a_small_thread_stack_size_does_not_reach_the_workers():
    script = """
        import threading
        import numpy as np, opsmith

        threading.stack_size(1 << 15)
        opsmith.set_num_threads(4)
        x = np.ones((1000, 2000), "float32")[:, ::2]
        for _ in range(20):
            assert opsmith.relu(x).all()
        assert threading.stack_size(1 << 18) == 1 << 15

        thread = threading.Thread(target=lambda: print(opsmith.softmax(x, 0).shape))
        thread.start()
        thread.join()
    """
    assert run(script) == "(1000, 1000)"
