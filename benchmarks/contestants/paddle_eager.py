"""Paddle in dynamic mode."""

from functools import partial

import numpy as np
import paddle
from paddle.nn import functional

from benchmarks import machine
from benchmarks.cases import Case
from benchmarks.contestants import Call
from benchmarks.formulas import Formulas

paddle.set_device("cpu")
paddle.set_grad_enabled(False)
paddle.set_flags({"FLAGS_use_stride_kernel": False})  # Pieces are to be copies, not views.
paddle.base.core.set_num_threads(machine.CORES)


class Paddle(Formulas):
    xp = paddle
    erf = staticmethod(paddle.erf)
    sigmoid = staticmethod(functional.sigmoid)
    softplus = staticmethod(functional.softplus)
    relu = staticmethod(functional.relu)
    silu = staticmethod(functional.silu)
    gelu = staticmethod(functional.gelu)
    swiglu = staticmethod(functional.swiglu)
    less_than = staticmethod(paddle.less_than)
    less_equal = staticmethod(paddle.less_equal)
    greater_than = staticmethod(paddle.greater_than)
    greater_equal = staticmethod(paddle.greater_equal)
    equal = staticmethod(paddle.equal)
    not_equal = staticmethod(paddle.not_equal)
    equal_all = staticmethod(paddle.equal_all)
    split = staticmethod(paddle.split)
    unstack = staticmethod(paddle.unstack)
    concat = staticmethod(paddle.concat)
    stack = staticmethod(paddle.stack)
    arange = staticmethod(paddle.arange)


def prepare(case: Case, data: list[np.ndarray]) -> list[Call]:
    arguments = case.arguments(paddle.to_tensor(each) for each in data)
    return [partial(each, *arguments, **case.attrs) for each in Paddle().spellings(case.op)]


def to_numpy(result: paddle.Tensor) -> np.ndarray:
    return result.numpy()
