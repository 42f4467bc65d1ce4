import math

import numpy as np
import pytest
from tests.arrays import assert_same

from opsmith_runtime import GradientError
from opsmith_runtime.formula.primitives import PRIMITIVES

SMOOTH = {
    name: primitive.params.split()
    for name, primitive in PRIMITIVES.items()
    if primitive.slopes and name not in ("where", "with_gradient_of")
}

SPEC = """
defaults: {inputs: [x], dtypes: [float32, float64]}
ops:
  - {name: guarded, formula: "where(x > 0, sqrt(x) * log(x), 2 * x)"}
  - {name: nested, formula: "x if x <= 0 else (1 / x if x > 1 else log(x))"}
  - name: shared
    formula: |
      root = sqrt(x)
      out = where(x > 1, root, 0) + where(x > 2, root * root, x)
  - {name: scaled, inputs: [x, w], formula: "where(x > 0, x * log(w), 0)"}
  - {name: corners, inputs: [x, y], formula: "abs(x) + maximum(x, y) + 10 * clip(x, 0, 1)"}
  - {name: redirected, formula: "with_gradient_of(round(x), x * x) + x * stop_gradient(x)"}
  - {name: bell, formula: exp(-x * x) + erf(x * x * x) + atan(x * x)}
  - {name: saturating, formula: "sigmoid(x) if sigmoid(x) < 1 else x"}
  - name: rounds
    signature: (n)->()
    formula: |
      out = 0
      for k in range(20):
          out = out + sum(x[i] * k)
  - name: tallies
    signature: (n)->()
    formula: |
      out = 0.0
      for k in range(20):
          out = out + sum(x[i]) * astype(sum(x[i] > k), "float32")
  - {name: power, inputs: [x, y], formula: x ** y}
  - {name: steps, formula: "floor(x) + sign(x) + astype(x, 'int32')"}
  - {name: tanh, formula: tanh(x)}
  - {name: shifted, reduce: -1, formula: exp(x - max(x))}
  - {name: straight, formula: round(x), backward: {x: dout}, check_backward: false}
  - {name: half_written, inputs: [x, w], formula: x * w, backward: {w: 2 * dout * out}}
  - {name: offset, inputs: [x, w], reduce: -1, formula: sum(x - w), backward: {w: -dout}}
  - name: indexed
    inputs: [x, w]
    signature: (n),(n)->()
    formula: sum(x[i] * w[i])
    backward:
      x: dout * w[i]
      w: dw[k] = 3 * dout * x[k]
  - name: by_hand
    inputs: [x, w, count]
    infer_meta: broadcast(x, w)
    body: x * w
    backward: {x: dout, w: dout * x * (out == x * w)}
    examples: [{args: {x: 1.0, w: 1.0, count: 1}, out: 1.0}]
  - {name: turned_off, formula: x, backward: none}
"""


@pytest.fixture(scope="module")
def ops(generate):
    return generate(SPEC)


@pytest.fixture(scope="module")
def primitives(generate):
    lines = [
        f"- {{name: {name}, inputs: [{', '.join(params)}], dtypes: [float64],"
        f" formula: '{name}({', '.join(params)})'}}"
        for name, params in SMOOTH.items()
    ]
    return generate("\n".join(lines))


def slopes(op, *inputs):
    out, pullback = op(*map(np.array, inputs))
    return [each.tolist() for each in pullback(np.ones_like(out))]


@pytest.mark.parametrize("name", SMOOTH)
def test_each_primitives_slope_matches_central_differences(primitives, name):
    random = np.random.default_rng(0)
    low, high = {"acosh": (1.1, 3), "clip": (-1, 1)}.get(name, (0.1, 0.9))
    signs = [1] if "log" in name or name in ("acosh", "sqrt", "rsqrt", "pow") else [-1, 1]
    inputs = [random.uniform(low, high, 40) * random.choice(signs, 40) for _ in SMOOTH[name]]
    op = getattr(primitives, name)
    for position, found in enumerate(slopes(getattr(primitives.vjp, name), *inputs)):
        up, down = (
            [x + step * (at == position) for at, x in enumerate(inputs)] for step in (1e-6, -1e-6)
        )
        np.testing.assert_allclose(found, (op(*up) - op(*down)) / 2e-6, rtol=1e-6, atol=1e-8)


def test_an_untaken_branch_gives_zero_and_never_nan(ops):
    assert slopes(ops.vjp.guarded, [-1.0, 0.0, 1.0]) == [[2, 2, 1]]
    assert slopes(ops.vjp.nested, [-1.0, 0.0, 0.5, 2.0]) == [[1, 1, 2, -0.25]]
    assert slopes(ops.vjp.shared, [-1.0, 0.0, 4.0]) == [[1, 1, 1.25]]


