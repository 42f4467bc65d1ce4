"""Kernels against NumPy, on a GPU. `test_on_the_host.py` also runs them without one."""

import math

import numpy as np
import pytest
from ml_dtypes import finfo
from tests.gpu.formulas import REAL, conversions, op_of, primitive_calls

from opsmith_runtime import dtypes
from opsmith_runtime.devices import to_device
from opsmith_runtime.dispatch.fused import fused
from opsmith_runtime.dtypes import HALVES, KIND, named

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cupy")]

FLOATS = [0, 1e-45, 1e-40, 6e-8, 0.1, 0.5, 0.75, 1, 1.5, 2.5, 3, 17, 300, 6e4, 3e38, np.inf]
UNLIKE_NUMPY = {
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "erf": np.vectorize(math.erf),
    "ndtr": np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    "erfc": np.vectorize(math.erfc),
    # NumPy's float16 loop alone gives x for two zeros.
    "nextafter": lambda x, y: np.where(x == y, y, np.nextafter(x, y)),
    "gap": lambda x, y: np.where(x == y, 0, x - y),
    "stop_gradient": lambda x: x,
    "with_gradient_of": lambda x, y: x,
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
}
EXACT = {"add", "subtract", "multiply", "divide", "square", "sqrt", "floor_divide", "remainder"}

axpy = fused("x * 3 - y", "x", "y")


def gpu(array):
    return to_device(array, "gpu")


def numbers(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).integers(-40, 40, shape).astype(named(dtype))


def edge_values(dtype):
    if KIND[dtype] == "f":
        with np.errstate(over="ignore"):
            return np.array([*FLOATS, *(-float(x) for x in FLOATS), np.nan]).astype(named(dtype))
    if dtype == "bool":
        return np.array([False, True])
    low, high = dtypes.integer_range(dtype)
    wanted = [low, low + 1, -65, -7, -2, -1, 0, 1, 2, 3, 7, 8, 16, 31, 32, 63, 64, high - 1, high]
    return np.array([value for value in wanted if value >= low], dtype)


def assert_same(result, expected, message=""):
    """Equal in dtype, shape, value and the sign of zero."""
    result = to_device(result, "cpu")
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), message
    if KIND[expected.dtype.name] == "f":
        result, expected = result.astype("float64"), expected.astype("float64")
        signs = [np.signbit(each[expected == 0]) for each in (result, expected)]
        np.testing.assert_array_equal(*signs, message)
    np.testing.assert_array_equal(result, expected, message)


def integer_power(x, y):
    """NumPy refuses a negative exponent, for which the result is cut towards zero."""
    x, y = (each.astype("int8") if each.dtype == bool else each for each in (x, y))
    return np.where(y >= 0, x ** np.maximum(y, 0), np.where(abs(x) == 1, x ** (y & 1), 0))


def check_primitive(name, result, operands):
    function = UNLIKE_NUMPY.get(name) or getattr(np, name)
    dtype = result.dtype
    if KIND[dtype.name] != "f":
        function = integer_power if name == "pow" else function
        assert_same(result, function(*operands).astype(dtype), name)
    elif name == "nextafter":
        assert_same(result, function(*(each.astype(dtype) for each in operands)), name)
    elif name in EXACT:
        computed = "float32" if dtype.name in HALVES else dtype
        expected = function(*(each.astype(computed) for each in operands))
        assert_same(result, expected.astype(dtype), name)
    else:
        expected = function(*(each.astype("float64") for each in operands)).astype(dtype)
        ulps = 1 if dtype.name in HALVES else 8
        if name == "ndtr" and dtype.name not in HALVES:
            # Its documented bound. Past 40 the result is exactly 0 or 1.
            ulps += np.fmin(abs(operands[0].astype("float64")), 40) ** 2
        actual, expected = result.get().astype("float64"), expected.astype("float64")
        rtol, atol = ulps * float(finfo(dtype).eps), ulps * float(finfo(dtype).smallest_subnormal)
        close = np.isclose(actual, expected, rtol, atol, equal_nan=True)
        assert close.all(), (name, actual[~close], expected[~close])


