import math
import tracemalloc

import numpy as np
import pytest
from tests.arrays import ALL, FLOATS, INTEGERS, assert_same, drawn

import opsmith
from opsmith import Meta

WAYS = [
    ((5, 3), -1),
    ((70, 9), -1),
    ((3, 700), -1),
    ((700, 40), 0),
    ((3, 90, 33), 1),
    ((400_001,), None),
]


def normal(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", [name for name in ALL if name != "bfloat16"])
def test_result_dtypes_are_those_of_the_array_api(dtype):
    x = drawn((2, 3), dtype)
    for name in ("sum", "prod", "mean", "any", "all"):
        assert getattr(opsmith.infer, name)(x).dtype == getattr(np, name)(x[:, :1]).dtype


def test_a_dtype_converts_first_and_is_the_results():
    assert_same(opsmith.sum(np.int8([100, 100, 100]), dtype="int8"), np.int8(44))
    assert_same(opsmith.sum(np.float32([1.5, 1.5]), dtype="int32"), np.int32(2))
    assert_same(opsmith.sum(np.float32([2**24, 1]), dtype=np.float64), np.float64(2**24 + 1))
    assert_same(opsmith.prod(np.uint8([200, 200]), dtype="float32"), np.float32(40000))


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (2, 0, 1), (), np.array([1])])
@pytest.mark.parametrize("keepdims", [False, True])
def test_any_axes_can_be_reduced(axis, keepdims):
    x = drawn((3, 1, 20), "int32")
    plain = 1 if isinstance(axis, np.ndarray) else axis
    assert_same(opsmith.sum(x, axis, keepdims=keepdims), x.sum(plain, keepdims=keepdims))


def test_an_axis_named_twice_is_refused():
    with pytest.raises(opsmith.AttrError, match=r"sum: axis \(0, -2\) names an axis twice"):
        opsmith.sum(np.ones((2, 2)), (0, -2))


def test_names_of_dimensions_survive_a_reduction():
    x = Meta(("batch", None, 8), "float16")
    assert opsmith.infer.mean(x, -1) == Meta(("batch", None), "float16")
    assert opsmith.infer.max(x, 0, True) == Meta((1, None, 8), "float16")
    assert opsmith.infer.softmax(x) == x
    assert opsmith.infer.quantize(x).scale == Meta(("batch", None), "float32")
    assert opsmith.infer.rms_norm(Meta((2, "d"), "float32"), Meta((8,), "float32")).shape == (2, 8)


@pytest.mark.parametrize(("shape", "axis"), WAYS)
@pytest.mark.parametrize("name", ["max", "min"])
def test_nan_passes_through_an_extreme_wherever_it_lies(name, shape, axis):
    for place in (0, math.prod(shape) // 2, -1):
        x = normal(shape)
        x.flat[place] = np.nan
        assert_same(getattr(opsmith, name)(x, axis), getattr(np, name)(x, axis))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_extremes_of_integers_are_not_mistaken_for_a_start_value(dtype):
    info = np.iinfo(dtype)
    assert opsmith.max(np.full(70, info.min, dtype)) == info.min
    assert opsmith.min(np.full(70, info.max, dtype)) == info.max


def test_no_elements_have_no_extreme_but_a_sum():
    empty = np.zeros((3, 0), "float32")
    for name in ("max", "min"):
        with pytest.raises(opsmith.ShapeError, match=f"{name} of no elements"):
            getattr(opsmith, name)(empty, axis=1)
        assert getattr(opsmith, name)(empty, axis=0).shape == (0,)
    results = {"sum": 0, "prod": 1, "mean": np.nan, "var": np.nan, "logsumexp": -np.inf}
    for name, value in results.items():
        assert_same(getattr(opsmith, name)(empty, axis=1), np.full(3, value, "float32"))
    assert opsmith.all(empty)
    assert not opsmith.any(empty)
    assert opsmith.softmax(empty).shape == (3, 0)


def test_float16_is_summed_without_sticking_at_2048():
    assert_same(opsmith.sum(np.ones((3000, 2), "float16"), 0), np.float16([3000, 3000]))
    assert opsmith.mean(np.full(100_000, 60000, "float16")) == 60000


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 1_000_003), 1), ((300_007, 16), 0), ((2, 200_003, 3), 1)]
)
def test_a_long_sum_is_within_one_rounding_on_every_axis(dtype, shape, axis):
    x = np.random.default_rng(0).uniform(0.5, 1, shape).astype(dtype)
    exact = np.apply_along_axis(math.fsum, axis, x.astype("float64"))
    assert np.all(np.abs(opsmith.sum(x, axis) - exact) <= np.spacing(exact.astype(dtype)))


def test_an_infinite_term_gives_an_infinite_sum():
    x = np.ones(5000)
    x[77] = np.inf
    assert opsmith.sum(x) == np.inf
    assert opsmith.sum(np.full(5000, 1e308)) == np.inf


@pytest.mark.parametrize(("shape", "axis"), [((100_000,), None), ((8, 1000), 1), ((1000, 64), 0)])
def test_the_variance_of_values_near_a_million_is_accurate_in_float32(shape, axis):
    x = (1e6 + normal(shape) / 4).astype("float32")
    np.testing.assert_allclose(opsmith.var(x, axis), x.astype("float64").var(axis), rtol=2e-6)


