"""The memory of a large result is used again, but only once nothing can see it."""

import sys

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name
from tests.arrays import assert_same
from tests.processes import run

import opsmith

SIZE = 1 << 20


def result(value):
    return opsmith.relu(np.broadcast_to(np.float32(value), SIZE))


def test_a_freed_result_is_used_again():
    address = result(1).ctypes.data
    decoy = np.ones(SIZE, "float32")
    assert result(2).ctypes.data == address != decoy.ctypes.data


@pytest.mark.parametrize(
    "hold",
    [lambda a: a, lambda a: a[5:].reshape(-1, 1), memoryview, np.frombuffer, np.from_dlpack],
    ids=["itself", "view", "memoryview", "frombuffer", "dlpack"],
)
def test_a_result_that_is_held_is_never_used_again(hold):
    held = hold(result(1))
    for value in (2, 3, 4):
        result(value)
    assert (np.asarray(held).view("float32") == 1).all()


def test_results_that_come_and_go_keep_their_values():
    random, held = np.random.default_rng(0), {}
    for value in range(150):
        x = np.broadcast_to(np.float32(value), SIZE * int(random.integers(1, 3)))
        pieces = opsmith.split(x, 4) if value % 3 else [opsmith.relu(x)]
        held[random.integers(5)] = value, pieces[-1][::1001]
        assert all((view == number).all() for number, view in held.values())


def test_a_result_is_an_ordinary_array_that_can_be_resized():
    array = result(1)
    assert array.flags.owndata and array.base is None
    array.resize(SIZE + 2, refcheck=False)
    assert array[-3:].tolist() == [1, 0, 0]


def test_zeros_in_a_body_are_zeros_and_numpys_allocator_returns_after_an_error(generate):
    package = generate("""
        - name: zeros_like
          inputs: [x]
          attrs: {fail: bool}
          dtypes: [float32]
          infer_meta: same(x)
          body: 1 // 0 if fail else xp.zeros(x.shape, x.dtype)
          examples: [{args: {x: 1.0, fail: false}, out: 0.0}]
    """)
    x = result(1)
    result(2)
    assert_same(package.zeros_like(x, False), np.zeros(SIZE, "float32"))
    with pytest.raises(opsmith.KernelError):
        package.zeros_like(x, True)
    assert get_handler_name() == "default_allocator"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ever_changing_sizes_do_not_pile_up():
    growth = run("""
        import mmap, pathlib
        import numpy as np, opsmith

        def resident():
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

        opsmith.relu(np.broadcast_to(1.0, 1 << 20))
        before = resident()
        for extra in range(60):
            opsmith.relu(np.broadcast_to(1.0, (1 << 20) + extra * 1000))
        print(resident() - before)
    """)
    assert int(growth) < 64 << 20


def test_a_large_result_starts_on_a_cache_line_and_can_be_resized():
    result = opsmith.negative(np.arange(1 << 20))
    assert result.ctypes.data % 64 == 0
    for size in (1 << 21, 5):
        result.resize(size, refcheck=False)
        assert result[:5].tolist() == [0, -1, -2, -3, -4]