def converted(x, dtype):
    """As `astype` in a formula: a float that an integer cannot hold saturates, and NaN gives 0."""
    if KIND[x.dtype.name] == "f" and KIND[dtype] in "iu":
        low, high = dtypes.integer_range(dtype)
        values = np.nan_to_num(x.astype("float64")).tolist()
        return np.array([int(min(max(value, low), high)) for value in values], dtype)
    return (x.astype("float64") if dtype in HALVES else x).astype(named(dtype))


@pytest.mark.parametrize("dtype", REAL)
def test_every_primitive_and_conversion_agrees_with_numpy(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * 2))
    operands = x, y, np.roll(x, 5)
    calls, casts = primitive_calls(dtype), conversions()
    results = op_of([*calls.values(), *casts.values()])(*map(gpu, operands), None)
    with np.errstate(all="ignore"):
        for (name, call), result in zip(calls.items(), results, strict=False):
            check_primitive(name, result, operands[: call.count(",") + 1])
        for target, result in zip(casts, results[len(calls) :], strict=True):
            assert_same(result, converted(x, target), target)


def test_literals_keep_their_exact_values():
    x = np.zeros(3, "int64")
    integers = [f"x + {-(2**63)}", f"x + {2**63 - 1}", f"astype(x, 'uint64') + {2**64 - 1}"]
    floats = [0.1, 1e-45, 1e39, -0.0, 1e22]
    texts = [*map(repr, floats), "-inf", "nan"]
    selected = [
        f"where(x == 0, {t}, astype(x, '{d}'))" for d in ("float32", "float64") for t in texts
    ]
    results = op_of([*integers, *selected], "x")(gpu(x), None)
    with np.errstate(over="ignore"):
        expected = [x - 2**62 - 2**62, x + (2**63 - 1), ~x.astype("uint64")]
        expected += [np.full(3, float(t)).astype(d) for d in ("float32", "float64") for t in texts]
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)


def test_float64_is_rounded_to_a_half_float_only_once():
    # Each lies just beside a tie, onto which a rounding to float32 would move it.
    x = np.array([1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40])
    y = np.array([1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40])
    half, brain = op_of(["astype(x, 'float16')", "astype(y, 'bfloat16')"], "xy")(
        gpu(x), gpu(y), None
    )
    assert half.get().tolist() == [1 + 2**-10] * 2
    assert brain.get().astype("float64").tolist() == [1 + 2**-7] * 2


def test_a_product_and_a_sum_are_rounded_separately():
    x = gpu(np.random.default_rng(0).random(999, "float32"))
    assert not fused("x * x - y * y", "x", "y")(x, x).get().any()


def test_any_byte_but_zero_is_true():
    x = gpu(np.array([0, 1, 2, 255], "uint8")).view(bool)
    assert fused("x + 1", "x")(x).get().tolist() == [1, 2, 2, 2]


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_every_tail_and_every_misalignment(dtype):
    x, y = numbers(4200, dtype), numbers(4200, dtype, seed=1)
    on_gpu = gpu(x), gpu(y)
    for size in [1, 2, 3, 15, 16, 17, 127, 129, 1023, 1024, 1025, 2048, 2049, 4099]:
        assert_same(axpy(gpu(x[:size]), gpu(y[:size])), x[:size] * 3 - y[:size])
    for a, b, c in [(1, 0, 0), (0, 3, 0), (0, 0, 1), (2, 2, 2), (8, 4, 16)]:
        room, expected = gpu(np.zeros_like(x)), np.zeros_like(x)
        axpy(on_gpu[0][a : a + 4096], on_gpu[1][b : b + 4096], out=room[c : c + 4096])
        expected[c : c + 4096] = x[a : a + 4096] * 3 - y[b : b + 4096]
        assert_same(room, expected)


