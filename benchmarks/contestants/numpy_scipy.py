"""NumPy, with SciPy's special functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage, spatial, special

from benchmarks.arrays import leaves
from benchmarks.cases import Case
from benchmarks.contestants import Call
from benchmarks.formulas import Formulas

to_numpy = np.asarray


class NumPy(Formulas):
    xp = np
    erf = staticmethod(special.erf)
    sigmoid = staticmethod(special.expit)
    var = staticmethod(np.var)
    concat = staticmethod(np.concatenate)
    stack = staticmethod(np.stack)
    arange = staticmethod(np.arange)
    strings_lower = staticmethod(np.strings.lower)
    strings_upper = staticmethod(np.strings.upper)

    def permute_dims(self, x: np.ndarray, axes: tuple[int, ...], copy: bool) -> np.ndarray:
        return x.transpose(axes).copy()

    def pairwise_distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return spatial.distance.cdist(a, b).astype(a.dtype)

    def correlate1d(self, x: np.ndarray, weights: np.ndarray, mode: str = "zero") -> np.ndarray:
        return ndimage.correlate1d(x, weights, mode={"zero": "constant", "clamp": "nearest"}[mode])

    def heat_step(self, u: np.ndarray) -> np.ndarray:
        return u + 0.2 * ndimage.laplace(u, mode="nearest", axes=(-2, -1))

    def relu(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)

    def softmax(self, x: np.ndarray, axis: int = -1) -> np.ndarray:
        return special.softmax(x, axis)

    def split(self, x: np.ndarray, sections: int | list[int], axis: int) -> list[np.ndarray]:
        cuts = sections if isinstance(sections, int) else np.cumsum(sections[:-1])
        return [piece.copy() for piece in np.split(x, cuts, axis)]

    def unstack(self, x: np.ndarray, axis: int) -> list[np.ndarray]:
        return [piece.copy() for piece in np.unstack(x, axis=axis)]


def prepare(case: Case, data: list[np.ndarray]) -> list[Call]:
    functions = NumPy().spellings(f"{case.op}_into" if case.into else case.op)
    if data and data[0].dtype.name in ("float16", "bfloat16"):
        functions = [partial(_in_float32, function) for function in functions]
    out = {"out": np.ones_like(data[0])} if case.into else {}
    return [partial(each, *case.arguments(data), **case.attrs, **out) for each in functions]


def _in_float32(function: Callable[..., Any], *inputs: np.ndarray, **attrs: Any) -> Any:
    """NumPy would convert at every step, which is slower and less accurate than once."""
    outputs = function(*(each.astype("float32") for each in inputs), **attrs)
    return [each.astype(inputs[0].dtype) for each in leaves(outputs)]