def test_an_untaken_branch_gives_zero_to_a_broadcast_input_too(ops):
    dx, dw = slopes(ops.vjp.scaled, [[-1.0, 1.0], [-2.0, 3.0]], [0.0, 1.0])
    assert (dx, dw) == ([[0, 0], [0, 0]], [0, 4])


def test_a_gradient_can_be_stopped_or_taken_from_another_value(ops):
    assert ops.redirected([1.25]) == [1 + 1.25**2]
    assert slopes(ops.vjp.redirected, [1.25]) == [[2.5 + 1.25]]


def test_an_infinite_slope_inside_a_function_that_has_levelled_off_gives_zero(ops):
    assert slopes(ops.vjp.bell, [-np.inf, 1e200, np.inf]) == [[0, 0, 0]]


def test_a_gradient_takes_the_branch_that_the_value_took(ops):
    x = np.linspace(16, 18, 200, dtype="float32")
    assert (np.array(slopes(ops.vjp.saturating, x)[0]) == 1).tolist() == list(
        ops.saturating(x) == x
    )


def test_a_subscript_that_only_the_gradient_reads_is_refused(generate):
    with pytest.raises(AssertionError, match="no call would check it"):
        generate("""
            - name: ahead
              inputs: [x]
              signature: (n)->(n)
              dtypes: [float64]
              formula: out[i] = with_gradient_of(x[i], x[i + 1])
        """)


def test_a_loop_that_reduces_an_input_in_each_round_has_no_silent_zero_gradient(ops):
    assert ops.rounds([2.0, 1.0, 3.0]) == 1140
    with pytest.raises(GradientError, match="each round reduces an input"):
        slopes(ops.vjp.rounds, [2.0, 1.0, 3.0])
    assert slopes(ops.vjp.tallies, [2.0, 1.0, 3.0]) == [[6, 6, 6]]


def test_ties_and_corners_follow_pytorch(ops):
    assert slopes(ops.vjp.corners, [0.0, 1.0, 2.0], [0.0, 5.0, 0.0]) == [[10.5, 11, 2], [0.5, 1, 0]]
    assert slopes(ops.vjp.power, [0.0, 0.0, 2.0], [0.0, 2.0, 0.0]) == [
        [0, 0, 0],
        [0, 0, math.log(2)],
    ]
    assert slopes(ops.vjp.steps, [0.0, 1.5]) == [[0, 0]]


def test_a_saturated_tanh_is_flat(ops):
    assert slopes(ops.vjp.tanh, np.float32([-np.inf, -1e30, 0, 100])) == [[0, 0, 1, 0]]


def test_a_maximum_that_does_not_cancel_keeps_its_gradient(ops):
    np.testing.assert_allclose(slopes(ops.vjp.shifted, [0.0, 1.0]), [[1 / math.e, -1 / math.e]])


def test_backward_replaces_the_gradients_that_it_names(ops):
    assert slopes(ops.vjp.straight, [0.2, 1.7]) == [[1, 1]]
    assert slopes(ops.vjp.half_written, [1.0, 2.0], 3.0) == [[3, 3], 18]
    assert slopes(ops.vjp.indexed, [[1.0, 2.0], [3.0, 4.0]], [5.0, 6.0]) == [
        [[5, 6], [5, 6]],
        [12, 18],
    ]


def test_a_bodys_gradient_is_summed_converted_and_new(ops):
    x, w, seed = np.ones((2, 3)), np.ones((2, 1), "float32"), np.full((2, 3), 2.0)
    dx, dw, dcount = ops.vjp.by_hand(x, w, 1.0)[1](seed)
    assert_same(dx, seed)
    assert not np.shares_memory(dx, seed)
    assert_same(dw, np.full((2, 1), 6, "float32"))
    assert dcount is None


def test_a_written_gradient_is_summed_along_a_reduced_axis_where_it_does_not_vary(ops):
    assert slopes(ops.vjp.offset, [[1.0, 2.0, 3.0]] * 2, [[1.0], [2.0]])[1] == [[-3], [-3]]
    assert slopes(ops.vjp.offset, [[1.0, 2.0, 3.0]] * 2, 1.0)[1] == -6


def test_backward_none_turns_the_gradient_off(ops):
    with pytest.raises(ops.GradientError, match="turned_off: the op has no gradient"):
        ops.vjp.turned_off(1.0)
