"""Complex functions at the ends of the range, on each path, against mpmath and the standard."""

import itertools
from functools import cache, partial
from math import inf, log, nan, pi

import mpmath
import numpy as np
import pytest

import opsmith
from opsmith_runtime import DeviceError, backends
from opsmith_runtime.blocks import SMALL_SIZE, fused

ORACLES = {
    "abs": abs,
    "divide": lambda x, y: x / y,
    "expm1": lambda z: mpmath.exp(z) - 1,
    "log1p": lambda z: mpmath.log(1 + z),
    "log2": lambda z: mpmath.log(z, 2),
    "multiply": lambda x, y: x * y,
    "pow": lambda x, y: x**y,
    "reciprocal": lambda z: 1 / z,
    "rsqrt": lambda z: 1 / mpmath.sqrt(z),
    "sigmoid": lambda z: 1 / (1 + mpmath.exp(-z)),
    "square": lambda z: z * z,
}
GROWING = ("exp", "expm1", "sigmoid", "sinh", "cosh", "tanh")
CIRCULAR = ("sin", "cos", "tan")
INVERSE = ("asin", "acos", "atan", "asinh", "acosh", "atanh")
ALGEBRAIC = ("abs", "sign", "square", "reciprocal", "sqrt", "rsqrt")
UNARY = (*ALGEBRAIC, *GROWING, *CIRCULAR, *INVERSE, "log", "log1p", "log2", "log10")
# A part of these is a difference, so its error is measured against the larger part.
NORMWISE = ("multiply", "divide", "square", "expm1", "sigmoid", "rsqrt", "pow")
DTYPES = ["complex64", pytest.param("complex128", marks=pytest.mark.slow)]


def function(name):
    return fused(f"{name}(x)", "x") if name in ("rsqrt", "sigmoid") else getattr(opsmith, name)


def one_by_one(op, *arrays):
    """No element then takes a second route for the sake of another."""
    return np.concatenate([op(*(a[at : at + 1] for a in arrays)) for at in range(len(arrays[0]))])


def compiled(op, *arrays):
    size = len(arrays[0])
    return op(*(np.resize(a, SMALL_SIZE + size) for a in arrays))[:size]


def on_gpu(op, *arrays):
    return op(*(opsmith.to_device(a, "gpu") for a in arrays)).get()


def need_gpu():
    try:
        backends.named("gpu")
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(params=[one_by_one, compiled, pytest.param(on_gpu, marks=pytest.mark.gpu)])
def run(request):
    """Applies an elementwise op to vectors."""
    if request.param is on_gpu:
        need_gpu()
    return request.param


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def call(request):
    if request.param == "cpu":
        return lambda op, *arrays: op(*arrays)
    need_gpu()
    return on_gpu


@cache
def grid(dtype):
    """No part is 0, since mpmath has no signed zero to choose a side of a branch cut by."""
    info = np.finfo(dtype)
    eps, least, most = float(info.eps), float(info.smallest_subnormal), float(info.max)
    sizes = [least, least * 1e5, least**0.5, eps / 9, 1e-3, 0.6, 0.8, 1 - eps, 1, pi / 2, pi]
    sizes += [20, log(most) + 0.3, 2.1 * log(most), 3 / eps, 1.05 * most**0.5, 0.9 * most]
    pairs = itertools.product(sizes, repeat=2)
    signs = itertools.cycle([(1, 1), (-1, 1), (1, -1), (-1, -1), (-1, 1)])
    return np.array(
        [complex(a * s, b * t) for (a, b), (s, t) in zip(pairs, signs, strict=False)], dtype
    )


@cache
def case(name, dtype):
    """Operands, and the exact results rounded to complex128."""
    z, random = grid(dtype), np.random.default_rng(0)
    if name in GROWING or name in CIRCULAR:
        z = z[abs(z.real if name in GROWING else z.imag) < 1e4]
    operands = [z]
    if name == "pow":
        operands.append(
            random.choice(np.array([2, 3, -1, -2, 7, 0.5, -1.5, 1 + 1j], dtype), len(z))
        )
    elif name not in UNARY:
        operands = [np.concatenate([z, random.choice(z, 1000)]) for _ in "xy"]
    oracle = ORACLES.get(name) or getattr(mpmath, name)
    with mpmath.workprec(4 * np.finfo(dtype).maxexp):
        exact = [oracle(*map(mpmath.mpc, each)) for each in np.stack(operands, 1).tolist()]
    return operands, np.array(list(map(complex, exact)))


def ulps(found, exact, dtype, *, normwise=False):
    info = np.finfo(dtype)
    with np.errstate(all="ignore"):
        found, wanted = (
            np.stack([z.real, z.imag]).astype(info.dtype).astype(float) for z in (found, exact)
        )
        size = np.minimum(abs(wanted).max(0) if normwise else abs(wanted), info.max)
        errors = abs(found - wanted) / np.maximum(size * info.eps, info.smallest_subnormal)
    return np.where(found == wanted, 0, errors).max(0)


