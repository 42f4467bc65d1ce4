import numpy as np
import pytest
from tests.arrays import assert_all_same, assert_same

from opsmith_runtime.blocks import fused

X = np.float32([-2, -0.5, 0, 0.5, 3])


@pytest.fixture(scope="module")
def ops(generate):
    return generate("""
        defaults: {inputs: [x], dtypes: [float32, complex64]}
        ops:
          - name: affine
            inputs: {x: , scale: {optional: true}, bias: {optional: true}}
            formula: |
              out = x if scale is None else x * scale
              if bias is not None:
                  out += bias
          - name: clamp
            dtypes: [float32]
            attrs:
              min: {type: float, default: null}
            formula: min if min is not None and x < min else x
          - name: limit
            dtypes: [float32]
            attrs:
              min: {type: float, default: null}
              max: {type: float, default: null}
            formula: |
              low = x if min is None else maximum(x, min)
              out = low if max is None else minimum(low, max)
          - name: shaped
            attrs:
              mode: {type: str, default: same, choices: [same, double, square]}
              flip: {type: bool, default: false}
            formula: |
              if mode == "double":
                  y = 2 * x
              elif mode != "same":
                  y = x * x
              else:
                  y = x
              out = -y if flip else y
          - name: several
            inputs: [x, y]
            outputs: [total, again, first, differ, one]
            formula: |
              total = x + y
              again = total
              first = x
              differ = x != y
              one = 1.0
          - name: cast
            dtypes: [float32]
            attrs: {dtype: dtype}
            formula: astype(x, dtype)
          - name: shadows
            inputs: [exp, pi]
            formula: exp(0 * exp) * pi
    """)


@pytest.mark.parametrize(
    "formula",
    [
        "-x + +y - x * y",
        "x // y + x % y",
        "(x & y) | (x ^ ~y)",
        "(x << 2) >> 1",
        "x ** 3 + y ** 4 + x ** 1 + x ** 0 + x ** 5",
        "x / y",
        "x if x > y else y - 1",
        "-3 < x <= y",
        "x > 0 and y > 0 or not x != y",
    ],
)
def test_operators_mean_what_they_do_in_python(formula):
    xs, ys = [-7, -3, 0, 2, 9], [-4, 2, 5]
    expected = [[eval(formula, {"x": x, "y": y}) for y in ys] for x in xs]
    assert_same(fused(formula, "x", "y")(np.array(xs)[:, None], ys), expected)


def test_logic_gives_a_bool_and_not_an_operand():
    assert_same(fused("x and 2.0", "x")(X), X != 0)


def test_an_untaken_branch_leaves_no_nan():
    assert_same(fused("sqrt(x) if x > 0 else 0", "x")(X), np.sqrt(np.where(X > 0, X, 0)))


def test_an_absent_input_is_settled_at_compile_time(ops):
    assert_same(ops.affine(X), X)
    assert_same(ops.affine(X, X), X * X)
    assert_same(ops.affine(X, bias=X), X + X)
    assert_same(ops.affine(X, X[:, None], 1), X * X[:, None] + 1)


def test_an_attr_may_be_none(ops):
    assert_same(ops.limit(X), X)
    assert_same(ops.limit(X, min=0.25), np.maximum(X, 0.25))
    assert_same(ops.limit(X, max=0.25), np.minimum(X, 0.25))
    assert_same(ops.limit(X, -1, 1), np.clip(X, -1, 1))


def test_a_test_for_none_guards_the_rest_of_a_condition(ops):
    assert_same(ops.clamp(X), X)
    assert_same(ops.clamp(X, 1), np.maximum(X, 1))


@pytest.mark.parametrize("x", [X, X + 1j], ids=["real", "complex"])
def test_text_and_bool_attrs_choose_a_branch(ops, x):
    for mode, expected in {"same": x, "double": 2 * x, "square": x * x}.items():
        assert_same(ops.shaped(x, mode), expected)
        assert_same(ops.shaped(x, mode, flip=True), -expected)


