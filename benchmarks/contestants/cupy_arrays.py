"""CuPy's array code, one kernel an operation."""

from functools import partial
from itertools import accumulate

import cupy
import numpy as np
from cupyx.scipy import special

from benchmarks.cases import Case
from benchmarks.contestants import Call
from benchmarks.formulas import Formulas, Tensor

to_numpy = cupy.asnumpy


class CuPy(Formulas):
    xp = cupy
    erf = staticmethod(special.erf)
    concat = staticmethod(cupy.concatenate)
    stack = staticmethod(cupy.stack)

    def split(self, x: Tensor, sections: int | list[int], axis: int) -> list[Tensor]:
        cuts = sections if isinstance(sections, int) else list(accumulate(sections[:-1]))
        return [piece.copy() for piece in cupy.split(x, cuts, axis)]

    def unstack(self, x: Tensor, axis: int) -> list[Tensor]:
        return [piece.copy() for piece in cupy.moveaxis(x, axis, 0)]


def prepare(case: Case, data: list[np.ndarray]) -> list[Call]:
    arguments = case.arguments(map(cupy.asarray, data))
    return [partial(each, *arguments, **case.attrs) for each in CuPy().spellings(case.op)]
