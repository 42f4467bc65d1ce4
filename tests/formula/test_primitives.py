"""Each function of the language, in each dtype, against NumPy at the extreme values."""

import math
from functools import cache

import ml_dtypes
import mpmath
import numpy as np
import pytest
from tests.arrays import ALL, COMPLEX, FLOATS, HALVES, INTEGERS, REAL, assert_same, extremes

from opsmith_runtime import DTypeError
from opsmith_runtime.blocks import fused
from opsmith_runtime.formula.syntax import FUNCTIONS, REDUCERS

EXACT = """
    abs add bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift
    bitwise_xor ceil clip conj copysign divide equal floor floor_divide greater greater_equal imag
    isfinite isinf isnan less less_equal logical_and logical_not logical_or logical_xor maximum
    minimum multiply negative nextafter not_equal positive real reciprocal remainder round sign
    signbit sqrt square subtract trunc where
""".split()  # noqa: SIM905
ROUNDED = """
    acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 hypot log log10 log1p log2
    logaddexp pow rsqrt sigmoid sin sinh softplus tan tanh
""".split()  # noqa: SIM905

# NumPy has these for complex numbers, by a lexical order that the Array API leaves out.
ORDERING = {"less", "less_equal", "greater", "greater_equal", "maximum", "minimum", "clip"}


def real_function(function):
    def apply(x):
        dtype = np.fabs(x).dtype
        return np.vectorize(function, otypes=[float])(x.astype("float64")).astype(dtype)

    return apply


def power(x, y):
    """NumPy refuses a negative integer exponent. The true result, cut toward zero, is taken."""
    if x.dtype.kind != "i":
        return np.power(x, y)
    return np.where(y < 0, np.where((x == 1) | (x == -1), x ** (y & 1), 0), x ** np.maximum(y, 0))


def sigmoid(x):
    x = x.astype(np.exp(x).dtype)
    if x.dtype.kind == "c":
        return 1 / (1 + np.exp(-x))
    return real_function(lambda v: math.exp(min(v, 0)) / (1 + math.exp(-abs(v))))(x)


