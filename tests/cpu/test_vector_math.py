"""The vector math library against independent oracles, with and without FMA."""

import ctypes
import math
import os
from functools import cache
from itertools import product
from typing import NamedTuple
from unittest import mock

import llvmlite.binding as llvm
import ml_dtypes
import mpmath as mp
import numba
import numpy as np
import pytest

from opsmith_runtime.backends.cpu.llvm import jit
from opsmith_runtime.backends.cpu.llvm.target import is_x86, target
from opsmith_runtime.backends.cpu.vector import (
    error_function,
    exponential,
    halves,
    hypotenuse,
    inverse_hyperbolic,
    inverse_trigonometric,
    logarithm,
    power,
    trigonometric,
)

MOST_ULP = 3
LANES = 16
HALF_TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


class Case(NamedTuple):
    emit: object
    in_float64: object
    in_mpmath: object


def in_c(function):
    return numba.vectorize(lambda x: function(x))


CASES = {
    "exp": Case(exponential.exp, np.exp, mp.exp),
    "exp_nonpositive": Case(
        lambda x: exponential.exp_nonpositive(-abs(x)),
        lambda x: np.exp(-abs(x)),
        lambda x: mp.exp(-abs(x)),
    ),
    "expm1": Case(exponential.expm1, np.expm1, mp.expm1),
    "sigmoid": Case(
        exponential.sigmoid, lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))), mp.sigmoid
    ),
    "tanh": Case(exponential.tanh, np.tanh, mp.tanh),
    "sinh": Case(exponential.sinh, np.sinh, mp.sinh),
    "cosh": Case(exponential.cosh, np.cosh, mp.cosh),
    "log": Case(logarithm.log, np.log, mp.log),
    "log2": Case(logarithm.log2, np.log2, lambda x: mp.log(x, 2)),
    "log10": Case(logarithm.log10, np.log10, mp.log10),
    "log1p": Case(logarithm.log1p, np.log1p, mp.log1p),
    "softplus": Case(
        logarithm.softplus, lambda x: np.logaddexp(0, x), lambda x: mp.log1p(mp.exp(x))
    ),
    "sin": Case(trigonometric.sin, np.sin, mp.sin),
    "cos": Case(trigonometric.cos, np.cos, mp.cos),
    "tan": Case(trigonometric.tan, np.tan, mp.tan),
    "asin": Case(inverse_trigonometric.asin, np.arcsin, mp.asin),
    "acos": Case(inverse_trigonometric.acos, np.arccos, mp.acos),
    "atan": Case(inverse_trigonometric.atan, np.arctan, mp.atan),
    "asinh": Case(inverse_hyperbolic.asinh, np.arcsinh, mp.asinh),
    "acosh": Case(inverse_hyperbolic.acosh, np.arccosh, mp.acosh),
    "atanh": Case(inverse_hyperbolic.atanh, np.arctanh, mp.atanh),
    "erf": Case(error_function.erf, in_c(math.erf), mp.erf),
    # mpmath overflows on huge arguments, where the result has long been constant.
    "erfc": Case(error_function.erfc, in_c(math.erfc), lambda x: mp.erfc(max(x, -100))),
}
POW = Case(power.pow, np.power, mp.power)
OF_A_POINT = {
    "atan2": Case(inverse_trigonometric.atan2, np.arctan2, mp.atan2),
    "hypot": Case(hypotenuse.hypot, np.hypot, mp.hypot),
}

each_function = pytest.mark.parametrize("name", CASES)
each_of_a_point = pytest.mark.parametrize("name", OF_A_POINT)
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])
each_half = pytest.mark.parametrize("half", HALF_TYPES)


@pytest.fixture(autouse=True)
def quiet_oracles():
    with np.errstate(all="ignore"), mp.workprec(100):
        yield


@pytest.fixture(params=["host", "x86-64"])
def cpu(request):
    if request.param == "host":
        return target()
    if not is_x86():
        pytest.skip("needs an x86 processor")
    with mock.patch.dict(os.environ, OPSMITH_CPU=request.param):
        return target.__wrapped__()


