"""Scans whose partial results leave the range, against exact fractions."""

import math
import operator
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith

INF, NAN = math.inf, math.nan


@pytest.fixture(
    params=["small", "long", "rows", "columns", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def route(request):
    """Calls a function of arrays and an axis on vectors, laid out to reach one way of scanning."""

    def call(function, neutral, *vectors):
        length, axis, arrays = len(vectors[0]), 0, list(map(np.asarray, vectors))
        if request.param == "gpu":
            result = function(*(opsmith.to_device(each, "gpu") for each in arrays), 0)
            return opsmith.to_device(result, "cpu")
        if request.param == "long":
            pairs = zip(arrays, neutral, strict=True)
            arrays = [np.concatenate([np.full(4099, by, each.dtype), each]) for each, by in pairs]
        elif request.param != "small":
            # Ordinary neighbours share its tile and its vector.
            arrays = [np.insert(np.ones((length, 2100), a.dtype), 3, a, axis=1) for a in arrays]
            if request.param == "rows":
                axis, arrays = 1, [each.T.copy() for each in arrays]
        result = function(*arrays, axis)
        if result.ndim == 1:
            return result[-length:]
        ordinary = function(*(np.ones(length, each.dtype) for each in arrays), 0)
        assert_same(result.take(4, 1 - axis), ordinary)
        return result.take(3, 1 - axis)

    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return call


def rounded(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return INF if fraction > 0 else -INF


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=5e-324)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1e200, 1e200, 1e-200], [1e200, INF, 1e200]),
        ([1e200, -1e200, 0], [1e200, -INF, 0]),
        ([0, 1e200, 1e200, 1e200, 1], [0, 0, 0, 0, 0]),
        ([1e-200, 1e-200, -INF, 2], [1e-200, 0, -INF, -INF]),
        ([1e-160, 1e-160, 1e160], [1e-160, 1e-320, 1e-160]),
        ([5e-324, 5e-324, 2.0**1000, 2.0**1000], [5e-324, 0, 0, 2.0**-148]),
        ([1e200, 1e200, NAN, 0], [1e200, INF, NAN, NAN]),
        ([INF, 1e-300, 1e-300, 0], [INF, INF, INF, NAN]),
    ],
)
def test_a_product_out_of_range_does_not_spoil_those_after_it(route, x, expected):
    assert_close(route(opsmith.cumulative_prod, [1], x), expected)


def test_a_product_wanders_in_and_out_of_range(route):
    random = np.random.default_rng(0)
    edges = [0, 1023, 1024, 2000, -1022, -1023, -1050, -1074, -1075, -1076, -1087, -2099, -3200]
    exponents = [0]
    for goal in random.choice(edges, 60):
        while exponents[-1] != goal:
            exponents.append(exponents[-1] + np.clip(goal - exponents[-1], -1000, 1000))
    significands = random.uniform(1, 2, len(exponents)) * random.choice([-1, 1], len(exponents))
    x = np.ldexp(significands[1:] / significands[:-1], np.diff(exponents))
    expected = list(map(rounded, accumulate(map(Fraction, x), operator.mul)))
    assert_close(route(opsmith.cumulative_prod, [1], x), expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_a_narrow_product_comes_back_from_beyond_float64(route, dtype):
    x = np.repeat([2.0**100, 2.0**-100, 2.0**-130], [12, 12, 1]).astype(dtype)
    assert route(opsmith.cumulative_prod, [1], x)[-3:].tolist() == [2.0**100, 1, 2.0**-130]


def test_a_complex_product_comes_back(route):
    found = route(opsmith.cumulative_prod, [1], [1e200j, 1e200 + 1e200j, 1e-200])
    assert_close(found[-1], -1e200 + 1e200j)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1e-300, 1e308, 1e308, -1e308], [1e-300, 1e308, INF, 1e308]),
        ([-1e308, 0, 1e308, 1e308], [-1e308, -1e308, 0, 1e308]),
        ([1e308, 1e308, -INF, INF], [1e308, INF, -INF, NAN]),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_sum_out_of_range_does_not_spoil_those_after_it(route, x, expected, dtype):
    assert_close(route(opsmith.cumulative_sum, [0], np.array(x, dtype)).real, expected)


def gradient(x, dout, axis):
    return opsmith.vjp.cumulative_prod(x, axis)[1](dout)[0]


@pytest.mark.parametrize(
    ("x", "dout", "expected"),
    [
        ([1e-200, 1e-200, 3], [0, 0, 1], [3e-200, 3e-200, 0]),
        ([1e-200, 1e-200, 3], [1, 1, 1], [1, 4e-200, 0]),
        ([1e200, 1e200, 1e-200], [0, 0, 1], [1, 1, INF]),
        ([1e200, 1e200, 0], [1, 1, 1], [1e200, 1e200, INF]),
        ([1e-200, 1e-200], [0, 1e200], [1, 1]),
        ([1e-200, 1], [1e-200, 0], [1e-200, 0]),
        ([INF, 2, 3], [1, 1, 1], [9, INF, INF]),
        ([2, -INF, 3], [1, 0, 0], [1, 0, 0]),
        ([2, -INF, 3], [0, 0, 1], [-INF, 6, -INF]),
        ([NAN, 2, 3], [1, 1, 1], [9, NAN, NAN]),
    ],
)
def test_the_gradient_of_a_product_out_of_range(route, x, dout, expected):
    assert_close(route(gradient, [1, 0], np.float64(x), np.float64(dout)), expected)


@pytest.mark.parametrize("length", [2, 7, 12])
def test_the_gradient_of_a_drawn_product(route, length):
    random = np.random.default_rng(length)
    x, dout = 10 ** random.uniform(-250, 250, (2, length))
    terms = [
        [
            Fraction(dout[j]) * math.prod(map(Fraction, np.delete(x[: j + 1], i)))
            for j in range(i, length)
        ]
        for i in range(length)
    ]
    assert_close(route(gradient, [1, 0], x, dout), [rounded(sum(each)) for each in terms])
