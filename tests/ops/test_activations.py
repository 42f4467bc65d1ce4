import math
import tracemalloc

import numpy as np
import pytest
from tests.arrays import INTEGERS, assert_same, extremes

import opsmith

erf, erfc = (np.vectorize(function, otypes=[float]) for function in (math.erf, math.erfc))


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def gelu(x):
    return x / 2 * erfc(-x / math.sqrt(2))


def gelu_tanh(x):
    return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


CASES = {
    "sigmoid": (opsmith.sigmoid, sigmoid),
    "softplus": (opsmith.softplus, lambda x: np.logaddexp(0, x)),
    "silu": (opsmith.silu, lambda x: x * sigmoid(x)),
    "erf": (opsmith.erf, erf),
    "gelu": (opsmith.gelu, gelu),
    "gelu-tanh": (lambda x: opsmith.gelu(x, "tanh"), gelu_tanh),
    "swiglu": (lambda x: opsmith.swiglu(x, 0.5), lambda x: x * sigmoid(x) / 2),
    "geglu": (lambda x: opsmith.geglu(x, 0.5), lambda x: gelu(x) / 2),
    "geglu-tanh": (lambda x: opsmith.geglu(x, 0.5, "tanh"), lambda x: gelu_tanh(x) / 2),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 6e-4), ("float32", 2e-5), ("float64", 1e-13)]
)
def test_the_relative_error_is_small_in_the_tails_too(name, dtype, error):
    op, reference = CASES[name]
    info = np.finfo(dtype)
    x = np.array([*np.linspace(-9, 9, 1001), -1e4, 1e4, -info.max, info.max], dtype)
    with np.errstate(over="ignore"):
        expected = reference(x.astype("float64"))
    assert op(x).dtype == dtype
    np.testing.assert_allclose(op(x), expected, error, float(info.smallest_subnormal))


@pytest.mark.parametrize("name", CASES)
def test_nan_stays_and_infinity_reaches_the_limit(name):
    op, reference = CASES[name]
    assert_same(op(np.float32([np.nan, np.inf])), np.float32([np.nan, reference(np.inf)]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64"])
def test_integers_are_computed_as_float64(dtype):
    x = extremes(dtype)
    assert_same(opsmith.sigmoid(x), opsmith.sigmoid(x.astype("float64")))


@pytest.mark.parametrize("dtype", [*INTEGERS, "float32"])
def test_relu_keeps_the_dtype(dtype):
    x = extremes(dtype)
    assert_same(opsmith.relu(x), np.where(x <= 0, 0, x))


def test_a_fused_op_needs_little_memory_beyond_its_output():
    gate, up = np.ones((2048, 2048), "float32").T, np.ones(2048, "float16")
    opsmith.swiglu(gate, up)
    tracemalloc.start()
    try:
        result = opsmith.swiglu(gate, up)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < result.nbytes + (1 << 20)
