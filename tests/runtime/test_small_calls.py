"""`compile: large`: small inputs run as NumPy calls, and give what the kernel would."""

import threading

import numpy as np
import pytest
from tests.arrays import assert_same
from tests.processes import run

import opsmith
from opsmith_runtime.dispatch.shortcuts import HOT_CALLS

SPEC = """
- {name: plus, inputs: [x, y], dtypes: [float32], compile: large, formula: x + y, reference: x + y}
- {name: grow, inputs: x, dtypes: float32, compile: large, formula: exp(x), reference: np.exp(x)}
"""


def test_small_calls_never_load_the_compiler():
    run("""
        import sys, numpy as np, opsmith as xp
        x = np.ones((64, 64), "float32")
        for name in "exp abs sum mean std max any argmax tril sort count_nonzero isnan".split():
            getattr(xp, name)(x)
        for name in "add less pow floor_divide matmul vecdot logaddexp maximum".split():
            getattr(xp, name)(x, x)
        xp.where(x > 0, x, 0), xp.clip(x, 0, 1), xp.astype(x, "int8"), xp.cumulative_sum(x, 0)
        xp.linspace(0, 1, 9), xp.take(x, [1], 0), xp.roll(x, 1), xp.diff(x), xp.full((2,), 1.5)
        assert "llvmlite" not in sys.modules
    """)


def test_nothing_warns():
    with np.errstate(all="raise"):
        assert_same(opsmith.divide([1.0, 0.0], 0.0), np.array([np.inf, np.nan]))
        assert_same(opsmith.floor_divide([1, -(2**63)], [0, -1]), np.array([0, -(2**63)]))


def test_only_an_exact_formula_is_compiled_when_it_gets_hot(generate):
    ops, x = generate(SPEC), np.linspace(-3, 3, 50, dtype="float32")
    first = ops.grow(x)
    for _ in range(HOT_CALLS + 2):
        ops.plus(x, x), ops.grow(x)
    for thread in threading.enumerate():
        if thread.name == "opsmith-compile":
            thread.join()
    calls = [getattr(ops, name).__globals__["_op"].call for name in ("plus", "grow")]
    assert [type(call) is type(len) for call in calls] == [True, False]
    ops.grow(np.ones(100_000, "float32"))
    assert_same(ops.plus(x, x), x + x)
    assert_same(ops.grow(x), first)


@pytest.mark.parametrize("shape", [(3,), (2, 5), ()])
def test_out_may_overlap_an_input(shape):
    x = np.arange(np.prod(shape, dtype=int), dtype="float32").reshape(shape)
    for _ in range(2):
        expected = np.array(x + np.flip(x))
        assert opsmith.add(x, opsmith.flip(x), out=x) is x
        assert_same(x, expected)


def test_complex_arrays_may_come_first_and_get_hot(generate):
    ops = generate(SPEC.replace("[float32]", "[complex64]"))
    z = np.complex64([1 + 2j, -3j])
    for _ in range(HOT_CALLS + 2):
        found = ops.plus(z, z)
    assert_same(found, z + z)
