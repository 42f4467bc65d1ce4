"""Indexed formulas at the sizes where operands are packed, sums are cut up and lanes are wide."""

import numpy as np
import pytest

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.schema import Formula, Input, Kernel, Schema


def made(inputs, signature, formula, boundary="raise", compile="always"):
    inputs = tuple(
        Input(name, dtypes=dtypes.GROUPS["integer"] if name == "ids" else None) for name in inputs
    )
    kernel = Kernel("cpu", "any", dtypes.FLOATING, "", True, Formula(formula))
    schema = Schema("large", inputs, (), kernels=(kernel,), has_gradient=True)
    return Op(schema._replace(signature=signature, boundary=boundary, compile=compile))


def drawn(*shapes):
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, shape) for shape in shapes]


def assert_near(found, true):
    assert found.shape == true.shape
    np.testing.assert_allclose(found, true, rtol=0, atol=1e-10 * (1 + np.abs(true).max()))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(300, 8, 3, 1), (8, 3, 1)],
        [(2, 257, 8, 1), (1, 8, 8, 1)],
        [(9, 8, 5), (2, 20, 8, 8, 5)],
        [(70, 9, 5), (67, 9, 5)],
    ],
)
def test_packed_operands_whose_dimensions_step_like_one(shapes, order):
    op = made("ab", "(n,k,h),(m,k,h)->(n,m)", "out[i, j] = sum(a[i, p, q] * b[j, p, q])")
    a, b = (np.asarray(each, order=order) for each in drawn(*shapes))
    assert_near(op.call(a, b, None), np.einsum("...ipq,...jpq->...ij", a, b))


def test_a_packed_operand_that_is_read_in_two_ways():
    op = made("a", "(n,k)->(n,n)", "out[i, j] = sum(a[i, p] * a[j, p])")
    (a,) = drawn((2, 20, 8, 130))
    assert_near(op.call(a, None), a @ a.swapaxes(-1, -2))


@pytest.mark.parametrize(
    "shapes",
    [[(40, 3, 67), (40, 33, 67)], [(9, 1, 1031), (9, 17, 1031)], [(1, 700, 40), (1, 200, 40)]],
)
def test_the_gradient_of_the_least_of_some_sums(shapes):
    formula = "s[i, j] = sum((p[i, k] - c[j, k]) ** 2)\nout[i] = min(s[i, j])"
    p, c = drawn(*shapes)
    out, pullback = made("pc", "(n,d),(m,d)->(n)", formula).vjp(p, c)
    dp, dc = pullback(np.ones_like(out))
    nearest = ((p[:, :, None] - c[:, None]) ** 2).sum(-1).argmin(-1)
    at = np.arange(len(p))[:, None], nearest
    expected = np.zeros_like(c)
    np.add.at(expected, at, 2 * (c[at] - p))
    assert_near(dp, 2 * (p - c[at]))
    assert_near(dc, expected)


@pytest.mark.parametrize("compile", ["always", "large"])
@pytest.mark.parametrize(
    ("subscript", "boundary", "place"),
    [
        ("ids[i]", "wrap", lambda h: h % 1000),
        ("ids[i] % n", "raise", lambda h: h % 1000),
        ("(ids[i] >> 56) - 1", "wrap", lambda h: (h >> 56) - 1),
        ("ids[i] & 511", "zero", lambda h: h & 511),
        ("ids[i] // 2**55", "clamp", lambda h: h // 2**55),
        ("ids[i]", "clamp", lambda h: 999),
    ],
)
def test_all_bits_of_a_hash_count(subscript, boundary, place, compile):
    op = made(["x", "ids"], "(n),(m)->(m)", f"out[i] = x[{subscript}]", boundary, compile)
    (x,) = drawn(1000)
    ids = np.random.default_rng(0).integers(0, 2**64, 301, "uint64")
    places = np.array([place(h) % 1000 for h in ids.tolist()])
    out, pullback = op.vjp(x, ids)
    assert_near(out, x[places])
    assert_near(pullback(np.ones_like(out))[0], np.bincount(places, minlength=1000))


@pytest.mark.parametrize("compile", ["always", "large"])
@pytest.mark.parametrize("batch", [(), (1,), (3,)])
def test_a_loop_with_a_reduction_in_it_keeps_its_shape(batch, compile):
    formula = "out = 0\nfor t in range(n):\n    out += sum(x[i] * x[i - t])"
    (x,) = drawn((*batch, 100))
    out = made("x", "(n)->()", formula, "wrap", compile).call(x, None)
    assert_near(out, np.asarray(x.sum(-1) ** 2))


def test_a_hash_that_is_written_in_a_subscript_wraps_as_a_uint64(generate):
    ops = generate("""
        - name: hashed
          inputs: {table: {}, key: {dtype: uint64}}
          signature: (n),()->()
          dtypes: [floating]
          formula: table[(key * 11400714819323198485 + 1) % n]
    """)
    keys = np.arange(50, dtype="uint64")
    expected = [(key * 11400714819323198485 + 1) % 2**64 % 97 for key in range(50)]
    assert ops.hashed(np.arange(97.0), keys).tolist() == expected


@pytest.mark.parametrize("width", [240, 241, 6])
def test_subscripts_that_are_divided_or_multiplied_by_a_small_number(generate, width):
    ops = generate("""
        defaults: {inputs: [x], dtypes: [floating]}
        ops:
          - {name: stretch, signature: (n)->(3*n), formula: "out[i] = x[i // 3] * (i % 3 + 1)"}
          - {name: pool, signature: (n)->(n//2), formula: "out[i] = x[2 * i] * x[2 * i + 1]"}
          - name: smear
            signature: (n)->(2*n)
            boundary: zero
            formula: out[i] = sum(x[(i - 1) // 2] * x[j])
    """)
    x, half = np.random.default_rng(0).random((7, width)), width // 2
    np.testing.assert_array_equal(ops.stretch(x), (x[..., None] * [1, 2, 3]).reshape(7, -1))
    shifted = np.pad(np.repeat(x, 2, 1), [(0, 0), (1, 0)])[:, :-1]
    np.testing.assert_allclose(ops.smear(x), shifted * x.sum(1, keepdims=True))
    out, pullback = ops.vjp.pool(x)
    swapped = x[:, : 2 * half].reshape(7, half, 2)[..., ::-1].reshape(7, -1)
    np.testing.assert_array_equal(
        pullback(np.ones_like(out))[0], np.pad(swapped, [(0, 0), (0, width % 2)])
    )


@pytest.mark.parametrize("shape", [(40, 1000), (5, 40_000), (3, 50)])
def test_a_costly_value_that_all_rows_share(generate, shape):
    ops = generate("""
        - name: project
          inputs: [x, w]
          signature: (n),(n)->()
          dtypes: [float64]
          formula: sum(x[i] * sin(0.1 * i) * exp(w[i]))
    """)
    random = np.random.default_rng(0)
    x, w = random.normal(size=shape), random.normal(size=shape[1])
    weights = np.sin(0.1 * np.arange(shape[1])) * np.exp(w)
    out, pullback = ops.vjp.project(x, w)
    dx, dw = pullback(np.ones_like(out))
    np.testing.assert_allclose(out, x @ weights, atol=1e-10)
    np.testing.assert_allclose(dx, np.broadcast_to(weights, shape))
    np.testing.assert_allclose(dw, x.sum(0) * weights, atol=1e-12)