def assert_identical(found, wanted):
    """Part by part, with the signs of zeros."""
    assert list(map(repr, found.tolist())) == list(map(repr, wanted.tolist()))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*UNARY, "multiply", "divide"])
def test_a_function_is_accurate_over_the_whole_range(run, name, dtype):
    operands, exact = case(name, dtype)
    errors = ulps(run(function(name), *operands), exact, dtype, normwise=name in NORMWISE)
    assert errors.max() <= 8, [each[errors.argmax()] for each in operands]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_power_that_fits_is_as_accurate_as_its_logarithm_allows(run, dtype):
    (x, y), exact = case("pow", dtype)
    fits = np.maximum(abs(exact.real), abs(exact.imag)) < np.finfo(dtype).max
    errors = ulps(run(opsmith.pow, x, y), exact, dtype, normwise=True)
    allowed = 8 * (1 + abs(y) * (1 + abs(np.log(x.astype("complex128")))))
    assert (errors <= allowed)[fits].all()


C = complex
SPECIAL = {
    "sqrt": [
        (C(-4, 0), C(0, 2)),
        (C(-0.0, 0), 0j),
        (C(nan, inf), C(inf, inf)),
        (C(-inf, 1), C(0, inf)),
    ],
    "sign": [(C(-inf, 1), C(-1, 0)), (C(inf, nan), C(nan, nan))],
    "reciprocal": [(C(inf, 1), C(0, -0.0)), (C(-2, 0), C(-0.5, -0.0)), (0j, C(inf, nan))],
    "exp": [
        (C(inf, 0), C(inf, 0)),
        (C(-inf, 2), C(-0.0, 0)),
        (C(nan, 0), C(nan, 0)),
        (C(1e4, 0), C(inf, 0)),
    ],
    "expm1": [
        (C(-0.0, 0), 0j),
        (C(inf, 0), C(inf, 0)),
        (C(-inf, 1), C(-1, 0)),
        (C(nan, 0), C(nan, 0)),
    ],
    "log": [(C(-0.0, 0), C(-inf, pi)), (C(nan, inf), C(inf, nan)), (C(-inf, 1), C(inf, pi))],
    "log2": [(0j, C(-inf, 0)), (C(inf, 1), C(inf, 0))],
    "log10": [(0j, C(-inf, 0)), (C(1, 0), 0j)],
    "log1p": [(C(-1, 0), C(-inf, 0)), (C(-2, 0), C(0, pi)), (C(inf, nan), C(inf, nan))],
    "sinh": [(C(inf, 0), C(inf, 0)), (C(0, inf), C(0, nan)), (C(nan, 0), C(nan, 0))],
    "cosh": [(C(inf, 0), C(inf, 0)), (C(inf, nan), C(inf, nan)), (C(-inf, 2), C(-inf, -inf))],
    "tanh": [
        (C(inf, 2), C(1, 0)),
        (C(0, inf), C(0, nan)),
        (C(nan, 0), C(nan, 0)),
        (C(99, inf), C(nan, nan)),
    ],
    "tan": [(C(2, inf), C(0, 1))],
    "asinh": [(C(1, inf), C(inf, pi / 2)), (C(nan, 0), C(nan, 0)), (C(inf, inf), C(inf, pi / 4))],
    "acos": [(C(0, nan), C(pi / 2, nan)), (C(-inf, 1), C(pi, -inf)), (C(1, 0), C(0, -0.0))],
    "acosh": [(0j, C(0, pi / 2)), (C(-inf, 1), C(inf, pi)), (C(nan, inf), C(inf, nan))],
    "atanh": [(C(1, 0), C(inf, 0)), (C(nan, inf), C(0, pi / 2)), (C(nan, 1e30), C(nan, nan))],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SPECIAL)
def test_a_special_value_and_its_conjugate_are_the_standards(run, name, dtype):
    z, wanted = np.array(SPECIAL[name], dtype).T
    assert_identical(run(function(name), z), wanted)
    if name != "sign":
        assert_identical(run(function(name), z.conj()), wanted.conj())


