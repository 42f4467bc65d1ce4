"""Formulas with a `signature` or `reduce`, and ops that inline others."""

import numpy as np
import pytest
from tests.arrays import assert_same

from opsmith import Meta, ShapeError

SPEC = """
defaults: {dtypes: [float64, complex128]}
ops:
  - name: distance
    inputs: [a, b]
    signature: (n,d),(m,d)->(n,m)
    formula: out[i, j] = sqrt(sum((a[i, k] - b[j, k]) ** 2))
  - name: product
    inputs: [a, b]
    signature: (n,d),(d,m)->(n,m)
    formula: out[i, j] = sum(a[i, k] * b[k, j])
  - name: twice
    inputs: [a, v]
    signature: (n,n),(n)->(n)
    formula: |
      t[k] = sum(a[k, l] * v[l])
      out[i] = sum(a[i, k] * t[k])
  - name: quadratic
    inputs: [a, v]
    signature: (n,n),(n)->()
    formula: sum(v[i] * sum(a[i, j] * v[j])) / sum(v[i] * v[i])
  - name: trace_and_flip
    inputs: [a]
    outputs: [trace, flipped]
    signature: (n,n)->(),(n,n)
    formula: |
      trace = sum(a[i, i]) / n
      flipped[i, j] = a[j, i] * trace + i
  - name: mutual
    inputs: [v]
    signature: (n)->(n)
    formula: out[i] = sum(tanh(v[i] - 2 * v[j]))
  - name: standardise
    inputs: [a]
    signature: (n,m)->(n,m)
    formula: out[i, j] = (a[i, j] - mean(a[k, j])) / sum(a[i, l] ** 2) + sum(a[k, l])
  - name: chained
    inputs: [a, b]
    signature: (p,q),(q,p)->(p)
    formula: |
      square = ops.product(a, b)
      trace, flipped = ops.trace_and_flip(square)
      out[i] = sum(flipped[i, j])
  - name: pull
    inputs: [v, t]
    signature: (n),()->()
    formula: |
      gap[j] = v[j] - t
      out = sum(tanh(gap[j]) * v[j])
  - {name: pulls, inputs: [v], signature: (n)->(n), formula: "out[i] = ops.pull(v, v[i])"}
  # A stage of its gradient takes over, as a column sum, a reduction of the stage after it.
  - name: gated
    inputs: [a, v]
    signature: (n,n),(n)->(n)
    formula: |
      t[i] = a[i, i] / (2 + sin(v[i] / (2 + sin(sum(a[j, i] / (2 + sin(v[j])))))))
      out[i] = where(real(t[i]) > 0.25, t[i], 0)
  - name: least
    inputs: [a]
    signature: (n,n)->()
    dtypes: [float64]
    formula: min(sum(a[j, i]) * a[i, k])
  - name: scaled
    inputs: [x]
    attrs: {by: {type: float, default: 2}}
    dtypes: [int64]
    formula: x * by
  - {name: doubled, inputs: [x], dtypes: [int64], formula: "ops.scaled(x, 2)"}
  - name: centre
    inputs: [x]
    attrs: {axis: {type: axes, default: -1}}
    reduce: axis
    formula: x - sum(x) / count()
  - name: moments
    inputs: [x, w]
    attrs: {axis: {type: axes, default: null}, keepdims: {type: bool, default: false}}
    outputs: [centred, total, size]
    reduce: axis
    formula: |
      centred = ops.centre(x, axis) * w
      total = sum(w * x)
      size = count()
  - {name: last_two, inputs: [x], reduce: [-2, -1], formula: sum(x)}
  - name: window_sums
    inputs: [x]
    attrs: {width: int}
    signature: (n)->(n-width+1)
    body: xp.lib.stride_tricks.sliding_window_view(x, width, -1).sum(-1)
    examples: [{args: {x: [1.0, 2.0, 3.0], width: 2}, out: [3.0, 5.0]}]
"""


def _trace_and_flip(a):
    trace = np.trace(a, axis1=-2, axis2=-1) / a.shape[-1]
    return trace, a.mT * trace[..., None, None] + np.arange(a.shape[-1])[:, None]


def _gated(a, v):
    t = np.diagonal(a) / (2 + np.sin(v / (2 + np.sin((a / (2 + np.sin(v[:, None]))).sum(0)))))
    return np.where(t.real > 0.25, t, 0)


ORACLES = {
    "distance": (
        [(2, 1, 4, 3), (3, 5, 3)],
        lambda a, b: np.sqrt(((a[..., None, :] - b[..., None, :, :]) ** 2).sum(-1)),
    ),
    "product": ([(2, 4, 3), (3, 19)], np.matmul),
    "twice": ([(2, 4, 4), (4,)], lambda a, v: a @ a @ v),
    "quadratic": ([(2, 4, 4), (4,)], lambda a, v: a @ v @ v / (v @ v)),
    "trace_and_flip": ([(2, 4, 4)], _trace_and_flip),
    "mutual": ([(2, 5)], lambda v: np.tanh(v[:, :, None] - 2 * v[:, None]).sum(-1)),
    "standardise": ([(3, 4)], lambda a: (a - a.mean(0)) / (a**2).sum(1, keepdims=True) + a.sum()),
    "chained": ([(3, 4), (4, 3)], lambda a, b: _trace_and_flip(a @ b)[1].sum(-1)),
    "pulls": ([(2, 5)], lambda v: (np.tanh(v[:, None] - v[:, :, None]) * v[:, None]).sum(-1)),
    "gated": ([(4, 4), (4,)], _gated),
    "centre": ([(3, 4)], lambda x: x - x.mean(-1, keepdims=True)),
    "moments": ([(3, 4), (3, 1)], lambda x, w: ((x - x.mean()) * w, (w * x).sum(), np.array(12))),
    "last_two": ([(2, 3, 4)], lambda x: x.sum((1, 2))),
}


