import itertools
import operator
import tracemalloc

import numpy as np
import pytest
from tests.arrays import ALL, INTEGERS, LAYOUTS, REAL, assert_same, drawn, extremes

import opsmith

OPERATORS = {
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}

each_comparison = pytest.mark.parametrize(
    ("op", "compare"), [(getattr(opsmith, n), f) for n, f in OPERATORS.items()], ids=list(OPERATORS)
)


def table(compare, xs, ys):
    """By Python's own numbers, which compare exactly."""
    return [[compare(x, y) for y in ys.tolist()] for x in xs.tolist()]


@each_comparison
@pytest.mark.parametrize(
    "dtypes", [("int64", "uint64"), ("uint64", "int8"), ("bool", "bool"), ("float32", "float64")]
)
def test_extreme_values_compare_exactly(op, compare, dtypes):
    xs, ys = map(extremes, dtypes)
    assert_same(op(xs[:, None], ys), table(compare, xs, ys))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_any_two_integer_dtypes_compare_exactly(dtype):
    for xs, ys in itertools.product([extremes(dtype)], map(extremes, INTEGERS)):
        assert_same(opsmith.less_than(xs[:, None], ys), table(operator.lt, xs, ys))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "uint64"])
def test_a_python_integer_of_any_size_compares_exactly(dtype):
    xs = extremes(dtype)
    edges = [sign * 2**bits for bits in (0, 7, 8, 63, 64, 1023, 2000) for sign in (1, -1)]
    for number in (edge + offset for edge in edges for offset in (-1, 0, 1)):
        assert opsmith.less_than(xs, number).tolist() == [x < number for x in xs.tolist()], number
        assert opsmith.equal(number, xs).tolist() == [x == number for x in xs.tolist()], number


@pytest.mark.parametrize("number", [2**64, 2**1022, 2**1023, -(2**1023), 2**1024], ids=hex)
def test_a_huge_python_integer_keeps_its_value_beside_floats(number):
    xs = np.array([-1.7e308, 2.0**64, 2.0**1022, 2.0**1023, 1.7e308])
    assert opsmith.less_than(xs, number).tolist() == [x < number for x in xs.tolist()]


def test_equality_has_no_tolerance():
    assert not opsmith.equal(1e-20, 2e-20)
    assert not opsmith.equal(np.float32(1e-45), np.float32(0))
    assert opsmith.equal(np.inf, np.inf)
    assert opsmith.equal(0.0, -0.0)
    assert opsmith.not_equal(np.nan, np.nan)


def test_a_python_float_is_rounded_to_the_array_beside_it():
    assert opsmith.equal(np.float32([0.1]), 0.1)
    assert not opsmith.equal(np.float32([0.1]), np.float64(0.1))


def test_any_nonzero_byte_is_true():
    assert opsmith.equal(np.uint8([2, 0, 255]).view(bool), True).tolist() == [True, False, True]


def test_complex_numbers_are_equal_or_not_but_have_no_order():
    xs = extremes("complex64")
    assert_same(opsmith.equal(xs[:, None], xs), np.eye(len(xs), dtype=bool))
    with pytest.raises(opsmith.DTypeError, match="complex64"):
        opsmith.less_than(xs, xs)


@each_comparison
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_the_lower_rank_operand_starts_at_axis_on_either_side(op, compare, axis):
    big, small = drawn((3, 3, 3, 3), "float32") % 3, drawn((3, 3), "float32", 1) % 3
    placed = small.reshape((1,) * axis + (3, 3) + (1,) * (2 - axis))
    assert_same(op(big, small, axis), compare(big, placed))
    assert_same(op(small, big, axis=axis), compare(placed, big))


@pytest.mark.parametrize("axis", [-2, 2])
def test_an_axis_beyond_the_rank_difference_is_refused(axis):
    with pytest.raises(opsmith.AttrError, match=f"less_than: axis .* not {axis}"):
        opsmith.less_than(np.zeros((2, 2)), np.zeros(2), axis)


def test_an_empty_dimension_broadcasts_with_one():
    assert opsmith.less_than(np.zeros(0), np.zeros(1)).shape == (0,)
    with pytest.raises(opsmith.ShapeError):
        opsmith.less_than(np.zeros(0), np.zeros(2))


@pytest.mark.parametrize("dtype", ALL)
def test_equal_all_gives_a_0d_bool(dtype):
    x = drawn((3, 4), dtype)
    assert_same(opsmith.equal_all(x, x.copy()), True)
    assert_same(opsmith.equal_all(x, drawn((3, 4), dtype, 1)), False)


@pytest.mark.parametrize("shapes", [((2, 3), (3,)), ((1,), ()), ((0,), (0, 1)), ((2, 3), (3, 2))])
def test_equal_all_does_not_broadcast(shapes):
    assert_same(opsmith.equal_all(*map(np.zeros, shapes)), False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("at", [(0, 0), (250, 17), (-1, -1)])
def test_equal_all_finds_one_difference_anywhere(layout, at):
    x = drawn((500, 601), "float32")
    y = x.copy()
    assert opsmith.equal_all(LAYOUTS[layout](x), y)
    y[at] += 1
    assert not opsmith.equal_all(LAYOUTS[layout](x), y)


def test_equal_all_is_exact():
    nan = np.array([np.nan])
    assert not opsmith.equal_all(nan, nan)
    assert opsmith.equal_all(np.zeros((0, 2)), np.zeros((0, 2), "int8"))
    assert opsmith.equal_all([0.0], [-0.0])
    assert not opsmith.equal_all(np.int64([2**63 - 1]), np.uint64([2**63]))
    assert not opsmith.equal_all(np.array(2**64 - 1, "uint64"), 2**64)
    assert not opsmith.equal_all(np.array(44, "uint8"), 300)


def test_equal_all_takes_strings():
    assert opsmith.equal_all(np.array(["a", "名前"], "T"), ["a", "名前"])
    assert not opsmith.equal_all(["a"], ["ab"])


def test_every_real_dtype_is_registered():
    assert {key.dtype for key in opsmith.registry.kernels("less_than")} == set(REAL)


def test_two_integers_beyond_64_bits_are_refused_and_not_rounded():
    with pytest.raises(opsmith.DTypeError, match="do not fit 64 bits"):
        opsmith.less_than(2**70, 2**70 + 1)


@pytest.mark.parametrize("dtypes", [("int8", "float64"), ("complex64", "complex128"), ("f4", "c8")])
def test_equal_all_makes_no_temporary_of_the_arrays_size(dtypes):
    x, y = (np.ones((1000, 2000), dtype)[:, ::2] for dtype in dtypes)
    assert opsmith.equal_all(x, y)
    y[-1, -1] = 2
    tracemalloc.start()
    try:
        assert not opsmith.equal_all(x, y)
        assert tracemalloc.get_traced_memory()[1] < 50_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(2**44,), (2**22, 2**22)])
def test_equal_all_stops_at_the_first_difference(shape):
    # To read all of these would take hours.
    x = np.broadcast_to(np.zeros(shape[-1] if len(shape) > 1 else 1, "int8"), shape)
    assert not opsmith.equal_all(x, np.broadcast_to(np.int8(1), shape))
