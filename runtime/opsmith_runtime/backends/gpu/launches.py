"""Turns a job into a Python callable, with all that a launch needs worked out beforehand."""

from functools import lru_cache
from typing import Any

import cupy

from opsmith_runtime.backends.gpu import loops, source
from opsmith_runtime.backends.gpu.compiler import Functions
from opsmith_runtime.backends.protocol import Elementwise, Function
from opsmith_runtime.errors import KernelError
from opsmith_runtime.formula.graph import Graph, Program
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.strides import Strides, dense_strides

_CUDA_ERRORS = (cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError)


@lru_cache(maxsize=4096)
def _functions(program: Program, form: loops.Form) -> Functions:
    return Functions(source.elementwise(program, form), source.ENTRY)


def elementwise(job: Elementwise) -> Function:
    """The launch goes to the current device and stream, and does not wait."""
    lowered, loop = lower(job.program, "c"), loops.plan(job)
    functions = _functions(lowered, loop.form)
    values = dict(zip(job.program.params(), job.params, strict=True))
    constants = (*(values[param] for param in lowered.params()), loop.layout)
    grid, block = (loop.blocks,), (loops.THREADS,)
    current_device = cupy.cuda.runtime.getDevice

    def launch(*operands: Any) -> None:
        try:
            functions[current_device()](grid, block, operands + constants)
        except _CUDA_ERRORS as error:
            raise KernelError(f"the gpu kernel did not launch: {error}") from error

    return launch


@lru_cache(maxsize=256)
def widening(dtype: str, shape: tuple[int, ...], strides: Strides) -> Function:
    """A launch that copies a narrower float array to a C-contiguous float64 one."""
    graph = Graph()
    node = graph.node("input", dtype, value=0)
    if dtype != "float32":
        node = graph.node("cast", "float32", node)
    program = Program(graph, (dtype,), (graph.node("cast", "float64", node),))
    return elementwise(Elementwise(program, (), shape, [strides, dense_strides(shape, 8)]))