@cache
def kernel(cpu, emit, dtypes, result, lanes):
    def emit_loop(module):
        f = module.function("loop", 2 + len(dtypes))
        count, out, *inputs = f.args
        with f.loop(0, count, lanes) as index:
            values = [
                f.load(address + index * np.dtype(dtype).itemsize, dtype, lanes)
                for address, dtype in zip(inputs, dtypes, strict=True)
            ]
            f.store(out + index * np.dtype(result).itemsize, emit(*values))

    # The engine outlives this kernel, so it must be made for the process's own target.
    jit._engine()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=cpu.name, features=cpu.features, reloc="pic", codemodel="small"
    )
    with (
        mock.patch.object(jit, "target", lambda: cpu),
        mock.patch.object(jit, "_machine", lambda: machine),
        mock.patch.object(jit, "cached", lambda _, build: build()),
    ):
        address = jit.link(repr((cpu, emit, dtypes, result, lanes)), emit_loop, ["loop"])["loop"]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (2 + len(dtypes)))(address)


def run(cpu, emit, *arrays, result=None, lanes=LANES):
    count = len(arrays[0])
    padded = [np.pad(array, (0, -count % lanes)) for array in arrays]
    out = np.empty(len(padded[0]), result or arrays[0].dtype)
    loop = kernel(cpu, emit, tuple(array.dtype.name for array in arrays), out.dtype.name, lanes)
    loop(len(out), out.ctypes.data, *(array.ctypes.data for array in padded))
    return out[:count]


def same(a, b):
    return ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))


def ulp_errors(case, got, *arrays):
    """Distances from the true value. An infinity, NaN or zero from the oracle must be matched."""
    info = np.finfo(got.dtype)
    truth = case.in_float64(*(array.astype("float64") for array in arrays))
    rounded = truth.astype(got.dtype)
    place = np.ldexp(1.0, np.maximum(np.frexp(truth)[1] - 1, info.minexp) - info.nmant)
    place[truth == 0] = info.smallest_subnormal
    errors = abs(got - truth) / place
    finite = np.isfinite(rounded) & np.isfinite(got)
    if got.dtype == "float64":
        for index in np.flatnonzero(finite & (truth != 0) & np.isfinite(arrays).all(axis=0)):
            exact = case.in_mpmath(*(mp.mpf(array[index]) for array in arrays))
            errors[index] = abs(mp.mpf(got[index]) - exact) / mp.mpf(place[index])
    must_match = ~finite | ((truth == 0) & (got == 0))
    return np.where(must_match, np.where(same(got, rounded), 0, np.inf), errors)


def assert_accurate(cpu, case, *arrays):
    got = run(cpu, case.emit, *arrays)
    errors = ulp_errors(case, got, *arrays)
    worst = errors.argmax()
    assert errors[worst] <= MOST_ULP, f"{[array[worst] for array in arrays]} gave {got[worst]!r}"


def with_neighbours(x):
    x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
    return np.concatenate([x, -x])


def edges(dtype):
    info = np.finfo(dtype)
    limits = [float(info.smallest_subnormal), float(info.tiny), float(info.eps), float(info.max)]
    thresholds = [math.log(limit) + shift for limit in limits for shift in (0, math.log(2))]
    plain = [0, 0.5, 1, 2, 1 / float(info.tiny), 2**17, 2**26, 1e10, np.inf, np.nan]
    return with_neighbours(np.array(limits + thresholds + plain, dtype))


def any_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def samples(dtype, count=None):
    rng = np.random.default_rng(0)
    count = count or (20_000 if dtype == "float32" else 500)
    past_underflow = -1.02 * math.log(np.finfo(dtype).smallest_subnormal)
    groups = [rng.uniform(-reach, reach, count) for reach in (0.6, 2, 6, 28, past_underflow)]
    groups += [
        2 ** rng.uniform(-60, 30, count) * rng.choice([-1, 1], count),
        np.round(2 ** rng.uniform(0, 27, count)) * (np.pi / 2),
        1 + 2 ** rng.uniform(-53, 0, count) * rng.choice([-1, 1], count),
        rng.uniform(0, 1, count) * np.finfo(dtype).tiny,
        any_bits(rng, dtype, count),
        edges(dtype),
    ]
    return rng.permutation(np.concatenate(groups).astype(dtype))