@pytest.fixture(scope="module")
def ops(generate):
    return generate(SPEC)


def listed(result):
    return list(result) if isinstance(result, tuple) else [result]


@pytest.mark.parametrize("factor", [1, 1 + 0.5j])
@pytest.mark.parametrize("name", ORACLES)
def test_a_formula_agrees_with_numpy_compiled_and_plain(ops, name, factor):
    shapes, oracle = ORACLES[name]
    inputs = [np.random.default_rng(0).uniform(0.5, 2, shape) * factor for shape in shapes]
    pairs = zip(listed(getattr(ops, name)(*inputs)), listed(oracle(*inputs)), strict=True)
    for found, expected in pairs:
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("name", ORACLES)
def test_a_gradient_is_the_slope_of_numpys_result(ops, name):
    shapes, oracle = ORACLES[name]
    random = np.random.default_rng(1)
    inputs = [random.uniform(0.5, 2, shape) for shape in shapes]
    seeds = [random.standard_normal(each.shape) for each in listed(oracle(*inputs))]
    gradients = getattr(ops.vjp, name)(*inputs)[1](*seeds)
    for position, gradient in enumerate(gradients):
        # A step along the imaginary axis gives a derivative with no cancellation.
        direction = random.standard_normal(shapes[position])
        moved = [x + 1e-20j * direction if at == position else x for at, x in enumerate(inputs)]
        slope = sum(np.sum(s * y.imag) for s, y in zip(seeds, listed(oracle(*moved)), strict=True))
        assert np.sum(gradient * direction) == pytest.approx(slope * 1e20, rel=1e-10)


def test_an_inlined_op_takes_an_int_for_a_float_attr_as_a_call_does(ops):
    assert_same(ops.doubled([3]), np.array([6.0]))


def test_the_gradient_of_an_extreme_of_sums_finds_the_winner_whatever_the_rounding(ops):
    random = np.random.default_rng(0)
    for _ in range(20):
        a, expected = random.standard_normal((70, 70)), np.zeros((70, 70))
        i, k = divmod(np.argmin(a.sum(0)[:, None] * a), 70)
        expected[:, i] = a[i, k]
        expected[i, k] += a[:, i].sum()
        np.testing.assert_allclose(ops.vjp.least(a)[1](1.0)[0], expected, atol=1e-12)


def test_a_reduced_temporary_is_computed_once_and_not_for_each_use(ops):
    # Recomputed for each element of the output, this would take 2e10 steps.
    a, v = np.eye(2800), np.arange(2800.0)
    assert_same(ops.twice(a, v), v)


def test_an_input_read_across_its_rows_is_not_overwritten_early(ops):
    a = np.random.default_rng(0).standard_normal((40, 40))
    expected = _trace_and_flip(a)[1]
    np.testing.assert_allclose(ops.trace_and_flip(a, out=(None, a)).flipped, expected, atol=1e-13)
    v = np.linspace(0, 1, 300)
    expected = ops.mutual(v)
    assert_same(ops.mutual(v, out=v), expected)


def test_only_outputs_made_of_reductions_lose_the_axes(ops):
    x = Meta(("b", 4, 5), "float64")
    assert [meta.shape for meta in ops.infer.moments(x, x, 1)] == [("b", 4, 5), ("b", 5), ("b", 5)]
    assert ops.infer.moments(x, x, (0, 2), True).total.shape == (1, 4, 1)


def test_sizes_that_disagree_with_the_signature_are_named(ops):
    with pytest.raises(ShapeError, match=r"product: b has shape \(4, 2\), with d = 4, but a has"):
        ops.product(np.ones((2, 3)), np.ones((4, 2)))
    with pytest.raises(ShapeError, match=r"a has shape \(3,\), and needs \(\.\.\., n, d\)"):
        ops.product(np.ones(3), np.ones((3, 2)))
    with pytest.raises(ShapeError, match=r"axes \[-2, -1\], and its inputs have rank 1"):
        ops.last_two(np.ones(3))


def test_a_signature_is_a_bodys_shape_rule(ops):
    assert ops.infer.window_sums(Meta(("b", 9), "float64"), 3) == Meta(("b", 7), "float64")
    assert ops.infer.window_sums(Meta((2, "t"), "float64"), 3) == Meta((2, None), "float64")
    assert_same(ops.window_sums(np.ones((2, 4)), 2), np.full((2, 3), 2.0))
    with pytest.raises(ShapeError, match=r"the size n - width \+ 1 is -1"):
        ops.window_sums(np.ones(3), 5)
