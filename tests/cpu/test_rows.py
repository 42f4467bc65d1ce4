"""Row kernels on random shapes, axes and layouts, against NumPy in float64."""

import math

import numpy as np
import pytest
from tests.arrays import assert_all_same, scattered

import opsmith

SIZES = [1, 2, 3, 8, 9, 33, 64, 100, 257, 1500, 70_001, 300_000]
TOLERANCE = {"float16": 1e-2, "float32": 3e-5, "float64": 1e-11}


def sums(new, x, axes):
    yield opsmith.sum(x, axes), x.astype(float).sum(axes)
    yield opsmith.any(x > 3, axes), (x > 3).any(axes).astype(float)


def variance(new, x, axes):
    yield opsmith.var(x, axes), x.astype(float).var(axes)


def softmax(new, x, axes):
    seed, e = new(x.shape), np.exp(x.astype(float))
    true = e / e.sum(axes, keepdims=True)
    yield (
        opsmith.vjp.softmax(x, axes)[1](seed)[0],
        true * (seed - (seed * true).sum(axes, keepdims=True)),
    )
    yield opsmith.softmax(x, axes, out=x), true


def layer_norm(new, x, axes):
    weight, seed, wide = new(x.shape[-1:]), new(x.shape), x.astype(float)
    scale = 1 / np.sqrt(wide.var(-1, keepdims=True) + 1)
    unit, pulled = (wide - wide.mean(-1, keepdims=True)) * scale, seed.astype(float) * weight
    out, pullback = opsmith.vjp.layer_norm(x, weight, weight, eps=1)
    dx, dweight, dbias = pullback(seed)
    yield out, (unit + 1) * weight
    along = unit * (pulled * unit).mean(-1, keepdims=True)
    yield dx, scale * (pulled - pulled.mean(-1, keepdims=True) - along)
    yield dweight, (seed * unit).reshape(-1, x.shape[-1]).sum(0)
    yield dbias, seed.astype(float).reshape(-1, x.shape[-1]).sum(0)


def broadcast_gradient(new, x, axes):
    up, seed = new([1 if axis in axes else n for axis, n in enumerate(x.shape)]), new(x.shape)
    gate = x.astype(float)
    yield (
        opsmith.vjp.swiglu(x, up)[1](seed)[1],
        (seed * gate / (1 + np.exp(-gate))).sum(axes, keepdims=True),
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("case", [sums, variance, softmax, layer_norm, broadcast_gradient])
def test_any_shape_and_layout_agrees_with_numpy(case, seed):
    random = np.random.default_rng([seed, len(case.__name__)])
    for _ in range(3):
        while math.prod(shape := random.choice(SIZES, random.integers(1, 5)).tolist()) > 700_000:
            pass
        dtype = str(random.choice(list(TOLERANCE)))
        axes = tuple(axis for axis in range(len(shape)) if random.random() < 0.6)

        def new(shape, dtype=dtype):
            return scattered(random, random.standard_normal(shape).astype(dtype))

        for found, true in case(new, new(shape), axes):
            tolerance = TOLERANCE[dtype]
            assert found.shape == np.shape(true)
            np.testing.assert_allclose(
                found, true, tolerance, tolerance * (np.abs(true).max() + 1e-3)
            )


@pytest.mark.parametrize("shape", [(3, 200_001), (700, 900), (200_001, 3)])
def test_the_bits_do_not_depend_on_the_number_of_threads(shape, set_threads):
    x = np.random.default_rng(0).standard_normal(shape).astype("float32")

    def results():
        _, pullback = opsmith.vjp.layer_norm(x, x[0], x[1])
        sums = [opsmith.sum(x, axis) for axis in (None, 0, 1)]
        return [*sums, opsmith.softmax(x, 0), *pullback(x)]

    set_threads(1)
    alone = results()
    for count in (2, 3, 7):
        set_threads(count)
        assert_all_same(results(), alone)


@pytest.mark.parametrize("in_place", [False, True])
def test_rows_too_long_for_the_stack_keep_their_exponentials_safely(in_place):
    x, seed = np.random.default_rng(0).standard_normal((2, 9, 20_003))
    true = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    (dx,) = opsmith.vjp.softmax(x)[1](seed)
    np.testing.assert_allclose(dx, true * (seed - (seed * true).sum(1, keepdims=True)), atol=1e-16)
    np.testing.assert_allclose(opsmith.softmax(x, out=x if in_place else None), true, rtol=1e-13)