def pow_samples(dtype, count=None):
    """Bases of every size, with exponents that spread the results over the whole range."""
    x = samples(dtype, count)
    rng = np.random.default_rng(1)
    reach = -1.02 * math.log(np.finfo(dtype).smallest_subnormal)
    y = (rng.uniform(-reach, reach, len(x)) / np.log(abs(x))).astype(dtype)
    return x, np.where(x < 0, np.round(y), y)


def point_samples(dtype, count=None):
    """Coordinates of every size: unrelated ones, and ones close enough for both to count."""
    x = samples(dtype, count)
    x = x[x != 0]
    rng = np.random.default_rng(2)
    near = (x * rng.uniform(-3, 3, len(x))).astype(dtype)
    return np.concatenate([x, x]), np.concatenate([near, rng.permutation(x)])


@each_dtype
@each_function
def test_is_within_3_ulp(cpu, name, dtype):
    assert_accurate(cpu, CASES[name], samples(dtype))


@each_dtype
@each_function
def test_special_arguments_give_the_exact_limits(cpu, name, dtype):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], dtype)
    expected = CASES[name].in_float64(x.astype("float64")).astype(dtype)
    settled = expected != np.array(math.log(2), dtype)
    assert same(run(cpu, CASES[name].emit, x), expected)[settled].all()


@each_dtype
@pytest.mark.parametrize("name", ["sigmoid", "tanh", "erf", "sin", "cos"])
def test_a_bounded_function_never_passes_1(cpu, name, dtype):
    peaks = np.add.outer(np.arange(8) * np.pi / 2, np.linspace(-1, 1, 20_001) ** 5 / 100)
    x = np.concatenate([peaks.ravel(), np.linspace(-50, 50, 200_001)]).astype(dtype)
    assert abs(run(cpu, CASES[name].emit, x)).max() <= 1


@each_dtype
@pytest.mark.parametrize(("name", "base"), [("log2", 2), ("log10", 10)])
def test_the_logarithm_of_a_power_of_its_base_is_whole(cpu, name, base, dtype):
    x = np.array([base**exponent for exponent in range(11)], dtype)
    assert run(cpu, CASES[name].emit, x).tolist() == list(range(11))


@each_dtype
@pytest.mark.parametrize("name", [*CASES, "pow"])
def test_a_lane_depends_neither_on_the_others_nor_on_their_count(name, dtype):
    emit = POW.emit if name == "pow" else CASES[name].emit
    arrays = pow_samples(dtype) if name == "pow" else [samples(dtype)]
    assert same(run(target(), emit, *arrays, lanes=1), run(target(), emit, *arrays)).all()


@each_dtype
def test_pow_is_within_3_ulp(cpu, dtype):
    assert_accurate(cpu, POW, *pow_samples(dtype))


@each_dtype
def test_pow_has_the_special_cases_of_c99(cpu, dtype):
    info = np.finfo(dtype)
    whole = 1 / info.eps
    sizes = [0, info.smallest_subnormal, 0.5, 1, 1.5, 2, 3, info.max, np.inf, np.nan]
    sizes += [whole - 1, whole - 0.5, whole + 1, 2 * whole - 1, 2 * whole + 2]
    values = np.array(sizes, dtype)
    x, y = np.array(list(product([*values, *-values], repeat=2))).T
    assert_accurate(cpu, POW, x, y)


@each_dtype
def test_pow_is_exact_when_the_power_is_representable(cpu, dtype):
    pairs = product(range(-99, 100), range(54))
    exact = [(x, y, x**y) for x, y in pairs if abs(x**y) < 2 / np.finfo(dtype).eps]
    roots = [(x * x, 0.5, x) for x in range(1000)]
    x, y, expected = np.array(exact + roots, dtype).T
    np.testing.assert_array_equal(run(cpu, POW.emit, x, y), expected)