@pytest.mark.parametrize("x", [X, X + 1j], ids=["real", "complex"])
@pytest.mark.parametrize("rows", [slice(None), (slice(None), None)], ids=["alike", "broadcast"])
def test_each_output_is_a_new_array_of_the_broadcast_shape(ops, x, rows):
    y = X[rows]
    result = ops.several(x, y)
    first = np.broadcast_to(x, (x + y).shape)
    assert result._fields == ("total", "again", "first", "differ", "one")
    assert_all_same(result, [x + y, x + y, first, x != y, np.ones_like(first)])
    for index, array in enumerate(result):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in (x, y, *result[:index]))


@pytest.mark.parametrize("formula", ["x", "+x", "real(x)", "conj(conj(x))", "x ** 1", "imag(x)"])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_formula_that_does_nothing_still_copies(formula, dtype):
    x = X.astype(dtype)
    result = fused(formula, "x")(x)
    assert result.flags.writeable and not np.shares_memory(result, x)


def test_a_dtype_attr_chooses_the_result(ops):
    for dtype in (np.int16, "float64", np.dtype(bool)):
        assert_same(ops.cast(X, dtype), X.astype(dtype))


def test_an_input_may_have_the_name_of_a_function_or_a_constant(ops):
    assert_same(ops.shadows(X, X), X)


def test_a_real_only_function_works_inside_a_complex_formula():
    z = np.complex128([3 + 4j, 0])
    np.testing.assert_allclose(fused("erf(abs(x) - 4) * x", "x")(z), [0.84270079 * z[0], 0])


def test_the_most_operands_work(generate):
    names = [f"x{index}" for index in range(59)]
    package = generate(
        f"- {{name: total, inputs: [{', '.join(names)}], dtypes: [int64],"
        f" formula: {' + '.join(names)}}}"
    )
    arrays = np.arange(59 * 40 * 70).reshape(40, 70, 59).transpose(2, 1, 0)[:, ::-1]
    assert_same(package.total(*arrays), arrays.sum(0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_constant_power_is_within_its_bound(dtype):
    x = np.random.default_rng(0).uniform(-3, 3, 5000).astype(dtype)
    for n in (-16, -7, -2, 5, 11, 16):
        true = x.astype(np.longdouble) ** n
        found = fused(f"x ** {n}", "x")(x[np.abs(true) < 1e38])
        error = np.abs(found - true[np.abs(true) < 1e38]) / np.spacing(np.abs(found))
        assert error.max() <= 2 * abs(n)
    edges = np.array([0.0, -0.0, np.inf, -np.inf], dtype)
    assert_same(fused("x ** -3", "x")(edges), np.array([np.inf, -np.inf, 0.0, -0.0], dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_floats_remainder_is_exact_at_any_quotient(dtype):
    random = np.random.default_rng(0)
    y = random.uniform(-9, 9, (60, 256)).astype(dtype)
    x = (y * np.rint(random.uniform(-1, 1, y.shape) * 2.0 ** np.arange(60)[:, None])).astype(dtype)
    for each in (x, np.nextafter(x, 0), np.nextafter(x, np.inf)):
        assert_same(fused("x % y", "x", "y")(each, y), each % y)


@pytest.mark.parametrize("out", [None, "x"])
def test_costly_work_on_broadcast_inputs_gives_the_same_bits(out):
    function = fused("x * log(a + c) / exp(c) + where(sqrt(a) > 0.5, b, x)", "x", "a", "b", "c")
    x, a, b = (np.random.default_rng(0).random(s, "float32") for s in ((9000, 5), 5, (9000, 1)))
    expected = function(*(each.copy() for each in np.broadcast_arrays(x, a, b)), 2.0)
    assert_same(function(x, a, b, 2.0, out=x if out else None), expected)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@np.errstate(all="ignore")
def test_compiled_complex_arithmetic_matches_numpy_at_special_values(dtype):
    parts = [0.0, -0.0, 0.5, -2.0, 88.9, 1e30, np.inf, -np.inf, np.nan]
    z = np.array([complex(a, b) for a in parts for b in parts], dtype)
    x, y = np.meshgrid(z, z)
    for formula, true in {"x / y": x / y, "exp(x)": np.exp(x), "abs(x) + 1j": abs(x) + 1j}.items():
        found = fused(formula, "x", "y")(x.T, y.T.copy()).T
        for part in (np.real, np.imag):
            np.testing.assert_allclose(
                part(found), part(true), rtol=1e-5, atol=1e-36, err_msg=formula
            )
