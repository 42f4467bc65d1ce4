"""Turns a job into a Python callable, with all that a launch needs worked out beforehand."""

from functools import cache, lru_cache, partial
from typing import Any

import cupy

from opsmith_runtime.backends.gpu import loops, row_loops, row_source, source
from opsmith_runtime.backends.gpu.compiler import Functions
from opsmith_runtime.backends.protocol import Elementwise, Function, Rowwise
from opsmith_runtime.dtypes import HALVES
from opsmith_runtime.errors import KernelError
from opsmith_runtime.formula.graph import Graph, Program
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.strides import Strides

_CUDA_ERRORS = (cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError)


@lru_cache(maxsize=4096)
def _functions(program: Program, form: loops.Form) -> Functions:
    return Functions(source.elementwise(program, form), source.ENTRY)


@lru_cache(maxsize=4096)
def _row_functions(program: Program, form: row_loops.Form, grain: row_loops.Grain) -> Functions:
    return Functions(row_source.rowwise(program, form, grain), row_source.ENTRY)


def elementwise(job: Elementwise) -> Function:
    lowered, loop = lower(job.program, "c"), loops.plan(job)
    return launcher(_functions(lowered, loop.form), loop.blocks, loops.THREADS, loop.layout)


def rowwise(job: Rowwise) -> Function:
    """Misaligned arrays get a kernel of their own, which then costs the usual one no registers."""
    lowered = lower(job.program, "c")
    loop = row_loops.plan(job, lowered)

    @cache
    def for_grain(grain: row_loops.Grain) -> Function:
        functions = _row_functions(lowered, loop.form, grain)
        return launcher(functions, loop.blocks, loop.form.threads, loop.layout)

    def launch(params: tuple[Any, ...], *operands: Any) -> None:
        grain = loop.grain
        for at, pack_bytes, itemsize in loop.alignments:
            address = operands[at].data.ptr
            if address % pack_bytes and grain != "bytes":
                grain = "bytes" if address % itemsize else "elements"
        for_grain(grain)(params, *operands)

    return launch


def launcher(functions: Functions, blocks: int, threads: int, layout: Any) -> Function:
    """The launch goes to the current device and stream, and does not wait."""
    grid, block = (blocks,), (threads,)
    current_device = cupy.cuda.runtime.getDevice

    def launch(params: tuple[Any, ...], *operands: Any) -> None:
        try:
            functions[current_device()](grid, block, (*operands, *params, layout))
        except _CUDA_ERRORS as error:
            raise KernelError(f"the gpu kernel did not launch: {error}") from error

    return launch


@lru_cache(maxsize=256)
def conversion(
    shape: tuple[int, ...], old: str, old_strides: Strides, new: str, new_strides: Strides
) -> Function:
    """A launch that copies an array of floats to one of another width."""
    graph = Graph()
    node = graph.node("input", old, value=0)
    for dtype in ("float32", new) if old in HALVES else (new,):
        node = node if node.dtype == dtype else graph.node("cast", dtype, node)
    job = Elementwise(Program(graph, (old,), (node,)), shape, [old_strides, new_strides])
    return partial(elementwise(job), ())
