import math

import numpy as np
import pytest
from tests.arrays import FLOATS, INTEGERS, assert_same

import opsmith

# Long ranges are filled by a compiled kernel, in rows.
LENGTHS = [5, 65535, 65536, 70001]


@pytest.mark.parametrize(
    "bounds",
    [
        *[(0,), (5,), (-3,), (2, 2), (-2, 3), (0, 10, 3), (0, 9, 3), (10, 0, -3)],
        *[(0, 10, -1), (10, 0, 1), (0, 1, 10**30), (2**53 + 1, 2**53 + 4), (2**63 - 3, 2**63)],
        *[(-(2**63), 2**63, 2**63), (2**63 - 1, -(2**63) - 1, -(2**62)), (0, 2**62 + 1, 2**61)],
    ],
    ids=str,
)
def test_integers_are_those_of_range(bounds):
    assert_same(opsmith.arange(*bounds), np.array(range(*bounds), "int64"))


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize(("start", "step"), [(2**63 - 1, -(2**40) - 1), (-(2**63), 2**46 + 1)])
def test_long_int64_ranges_are_exact(length, start, step):
    bounds = (start, start + length * step, step)
    assert_same(opsmith.arange(*bounds), np.array(range(*bounds), "int64"))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_range_may_cover_its_dtype_but_not_leave_it(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    step = max(1, (high - low) // 100_000)
    for bounds in [(low, high + 1, step), (high, low - 1, -step), (low, high + 1, high - low)]:
        assert_same(opsmith.arange(*bounds, dtype), np.array(range(*bounds), dtype))
    for bounds in [(high, high + 2), (low - 1, low + 1)]:
        with pytest.raises(opsmith.AttrError, match=f"do not fit {dtype}"):
            opsmith.arange(*bounds, dtype=dtype)
    assert opsmith.arange(high + 9, 0, dtype=dtype).shape == (0,)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", LENGTHS)
def test_a_float_is_start_plus_index_times_step_rounded_once(dtype, length):
    exact = 0.1 + np.arange(length) * 0.3
    found = opsmith.arange(0.1, exact[-1] + 0.15, 0.3, dtype)
    if dtype == "bfloat16":  # ml_dtypes rounds by way of float32.
        fraction, exponent = np.frexp(exact)
        exact = np.ldexp(np.rint(fraction * 256), exponent - 8)
    assert_same(found, exact.astype(dtype))


@pytest.mark.parametrize(
    ("bounds", "length"),
    [
        ((0.1, 0.5, 0.05), 8),
        ((0, 1, 0.1), 10),
        ((1.0, 0, -0.25), 4),
        ((1.0, 0, 0.25), 0),
        ((0.5,), 1),
        ((0, 1e-300, 1e300), 1),
        ((0, 1.7e308, 1e308), 2),
        ((1e308, -1e308, 1), 0),
    ],
    ids=str,
)
def test_a_float_range_is_half_open(bounds, length):
    found = opsmith.arange(*bounds)
    assert found.shape == (length,)
    assert np.isfinite(found).all()


def test_an_integer_range_may_stop_at_a_fraction():
    assert_same(opsmith.arange(0, 1.5, 1, dtype="int64"), [0, 1])
    assert_same(opsmith.arange(0.0, -1.5, -1.0, dtype="int64"), [0, -1])


@pytest.mark.parametrize("bounds", [(0, 2, 0.5), (0.5, 3, 1)])
def test_an_integer_range_cannot_hold_fractions(bounds):
    with pytest.raises(opsmith.AttrError, match="whole numbers"):
        opsmith.arange(*bounds, dtype="int64")


@pytest.mark.parametrize(
    "bounds",
    [(0, 1, 0), (1, 1, -0.0), (math.inf,), (0, math.nan), (-math.inf, 0), (0, 1, math.inf)],
    ids=str,
)
def test_a_zero_step_or_a_non_finite_bound_is_refused(bounds):
    with pytest.raises(opsmith.AttrError, match=r"arange: .*finite, and the step not 0"):
        opsmith.arange(*bounds)


def test_a_span_that_overflows_is_refused():
    with pytest.raises(opsmith.AttrError, match="span more than"):
        opsmith.arange(-9e307, 9.9e307, 9e307)


@pytest.mark.parametrize("bounds", [(1e30,), (0, 1, 5e-324), (2**62,)], ids=str)
def test_more_values_than_an_array_can_have_are_refused(bounds):
    with pytest.raises(opsmith.ShapeError, match="larger than any array"):
        opsmith.arange(*bounds)


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((np.array([1], "int32"), np.array([[4]], "uint8"), np.array(1)), "int64"),
        ((1, 4.0), "float64"),
        ((1, np.float32(4), 1.0), "float32"),
        ((np.float16([1]), np.int64(4)), "float16"),
    ],
)
def test_the_dtype_is_int64_or_that_of_the_float_bounds(bounds, dtype):
    assert_same(opsmith.arange(*bounds), np.array([1, 2, 3], dtype))


@pytest.mark.parametrize("bound", [np.array([1, 2]), np.zeros(0), "3", 1j, None])
def test_a_bound_is_one_real_number(bound):
    with pytest.raises(opsmith.AttrError, match="start must be one real number"):
        opsmith.arange(bound)


@pytest.mark.parametrize("dtype", ["bool", "complex64", "string", "no such", object])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(opsmith.DTypeError, match="arange"):
        opsmith.arange(2, dtype=dtype)


def test_range_is_the_same_function():
    assert opsmith.range is opsmith.arange