# Where NumPy has no function of the name, or one that the language departs from.
ORACLES = {
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "conj": lambda x: np.conj(x).astype(x.dtype),
    "erf": real_function(math.erf),
    "erfc": real_function(math.erfc),
    # As C and the Array API have it. NumPy's float16 gives `x` for two zeros.
    "nextafter": lambda x, y: np.where(x == y, y, np.nextafter(x, y)),
    "pow": power,
    "reciprocal": lambda x: np.divide(np.ones_like(x), x),
    "round": lambda x: x if x.dtype.kind == "b" else np.round(x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": sigmoid,
    "softplus": real_function(lambda v: np.logaddexp(0, v)),
}


def operands(dtype):
    """`x`, `y` and `z` broadcast to every triple."""
    values = extremes(dtype)
    return values, values[:, None], values[::3, None, None]


@cache
def expected(name, dtype):
    """None where there is no such operation."""
    if (dtype in COMPLEX and name in ORDERING) or (name, dtype) == ("imag", "bool"):
        return None
    arrays = operands(dtype)
    used, function = arrays[: FUNCTIONS[name]], ORACLES.get(name) or getattr(np, name)
    try:
        with np.errstate(all="ignore"):
            if dtype in HALVES and name != "nextafter":
                result = function(*(array.astype("float32") for array in used))
                result = result if result.dtype == bool else result.astype(dtype)
            else:
                result = function(*used)
    except TypeError:
        return None
    return np.broadcast_to(result, np.broadcast_shapes(*(array.shape for array in arrays)))


def spelled(name):
    return f"{name}({', '.join('xyz'[: FUNCTIONS[name]])})"


@pytest.fixture(scope="module")
def found(generate):
    """Many outputs to a kernel, since a thousand kernels would take too long to compile."""

    @cache
    def results(dtype):
        groups = {
            op: [name for name in names if expected(name, dtype) is not None]
            for op, names in (("exact", EXACT), ("rounded", ROUNDED))
        }
        package = generate(
            "\n".join(
                f"- {{name: {op}, inputs: [x, y, z], dtypes: [{dtype}],"
                f" outputs: [{', '.join(f'of_{name}' for name in names)}],"
                f" formula: '{'; '.join(f'of_{name} = {spelled(name)}' for name in names)}'}}"
                for op, names in groups.items()
            )
        )
        return (
            package.exact(*operands(dtype))._asdict() | package.rounded(*operands(dtype))._asdict()
        )

    return lambda name, dtype: results(dtype)[f"of_{name}"]


def cases(names, *, defined=True):
    return [(n, d) for d in ALL for n in names if (expected(n, d) is not None) == defined]


def test_no_function_is_left_out():
    elsewhere = {"ndtr", "astype", "count", "isdtype", "stop_gradient", "with_gradient_of"}
    assert {*EXACT, *ROUNDED, *REDUCERS, *elsewhere, "gap", "safe_scale"} == set(FUNCTIONS)


def test_a_gap_is_a_difference_that_equal_infinities_have_too():
    x = np.array([np.inf, -np.inf, 3, np.nan])
    assert_same(fused("gap(x, y)", "x", "y")(x[:, None], x[:3]), [
        [0, np.inf, np.inf], [-np.inf, 0, -np.inf], [-np.inf, np.inf, 0], [np.nan] * 3
    ])  # fmt: skip


def test_a_safe_scale_is_1_unless_the_squares_are_near_the_ends_of_the_range():
    x = np.float32([3, 1e10, 2.0**70, 2.0**-70, 0, np.inf])
    found = fused("safe_scale(x * x, x)", "x")(x)
    assert_same(found, np.float32([1, 1, 2.0**-70, 2.0**70, 1, 1]))


@pytest.mark.parametrize(("name", "dtype"), cases(EXACT))
def test_an_exact_function_gives_numpys_bits(found, name, dtype):
    result, wanted = found(name, dtype), expected(name, dtype)
    if name in ("maximum", "minimum", "clip") and dtype in FLOATS:
        # Which of two zeros NumPy gives depends on the processor.
        result, wanted = (np.where(a == 0, np.zeros_like(a), a) for a in (result, wanted))
    assert_same(result, wanted)


@pytest.mark.parametrize(("name", "dtype"), cases(ROUNDED))
def test_a_rounded_function_is_within_a_few_ulp_of_numpy(found, name, dtype):
    result, wanted = found(name, dtype), expected(name, dtype)
    if wanted.dtype.kind in "iu":
        return assert_same(result, wanted)
    assert result.dtype == wanted.dtype
    info, wide = ml_dtypes.finfo(result.dtype), "complex128" if dtype in COMPLEX else "float64"
    ulps = 1 if result.dtype.name in HALVES else 5
    if name == "pow" and dtype in COMPLEX:  # The exponent magnifies the error of the logarithm.
        ulps = 16
    result, wanted = result.astype(wide), wanted.astype(wide)
    np.testing.assert_allclose(
        result, wanted, ulps * float(info.eps), ulps * float(info.smallest_subnormal)
    )
    if dtype in FLOATS:
        zeros = (wanted == 0) & (result == 0)
        assert_same(result[zeros], wanted[zeros])


@pytest.mark.parametrize(("name", "dtype"), cases([*EXACT, *ROUNDED], defined=False))
def test_a_dtype_that_a_function_lacks_is_refused(name, dtype):
    with pytest.raises(DTypeError, match=f"{name} does not take {dtype}"):
        fused(spelled(name), "x", "y", "z")(*operands(dtype))


def converted(values, dtype):
    """As NumPy, except that a float saturates in an integer and NaN gives 0."""
    if values.dtype.name in FLOATS and dtype in INTEGERS:
        info = np.iinfo(dtype)
        floats = values.astype("float64").tolist()
        return np.array(
            [0 if v != v else int(min(max(v, info.min), info.max)) for v in floats], dtype
        )
    with np.errstate(all="ignore"):
        return values.astype("float32" if values.dtype.name in HALVES else values.dtype).astype(
            dtype
        )


@pytest.fixture(scope="module")
def casts(generate):
    def op(name, targets):
        formula = "; ".join(f'as_{target} = astype(x, "{target}")' for target in targets)
        outputs = ", ".join(f"as_{target}" for target in targets)
        return f"  - {{name: {name}, outputs: [{outputs}], formula: '{formula}'}}\n"

    header = "defaults: {inputs: [x], dtypes: [bool, integer, floating]}\nops:\n"
    return generate(header + op("real", REAL) + op("complex", COMPLEX))


@pytest.mark.parametrize("source", REAL)
def test_astype_converts_between_any_two_dtypes(casts, source):
    values = extremes(source)
    for target, result in zip(ALL, (*casts.real(values), *casts.complex(values)), strict=True):
        assert_same(result, converted(values, target))


@pytest.mark.parametrize(
    ("formula", "x", "y", "result"),
    [
        ("(x + y) // 2", np.int8(100), np.int8(100), np.int8(-28)),
        ("x + y", np.True_, np.True_, np.True_),
        ("maximum(x, y)", 1.0, np.nan, np.nan),
        ("x // y", 1.0, 0.1, 9.0),
        ("x % y", -(2**63), -1, 0),
        ("x << y", np.int32(1), np.int32(33), np.int32(0)),
        ("x * x - y * y", np.float32(1.1), np.float32(1.1), np.float32(0)),
    ],
)
def test_the_habits_of_compilers_do_not_show(formula, x, y, result):
    assert_same(fused(formula, "x", "y")(np.full(70, x), np.full(70, y)), np.full(70, result))


@pytest.mark.parametrize(("dtype", "least"), [("float32", -15), ("float64", -39)])
def test_ndtr_keeps_its_relative_accuracy_down_to_the_subnormals(dtype, least):
    ndtr = fused("ndtr(x)", "x")
    x = np.linspace(least, 9, 1500).astype(dtype)
    with mpmath.workdps(30):
        true = np.array([float(mpmath.ncdf(float(each))) for each in x])
    assert np.all(np.abs(ndtr(x) - true) <= (8 + x * x) * np.spacing(true.astype(dtype)))
    ends = np.array([-np.inf, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(ndtr(ends), [0, 1, np.nan])
