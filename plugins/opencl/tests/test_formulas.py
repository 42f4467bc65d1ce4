"""Formulas on the device, beyond what their generated tests reach."""

import numpy as np
import pytest
from tests.arrays import assert_same
from tests.formula.test_drawn_formulas import check
from tests.gpu import test_kernels
from tests.gpu.formulas import REAL, conversions, op_of, primitive_calls

import opsmith
from opsmith import ShapeError, to_device


def there(array):
    return to_device(array, "opencl")


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.mark.parametrize("seed", [*range(1, 7), *slow(*range(7, 200))])
def test_drawn_formulas_match_the_interpreter(seed):
    check(seed, "opencl")


@pytest.mark.parametrize("dtype", REAL)
@np.errstate(all="ignore")
def test_primitives_match_numpy_at_extreme_values(dtype):
    calls, values = primitive_calls(dtype), test_kernels.edge_values(dtype)
    operands = [each.copy() for each in np.meshgrid(values, values, values[[0, 1, -1]])]
    results = op_of(list(calls.values()))(*map(there, operands), None)
    for (name, call), result in zip(calls.items(), results, strict=True):
        test_kernels.check_primitive(name, result, operands[: call.count(",") + 1])


@pytest.mark.parametrize("dtype", ["int64", "float16", "float32", "float64"])
def test_conversions_match_the_cpus(dtype):
    values = test_kernels.edge_values(dtype)
    results = op_of(list(conversions().values()), "x")(there(values), None)
    for wanted, result in zip(conversions(), results, strict=True):
        assert_same(to_device(result, "cpu"), opsmith.astype(values, wanted))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_long_sums_are_accurate(axis):
    x = np.random.default_rng(0).random((7, 100_003), "float32")
    np.testing.assert_allclose(opsmith.sum(there(x), axis).get(), x.sum(axis, float), rtol=3e-7)


def test_a_gather_is_checked_and_its_gradient_added_up(generate):
    ops = generate("""
        - name: embed
          inputs: {table: {}, ids: {dtype: integer}}
          signature: (v,d),()->(d)
          dtypes: [floating]
          formula: out[j] = table[ids, j]
    """)
    random = np.random.default_rng(0)
    table, ids = random.random((50, 4)), random.integers(0, 48, (30, 77))
    seeds, expected = random.random((30, 77, 4)), np.zeros((50, 4))
    np.add.at(expected, ids, seeds)
    out, pullback = ops.vjp.embed(there(table), there(ids))
    assert_same(out.get(), table[ids])
    np.testing.assert_allclose(pullback(there(seeds))[0].get(), expected, rtol=1e-14)
    with pytest.raises(ShapeError, match="the index 50 is"):
        ops.embed(there(table), there(np.int64([1, 50])))
