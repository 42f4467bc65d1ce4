"""Bodies that compare or add up, against Python's own numbers, on the CPU and the GPU."""

import bisect

import numpy as np
import pytest
from tests.arrays import assert_same, extremes

import opsmith
from opsmith_runtime import blocks

PAIRS = [
    ("uint64", "int64"),
    ("int64", "uint64"),
    ("int8", "uint64"),
    ("uint8", "int16"),
    ("int32", "float32"),
    ("float32", "uint32"),
    ("float16", "int16"),
    ("bfloat16", "float32"),
    ("float32", "float32"),
]


def on(device, function, *arguments, **attrs):
    moved = [opsmith.to_device(a, device) if type(a) is np.ndarray else a for a in arguments]
    return opsmith.to_device(function(*moved, **attrs), "cpu")


def in_order(dtype):
    """With integers on both sides of where each float dtype begins to round them."""
    values = {each for each in extremes(dtype).tolist() if each == each}
    values |= {
        2**bits + by
        for bits in (11, 24, 60)
        for by in (-1, 0, 1)
        if 2**bits < max(values - {np.inf})
    }
    return np.array(sorted(values), dtype)


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_dtypes_are_compared_without_rounding(device, first, second):
    x1, x2 = in_order(first), in_order(second)
    table, values = x1.tolist(), x2.tolist()
    for side, place in (("left", bisect.bisect_left), ("right", bisect.bisect_right)):
        found = on(device, opsmith.searchsorted, x1, x2, side=side)
        assert found.tolist() == [place(table, value) for value in values]
    assert on(device, opsmith.isin, x2, x1).tolist() == [value in table for value in values]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "uint64"])
def test_a_python_integer_is_sought_whatever_its_size(device, dtype):
    x = in_order(dtype)
    for value in (-(2**63) - 1, -1, 255, 256, 2**60 + 1, 2**63, 2**64 - 1, 2**64, 10**400):
        assert on(device, opsmith.searchsorted, x, value) == bisect.bisect_left(x.tolist(), value)
        assert on(device, opsmith.isin, value, x) == (value in x.tolist())


@pytest.mark.parametrize(
    ("shape", "axis"), [((4,), None), ((3 * 4096 + 5,), None), ((5, 3), 0), ((2, 1, 300), 2)]
)
def test_the_first_nan_or_else_the_first_extreme_wins(device, shape, axis):
    random = np.random.default_rng(0)
    for rare in (np.nan, 1e-40, -1e-40):
        for places in (slice(1, 3), slice(-2, None), random.integers(np.prod(shape), size=4)):
            x = np.zeros(shape, "float32")
            x.reshape(-1)[places] = rare
            assert_same(on(device, opsmith.argmax, x, axis), x.argmax(axis))
            assert_same(on(device, opsmith.argmin, x, axis), x.argmin(axis))


def test_complex_nans_hide_no_element(device):
    table = np.array([2, *[complex(1, np.nan)] * 5])
    assert on(device, opsmith.isin, table[:2], table).tolist() == [True, False]


def test_subnormals_are_not_taken_for_zero(device):
    tiny = 2.0**-140
    x, ones = np.float32([tiny, 0, 2 * tiny, tiny]), np.ones(4, "float32")
    assert on(device, opsmith.unique_values, x).tolist() == [0, tiny, 2 * tiny]
    assert on(device, opsmith.isin, x, np.complex64([tiny])).tolist() == [True, False, False, True]
    assert on(device, opsmith.cumulative_sum, x).tolist() == [tiny, tiny, 3 * tiny, 4 * tiny]
    assert on(device, opsmith.matmul, x[None], ones).tolist() == [4 * tiny]
    assert on(device, opsmith.tensordot, x, ones, 1).tolist() == 4 * tiny
    assert on(device, opsmith.tensordot, x, ones[:1], 0).tolist() == x[:, None].tolist()
    joined = on(device, lambda *xs: opsmith.concat(xs), x * np.complex64(1j), np.ones(1))
    assert joined.tolist() == [tiny * 1j, 0, 2j * tiny, tiny * 1j, 1]


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3)])
def test_nothing_is_sorted(device, shape):
    x = np.zeros(shape, "float32")
    assert_same(on(device, opsmith.sort, x), x)
    assert_same(on(device, opsmith.argsort, x), x.astype("int64"))
    assert_same(on(device, opsmith.unique_values, x), x.reshape(-1))
    assert_same(on(device, lambda x: opsmith.unique_inverse(x)[1], x), x.astype("int64"))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex64"])
def test_scattered_values_keep_their_dtype(device, dtype):
    def added(values, at):
        return blocks.scattered(values, (at,), (3,))

    unit = {"int8": -1, "uint64": 2**60 + 1, "complex64": 1 - 2j}.get(dtype, 1)
    values, at = np.full(3, unit, dtype), np.array([2, 0, 2])
    assert_same(on(device, added, values, at), np.array([unit, 0, 2 * unit], dtype))