LAYOUTS = {
    "row": lambda x, y: (x, y[0, 0]),
    "column": lambda x, y: (x, y[..., :1]),
    "outer product": lambda x, y: (x[0, :, :1], y[0, 0]),
    "one element": lambda x, y: (x, y[0, 0, :1]),
    "0-d": lambda x, y: (x[1, 2, 3, ...], y[3, 2, 1, ...]),
    "short rows": lambda x, y: (x[..., :3], y[0, 0, :3]),
    "rows of half a pack": lambda x, y: (x[..., :6], y[..., :6]),
    "misaligned rows": lambda x, y: (x[..., 1:21], y[..., 4:24]),
    "reversed": lambda x, y: (x[::-1, ::-1, ::-1], y),
    "reversed rows": lambda x, y: (x[::-1], y[:, ::-1]),
    "stepped": lambda x, y: (x[::2, ::3, ::4], y[1::2, 1::3, 1::4]),
    "both transposed": lambda x, y: (x.transpose(2, 0, 1), y.transpose(2, 0, 1)),
    "one transposed": lambda x, y: (x[:, :6, :6].transpose(2, 0, 1), y[:, :6, :6]),
    "empty": lambda x, y: (x[:, :0], y[0, 0]),
}


@pytest.mark.parametrize("view", LAYOUTS.values(), ids=LAYOUTS)
def test_layout(view):
    x, y = numbers((6, 21, 24)), numbers((6, 21, 24), seed=1)
    a, b = view(x, y)
    assert_same(axpy(*view(gpu(x), gpu(y))), np.asarray(a * 3 - b))


def test_elements_at_odd_addresses_and_strides(cupy):
    x = numbers(600)
    for start, stride in [(1, 4), (0, 5), (2, 6)]:
        raw = np.zeros(start + stride * x.size, "uint8")
        np.ndarray(x.shape, x.dtype, raw, start, (stride,))[:] = x
        view = cupy.ndarray(x.shape, x.dtype, gpu(raw).data + start, (stride,))
        assert_same(axpy(view, gpu(x)), x * 3 - x)
        axpy(gpu(x), gpu(x + 1), out=view)
        assert_same(axpy(gpu(x), view), x + 1)


def test_offsets_past_32_bits(cupy):
    step = 2**28 + 1
    x = numbers((9, 5), "int8")
    far = cupy.ndarray(x.shape, x.dtype, cupy.cuda.alloc(8 * step + 9), (step, 2))
    axpy(gpu(x), gpu(x), out=far)
    assert_same(axpy(far[::-1], gpu(x)), (x * 2)[::-1] * 3 - x)


@pytest.mark.slow
def test_more_than_two_billion_elements(cupy):
    x = cupy.ones(2**31 + 3, "int8")
    assert bool((axpy(x, 1) == 2).all())


@pytest.mark.parametrize("scalar", [2, -0.0, np.float16(1.5), np.float64(0.1), np.True_])
def test_a_scalar_goes_by_value(scalar):
    x = numbers(70, "float16")
    assert_same(fused("x * y", "x", "y")(gpu(x), scalar), x * scalar)


def test_params_keep_their_places_through_lowering():
    # `clip` is defined with `where`, which meets its operands in another order.
    op = op_of(["clip(x, a, b) + where(c > 0, imag(x * d), c)"], "x", "abcd")
    x = numbers(70)
    for a, b, c in [(-3, 9.5, 1), (2, 4.0, -7)]:
        assert_same(op(gpu(x), a, b, c, 5, None), np.clip(x, a, b) + min(c, 0))


def test_out_may_be_or_overlap_an_input():
    x = numbers((40, 40))
    for view in (lambda a: a, lambda a: a.T, lambda a: a[::-1]):
        a = gpu(x)
        assert axpy(a, view(a), out=a) is a
        assert_same(a, x * 3 - view(x))


def test_a_complex_formula_runs_as_array_code():
    x = numbers(9) * np.complex64(1 + 2j)
    assert_same(axpy(gpu(x), 1j), x * 3 - 1j)