@pytest.mark.parametrize(
    ("name", "operands", "wanted"),
    [
        ("divide", [3e38 + 3e38j, 3e38 + 3e38j], 1),
        ("divide", [1e-44 + 1e-44j, 1e-44 - 1e-44j], 1j),
        ("divide", [2.0**120 * 1j, C(2.0**80, 2.0**-80)], C(2.0**-120, 2.0**40)),
        ("divide", [2.0**-100 * 1j, C(2.0**-80, 2.0**-140)], C(2.0**-80, 2.0**-20)),
        ("divide", [1 - 1j, 0], C(inf, -inf)),
        ("square", [1e30 + 1e30j], C(0, inf)),
        ("pow", [1e30 + 1e30j, 2], C(0, inf)),
        ("pow", [1 + 2j, 5], 41 - 38j),
        ("pow", [C(nan, nan), 0], 1),
        ("add", [1e-40j, 1e-40j], 2 * np.complex64(1e-40j)),
        ("log1p", [1e-8 + 1e-8j], 1e-8 + 1e-8j),
        ("expm1", [1e-20 + 1e-20j], 1e-20 + 1e-20j),
    ],
)
def test_a_simple_value_is_exact(run, name, operands, wanted):
    found = run(function(name), *np.complex64(operands)[:, None])
    assert found.tolist() == np.complex64([wanted]).tolist()


def test_a_scalar_takes_the_second_route_too():
    z = np.complex64(3e38 + 3e38j)
    assert opsmith.divide(z, z) == opsmith.divide(np.array(z), complex(z)) == 1


def test_a_polynomial_whose_terms_overflow_is_right(run):
    z = np.complex64([1.9e19 + 0.8e19j, 2 - 1j])
    found = run(partial(opsmith.polyval, coeffs=[1.0, 0.0, 3.0]), z)
    np.testing.assert_allclose(found.astype(complex), z.astype(complex) ** 2 + 3, 1e-6)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((40, 3), 1), pytest.param((3, 70), 1, marks=pytest.mark.slow), ((3, 70), 0)],
)
def test_a_second_route_runs_inside_a_reduction(call, shape, axis):
    z = np.full(shape, 3e38 + 3e38j, "complex64")
    z[::2] = 1 + 1j
    found = call(fused("mean(x / y)", "x", "y", reduce=(axis,)), z, z.conj())
    np.testing.assert_allclose(found, 1j, 1e-6)


def test_a_second_route_runs_beside_a_computed_subscript(call, generate):
    ops = generate("""
        - name: ratios
          inputs: [x]
          dtypes: [complex64]
          signature: (n)->(n)
          boundary: zero
          formula: out[i] = x[i + 1] / x[i]
    """)
    z = np.complex64([3e38 + 3e38j, 3e38 - 3e38j, 0, 2, 4j])
    assert_identical(call(ops.ratios, z)[[0, 3, 4]] + 0, np.complex64([C(0, -1), 2j, 0]))


def test_a_loop_has_the_same_functions(call):
    divided = fused("out = log1p(x)\nfor t in range(20):\n    out = out / y", "x", "y")
    x, y = np.complex64([[1e-40 + 1e-40j, C(-2, -0.0)], [0.5, 1]])
    np.testing.assert_allclose(call(divided, x, y), [x[0] * 2**20, -pi * 1j], 1e-6)


@pytest.mark.parametrize(
    ("factors", "wanted"),
    [
        (np.arange(4097.0)[::-1] * 1j, 0),
        (np.tile([2j, -0.5j], 2049), 1),
        (np.repeat([2j, -0.5j], 2049), 1),
        (np.repeat([0.5j, -2j], 1200), 1),
        (np.array([2.0**700 * (1 + 1j)] * 2 + [2.0**-700] * 2), 2j),
        (np.complex64([2.0**-140 * 1j, 2.0**100, 2.0**40]), 1j),
        (np.array([3 - 1j]), 3 - 1j),
    ],
)
def test_a_product_that_fits_is_found_in_any_order(call, factors, wanted):
    assert call(opsmith.prod, factors) == wanted
    columns = np.stack([factors, np.ones_like(factors)], 1)
    assert call(partial(opsmith.prod, axis=0), columns).tolist() == [wanted, 1]


def test_a_sum_keeps_subnormals(call):
    z = np.full(4, 2.0**-140 * (1 + 2j), "complex64")
    assert (call(opsmith.sum, z), call(opsmith.mean, z)) == (4 * z[0], z[0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [4, 2 * SMALL_SIZE])
def test_a_sum_or_a_mean_that_fits_is_found(call, dtype, size):
    large = 2.0 ** (np.finfo(dtype).maxexp - 1)
    z = np.full(size, complex(large, 1), dtype)
    assert call(opsmith.mean, z) == z[0]
    z.real[size // 2 :] = -large
    assert call(opsmith.sum, z) == size * 1j
    z[0] = complex(0, inf)
    z.real = 1
    assert call(opsmith.sum, z) == complex(size, inf)


def test_a_complex128_is_broadcast_though_it_fills_a_whole_load(device):
    x, y = (opsmith.to_device(np.array(each), device) for each in ([1 + 2j, 3 - 1j], 0.5j))
    assert opsmith.to_device(opsmith.add(x, y), "cpu").tolist() == [1 + 2.5j, 3 - 0.5j]
