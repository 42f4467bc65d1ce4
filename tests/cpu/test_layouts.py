"""The walk over tiles: any shapes and strides, of inputs and of `out`."""

import numpy as np
import pytest
from tests.arrays import assert_same, drawn, scattered

from opsmith_runtime.blocks import fused

SIZES = [1, 1, 2, 3, 5, 15, 16, 17, 63, 64, 65, 255, 256, 257, 1025, 5000, 70001]

mix = fused("x * 3 + y - z", "x", "y", "z")


def random_shape(random, least, most):
    while True:
        shape = tuple(map(int, random.choice(SIZES, random.integers(6))))
        if least <= np.prod(shape, dtype=float) <= most:
            return shape


def random_operand(random, shape, dtype):
    own = shape
    if random.random() < 0.5:
        own = [n if random.random() < 0.5 else 1 for n in shape[random.integers(len(shape) + 1) :]]
    array = scattered(random, drawn(own, dtype, random))
    return np.broadcast_to(array, shape) if random.random() < 0.2 else array


def check_random_call(random, dtypes, least, most):
    shape = random_shape(random, least, most)
    x, y, z = (random_operand(random, shape, dtype) for dtype in dtypes)
    common = np.result_type(*dtypes)
    expected = np.asarray(x.astype(common) * common.type(3) + y - z)
    assert_same(mix(x, y, z), expected)

    out = scattered(random, np.zeros_like(expected))
    assert mix(x, y, z, out=out) is out
    assert_same(out, expected)
    out[...] = 0
    assert not out.base.any(), "the gaps of out were written"

    if x.dtype == common:
        out[...] = x
        assert_same(mix(out, y, z, out=out), expected)


each_mix = pytest.mark.parametrize(
    "dtypes", [("float32",) * 3, ("int64", "int16", "uint8"), ("uint8",) * 3], ids="-".join
)


@each_mix
def test_random_small_layouts_match_numpy(dtypes):
    random = np.random.default_rng(0)
    with np.errstate(over="ignore"):
        for _ in range(300):
            check_random_call(random, dtypes, 0, 5000)


@each_mix
def test_random_large_layouts_match_numpy(dtypes, set_threads):
    set_threads(3)
    random = np.random.default_rng(1)
    with np.errstate(over="ignore"):
        for _ in range(40):
            check_random_call(random, dtypes, 40_000, 400_000)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_every_length_of_tail_is_computed_and_nothing_past_it(dtype):
    x, memory = drawn(140, dtype), np.zeros(142, dtype)
    for size in range(141):
        mix(x[:size], x[:size], x[:size], out=memory[1 : size + 1])
        assert_same(memory, np.pad(x[:size] * 3, (1, 141 - size)))


def test_overlapping_windows_are_read_as_they_are():
    windows = np.lib.stride_tricks.sliding_window_view(drawn(3000, "float32"), 7)
    assert_same(mix(windows, windows[::-1], windows[0]), windows * 3 + windows[::-1] - windows[0])


def test_many_dimensions_that_do_not_merge_are_walked():
    x = drawn((2,) * 16, "float32")
    assert_same(mix(x, x.T, x[0]), x * 3 + x.T - x[0])


def test_a_value_does_not_depend_on_where_it_lies():
    function = fused("exp(x) * sin(x) + x * x", "x")
    x = np.random.default_rng(0).standard_normal((67, 131), "float32")
    whole = function(x)
    assert_same(function(x.T[::-1, 3:]), whole.T[::-1, 3:])
    assert_same(function(x[5, 7]), whole[5, 7])


def test_a_result_has_the_memory_order_of_its_inputs():
    x = np.zeros((3, 4), "float32")
    assert mix(x.T, x.T, 1).flags.f_contiguous
    assert mix(x.T, x.T.copy(), 1).flags.c_contiguous
