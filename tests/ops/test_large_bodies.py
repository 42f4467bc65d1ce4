"""Bodies take other routes for large arrays than their generated tests reach."""

import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith as xp

CALLS = {
    "argmax": lambda m, x: [m.argmax(x, axis=axis) for axis in (None, 0, 1, 2)],
    "argmin": lambda m, x: [m.argmin(x, axis=axis, keepdims=True) for axis in (None, 0, 1, 2)],
    "concat": lambda m, x: [m.concat([x, x], axis=axis) for axis in (None, 0, 2)],
    "stack": lambda m, x: [m.stack([x, x], axis=axis) for axis in (0, 3)],
    "count_nonzero": lambda m, x: [m.count_nonzero(x, axis=axis) for axis in (None, 0, 1, 2)],
    "diff": lambda m, x: [m.diff(x, axis=1, n=2)],
    "full_like": lambda m, x: [m.full_like(x, 7), m.zeros_like(x)],
    "nonzero": lambda m, x: m.nonzero(x),
    "repeat": lambda m, x: [m.repeat(x, 3, axis=axis) for axis in (None, 0, 2)],
    "roll": lambda m, x: [m.roll(x, 5), m.roll(x, (-3, 400), axis=(0, 2))],
    "take": lambda m, x: [m.take(x, np.int32([2, -1, 0] * 9), axis=axis) for axis in (0, 1, 2)],
    "take_along_axis": lambda m, x: [m.take_along_axis(x, np.argsort(x.real) - 3, axis=-1)],
    "tile": lambda m, x: [m.tile(x, (2, 1, 1, 2))],
    "tril": lambda m, x: [m.tril(x, k=2), m.triu(x, k=-2)],
    "cumulative_sum": lambda m, x: [
        m.cumulative_sum(x, axis=axis, include_initial=axis != 1) for axis in (0, 1, 2)
    ],
    "cumulative_prod": lambda m, x: [m.cumulative_prod(m.sign(x.real), axis=a) for a in (0, 2)],
    "vecdot": lambda m, x: [m.vecdot(x, x[0], axis=axis) for axis in (-1, -2)],
}
LAYOUTS = {"C": np.array, "F": np.asfortranarray, "backwards": lambda x: x[::-1, :, ::-1]}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_with_numpy(name, dtype, layout):
    shape = (7, 301, 131 * (4 if dtype == "int8" else 1))
    x = np.random.default_rng(0).integers(-9, 100, shape).astype(dtype)
    if name.startswith("arg"):
        x = x.real.copy()
        x[3:, 200, 7] = 101 if dtype == "int8" else np.nan
    x = LAYOUTS[layout](x)
    for found, expected in zip(CALLS[name](xp, x), CALLS[name](np, x), strict=True):
        assert (found.shape, found.dtype) == (np.shape(expected), np.asarray(expected).dtype)
        np.testing.assert_array_equal(found, expected)


def test_the_extreme_may_lie_past_the_last_whole_block():
    x = np.zeros(10_000, "float16")
    x[9_999], x[9_000] = 1, -1
    assert_same(np.stack([xp.argmax(x), xp.argmin(x)]), np.int64([9_999, 9_000]))


@pytest.mark.parametrize("count", [3, 100_000])
@pytest.mark.parametrize("index", [np.int8(-11), np.int64(10), np.uint64(2**64 - 1)])
@pytest.mark.parametrize("function", [xp.take, xp.take_along_axis])
def test_a_bad_index_is_named(function, index, count):
    indices = np.zeros(count, index.dtype)
    indices[-2] = index
    with pytest.raises(xp.ShapeError, match=f"{function.__name__}: the index {index} is out"):
        function(np.ones(10), indices)


def test_a_bad_index_is_refused_even_if_nothing_would_be_read():
    with pytest.raises(xp.ShapeError, match="the index 5"):
        xp.take(np.ones((0, 3)), [5], 1)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_neighbouring_large_integers_are_told_apart(dtype):
    x = np.iinfo(dtype).max - np.random.default_rng(0).integers(0, 4, (3, 2000)).astype(dtype)
    assert_same(xp.argmax(x, 0), x.argmax(0))
    assert_same(xp.argmin(x, 0), x.argmin(0))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16"])
def test_long_rows_of_narrow_integers_are_sorted(dtype):
    x = np.random.default_rng(0).integers(-9, 9, (300, 2)).astype(dtype)
    assert_same(xp.sort(x, 0, descending=True), np.sort(x, 0)[::-1])
    assert_same(xp.unique_values(x), np.unique(x))
    assert_same(xp.unique_inverse(x).inverse_indices, np.unique_inverse(x).inverse_indices)