@each_dtype
@pytest.mark.parametrize("name", ["asin", "acos", "acosh", "atanh"])
def test_the_ends_of_a_domain_give_the_exact_limits(cpu, name, dtype):
    x = np.array([1, -1], dtype)
    expected = CASES[name].in_float64(x.astype("float64")).astype(dtype)
    assert same(run(cpu, CASES[name].emit, x), expected).all()


@each_dtype
@each_of_a_point
def test_a_function_of_a_point_is_within_3_ulp(cpu, name, dtype):
    assert_accurate(cpu, OF_A_POINT[name], *point_samples(dtype))


@each_dtype
@each_of_a_point
def test_a_function_of_a_point_has_the_special_cases_of_c99(cpu, name, dtype):
    case = OF_A_POINT[name]
    a, b = np.array(list(product(edges(dtype), repeat=2))).T
    special = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    a, b = a[special], b[special]
    expected = case.in_float64(a.astype("float64"), b.astype("float64")).astype(dtype)
    assert same(run(cpu, case.emit, a, b), expected).all()


@each_dtype
@each_of_a_point
def test_a_function_of_a_point_is_within_3_ulp_at_the_extremes(cpu, name, dtype):
    info = np.finfo(dtype)
    sizes = [3 * info.smallest_subnormal, info.tiny, info.tiny / info.eps, 1, info.max / 2]
    values = with_neighbours(np.array([*sizes, *np.sqrt(sizes), np.sqrt(info.max)], dtype))
    assert_accurate(cpu, OF_A_POINT[name], *np.array(list(product(values, repeat=2))).T)


@each_dtype
@each_of_a_point
def test_a_point_depends_neither_on_the_others_nor_on_their_count(name, dtype):
    emit, arrays = OF_A_POINT[name].emit, point_samples(dtype)
    assert same(run(target(), emit, *arrays, lanes=1), run(target(), emit, *arrays)).all()


def widened(bits, half):
    return bits.view(HALF_TYPES[half]).astype("float32")


def narrowed(cpu, x, half, lanes):
    return run(cpu, lambda value: halves.narrow(value, half), x, result="uint16", lanes=lanes)


@each_half
@pytest.mark.parametrize("lanes", [1, LANES])
def test_widen_is_exact_for_every_pattern(cpu, half, lanes):
    bits = np.arange(2**16, dtype="uint16")
    got = run(cpu, lambda value: halves.widen(value, half), bits, result="float32", lanes=lanes)
    assert same(got, widened(bits, half)).all()


@each_half
@each_dtype
@pytest.mark.parametrize("lanes", [1, LANES])
def test_narrow_rounds_once_to_nearest_even(cpu, half, dtype, lanes):
    infinity = np.array(np.inf, HALF_TYPES[half]).view("uint16")
    down = np.arange(infinity, dtype="uint16")
    values = widened(down, half).astype("float64")
    steps = np.diff(values)
    ties = (values + np.append(steps, steps[-1]) / 2).astype(dtype)
    for x, expected in [
        (values.astype(dtype), down),
        (np.nextafter(ties, 0), down),
        (ties, down + down % 2),
        (np.nextafter(ties, np.inf), down + 1),
    ]:
        got = narrowed(cpu, np.concatenate([x, -x]), half, lanes)
        np.testing.assert_array_equal(got, np.concatenate([expected, expected | 0x8000]))


@each_half
@each_dtype
def test_narrow_agrees_with_numpy_on_any_bits(cpu, half, dtype):
    unsigned = f"uint{np.finfo(dtype).bits}"
    least_nan = np.array([np.inf], dtype).view(unsigned) + 1
    nans = np.append(least_nan, ~np.zeros(1, unsigned)).view(dtype)
    x = np.concatenate([any_bits(np.random.default_rng(0), dtype, 100_000), edges(dtype), nans])
    expected = x.astype(HALF_TYPES[half]).astype("float32")
    assert same(widened(narrowed(cpu, x, half, LANES), half), expected).all()


@pytest.mark.slow
@each_function
def test_float32_is_within_3_ulp_on_a_dense_sweep(cpu, name):
    block, stride = 2**22, 61
    for start in range(0, 2**32, block):
        bits = np.arange(start, start + block, stride, dtype="uint32")
        assert_accurate(cpu, CASES[name], bits.view("float32"))
