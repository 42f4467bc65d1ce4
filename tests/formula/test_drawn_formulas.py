"""Kernels, plain forms and gradients of random indexed formulas, against a plain interpreter."""

import os

import numpy as np
import pytest
from tests.formula.drawn import FLOATS, INPUTS, SIGNATURE, Drawer, OutOfRange, interpreted

from opsmith import ShapeError, to_device
from opsmith_runtime import dtypes
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.schema import BOUNDARIES, Attr, Formula, Input, Kernel, Schema

TOLERANCE = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-11}
LAYOUTS = [
    lambda a, place: place(a),
    lambda a, place: place(a),
    lambda a, place: place(a.T.copy()).T,
    lambda a, place: place(a[..., ::-1].copy())[..., ::-1],
    lambda a, place: place(np.repeat(a, 2, -1))[..., ::2],
]


def made(sizes, formula, boundary, compile):
    inputs = tuple(
        Input(n, dtypes=None if n in FLOATS else dtypes.GROUPS["integer"]) for n in INPUTS
    )
    kernels = tuple(
        Kernel(backend, "any", dtypes.FLOATING, "", True, Formula(formula))
        for backend in ("cpu", "gpu")
    )
    return Op(
        Schema(
            "drawn", inputs, (Attr("step", ("int",)),), kernels=kernels, has_gradient=True
        )._replace(signature=SIGNATURE.format(sizes), boundary=boundary, compile=compile)
    )


def check(seed, device):
    sizes, formula, python = Drawer(seed).program()
    random, boundary = np.random.default_rng(seed), BOUNDARIES[seed % 4]
    dtype = random.choice(["float16", "float32", "float32", "float64"])
    choices = {"r": [1, 2, 5], "n": [1, 4, 21, 75], "m": [1, 3, 4], "q": [2, 11, 40]}
    known = {name: int(random.choice(values)) for name, values in choices.items()}
    batch = [(), (), (2,)][random.integers(3)]
    arrays = {}
    for name, core in INPUTS.items():
        shape = (*batch[: random.integers(2) or name == "x"], *map(known.get, core))
        if name in FLOATS:
            arrays[name] = random.uniform(-1, 1, shape).astype(dtype)
        else:
            arrays[name] = random.integers(-2, 5, shape).astype(random.choice(["int8", "int64"]))
    step = int(random.choice([-1, 0, 1, 2]))
    given = [
        LAYOUTS[random.integers(len(LAYOUTS)) * bool(a.ndim)](a, lambda a: to_device(a, device))
        for a in arrays.values()
    ]
    shape = tuple(known.get(size) or int(size) for size in sizes.split(","))
    print(formula, boundary, dtype, known, step, {n: a.shape for n, a in arrays.items()})
    kernel, plain = (made(sizes, formula, boundary, each) for each in ("always", "large"))
    seeds = random.uniform(-1, 1, batch + shape).astype(dtype)
    expected, slopes = (
        np.zeros(seeds.shape),
        {name: np.zeros(arrays[name].shape) for name in FLOATS},
    )
    try:
        for item in np.ndindex(batch):
            own = {name: item * (a.ndim > len(INPUTS[name])) for name, a in arrays.items()}
            rows = {name: a[own[name]] for name, a in arrays.items()}
            duals = interpreted(python, boundary, rows, {"step": step}, known, shape)
            for at, dual in np.ndenumerate(duals):
                expected[item + at] = dual.value
                for (name, place), slope in dual.slopes.items():
                    slopes[name][own[name] + place] += slope * float(seeds[item + at])
    except OutOfRange:
        # The interpreter runs a loop whose result a branch that is taken may never use.
        if "for t" not in formula:
            with pytest.raises(ShapeError, match="out of range"):
                kernel.call(*given, step, None)
        return

    def assert_near(found, true):
        limit = TOLERANCE[dtype] * (1 + np.abs(true).max())
        np.testing.assert_allclose(to_device(found, "cpu"), true, rtol=0, atol=limit)

    assert_near(plain.call(*given, step, None), expected)
    out, pullback = kernel.vjp(*given, step)
    assert_near(out, expected)
    gradients = dict(zip(INPUTS, pullback(to_device(seeds, device)), strict=True))
    for name in FLOATS:
        assert_near(gradients[name], slopes[name])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 60))))
def test_on_the_cpu(seed):
    check(seed, "cpu")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60, 1000))
def test_many_more_on_the_cpu(seed):
    check(seed, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(1, int(os.environ.get("SEEDS", 9))))
def test_on_the_gpu(seed):
    pytest.importorskip("cupy")
    try:
        to_device(0, "gpu")
    except RuntimeError as error:
        pytest.skip(str(error))
    check(seed, "gpu")