def test_equal_values_have_no_spread_and_no_slope():
    x = np.full((2, 1001), 0.1, "float32")
    spread, pullback = opsmith.vjp.std(x, 1)
    assert_same(spread, np.zeros(2, "float32"))
    assert not pullback(np.ones(2, "float32"))[0].any()


@pytest.mark.parametrize("place", [0, 31, 500_000, -1, None])
def test_any_and_all_find_a_single_element(place):
    x = np.zeros(1_000_003, bool)
    if place is not None:
        x[place] = True
    assert opsmith.any(x) == (place is not None)
    assert opsmith.all(~x) == (place is None)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_row_with_one_entry_left_gives_it_all_the_weight(dtype):
    x = np.array([[-np.inf, -900, -np.inf], [0, 0, -np.inf]], dtype)
    assert_same(opsmith.softmax(x), np.array([[0, 1, 0], [0.5, 0.5, 0]], dtype))
    assert_same(opsmith.log_softmax(x)[0], np.array([-np.inf, 0, -np.inf], dtype))


def test_what_a_mask_hides_reaches_neither_the_result_nor_the_gradient():
    x = np.array([[np.nan, -1e30, np.inf], [1.0, 2.0, 3.0], [5.0, np.nan, 5.0]])
    mask = np.array([[0, 1, 0], [0, 0, 0], [1, 0, 1]], bool)
    out, pullback = opsmith.vjp.masked_softmax(x, mask)
    assert_same(out, np.array([[0, 1, 0], [0, 0, 0], [0.5, 0, 0.5]]))
    dx, dmask = pullback(np.tile([1.0, 2.0, 3.0], (3, 1)))
    np.testing.assert_array_equal(dx, [[0, 0, 0], [0, 0, 0], [-0.5, 0, 0.5]])
    assert dmask is None


def test_logsumexp_is_right_at_the_infinities():
    x = np.array([[np.inf, 1], [-np.inf, -np.inf], [np.nan, 1], [-1e300, -1e300]])
    assert_same(opsmith.logsumexp(x, 1), np.array([np.inf, -np.inf, np.nan, -1e300]))


def test_quantising_loses_at_most_half_a_step():
    x = normal((50, 300)) * np.logspace(-30, 30, 50, dtype="float32")[:, None]
    values, scale = opsmith.quantize(x)
    assert values.dtype == np.int8
    assert np.all(np.abs(values).max(1) == 127)
    assert np.all(np.abs(opsmith.dequantize(values, scale) - x) <= 0.5001 * scale[:, None])


def traced_peak(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_adamw_updates_in_place_without_a_copy():
    param, grad, mean, square = (np.abs(normal(300_000, seed=seed)) for seed in range(4))
    expected = opsmith.adamw_step(param, grad, mean, square, 3)
    state = (param, mean, square)
    result = opsmith.adamw_step(param, grad, mean, square, 3, out=state)
    for found, array, wanted in zip(result, state, expected, strict=True):
        assert found is array
        assert_same(found, wanted)
    assert traced_peak(lambda: opsmith.adamw_step(param, grad, mean, square, 4, out=state)) < 50_000


@pytest.mark.parametrize("shape", [(300, 1000), (100_000, 3), (2, 200_000)])
def test_add_rms_norm_replaces_both_its_inputs_without_a_copy(shape):
    x, residual, weight = normal(shape), normal(shape, seed=1), normal(shape[1], seed=2)
    expected = opsmith.add_rms_norm(x, residual, weight)
    opsmith.add_rms_norm(x, residual, weight, out=(x, residual))
    assert_same(x, expected.out)
    assert_same(residual, expected.summed)
    assert (
        traced_peak(lambda: opsmith.add_rms_norm(x, residual, weight, out=(x, residual))) < 50_000
    )


def test_an_out_that_overlaps_other_rows_is_still_right():
    x = normal((40, 40))
    expected = opsmith.softmax(x.T.copy())
    np.testing.assert_allclose(opsmith.softmax(x.T, out=x), expected, rtol=1e-6)
    x = normal((40, 40))
    expected = opsmith.sum(x, 0)
    assert_same(opsmith.sum(x, 0, out=x[:, 0]), expected)


@pytest.mark.parametrize("shape", [(4000, 1000), (1_300_000, 3)])
def test_scratch_memory_does_not_grow_with_the_number_of_rows(shape):
    x, weight = normal(shape), normal(shape[1])
    _, pullback = opsmith.vjp.layer_norm(x, weight, weight)
    assert traced_peak(lambda: pullback(x)) < x.nbytes + 1_000_000
    assert traced_peak(lambda: opsmith.var(x)) < 100_000


@pytest.mark.parametrize("centre", [1000.1, 1e6])
def test_layer_norm_is_accurate_far_from_zero(centre):
    assert not opsmith.layer_norm(np.full(768, centre, "float32")).any()
    x = (centre + normal(768)).astype("float32")
    wide = x.astype("float64")
    expected = (wide - wide.mean()) / np.sqrt(wide.var() + 1e-5)
    np.testing.assert_allclose(opsmith.layer_norm(x), expected, atol=1e-5)
