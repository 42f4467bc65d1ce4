"""Turns a job into a Python callable: compile its kernel, divide its work, bind the two."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu import elementwise as loops
from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.rows import planning
from opsmith_runtime.backends.cpu.support import cpython, library, recycler, tiles
from opsmith_runtime.backends.cpu.support.entries import Expected, Shortcut
from opsmith_runtime.backends.protocol import Elementwise, Function, Rowwise
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.strides import coalesce


class _Kernel(NamedTuple):
    loop: int
    itemsizes: list[int]
    chunk_size: int


@lru_cache(maxsize=4096)
def _kernel(program: Program) -> _Kernel:
    lowered = lower(program, "vector")
    loop = link(lowered.text(), partial(loops.emit, lowered), ["loop"])["loop"]
    itemsizes = list(map(dtypes.itemsize, program.operand_dtypes()))
    written = sum(itemsizes[len(program.inputs) :])
    element_ns = lowering.element_ns(lowered.nodes()) + lowering.BYTE_NS * written
    chunk_size = max(1, round(lowering.CHUNK_NS / element_ns / 1024)) * 1024
    return _Kernel(loop, itemsizes, chunk_size)


def rowwise(job: Rowwise) -> Function:
    return library.launcher(*planning.plan(job, lower(job.program, "vector")))


def elementwise(job: Elementwise) -> Function:
    kernel, inputs = _kernel(job.program), len(job.program.inputs)
    dimensions = coalesce(job.shape, job.strides)
    chunks, words = tiles.plan(dimensions, kernel.itemsizes, inputs, kernel.loop, kernel.chunk_size)
    return library.launcher(library.address("tile_task"), chunks, words)


def shortcut(
    job: Elementwise,
    params: Any,
    arguments: Sequence[Any],
    miss: Function,
    least: int,
    most_bytes: int,
) -> Function:
    kernel = _kernel(job.program)
    dtype = dtypes.named(job.program.outputs[0].dtype)
    most = (most_bytes - 1) // dtype.itemsize
    words = [
        *Shortcut(
            kernel.loop,
            params.ctypes.data,
            kernel.chunk_size,
            least,
            most,
            id(dtype),
            dtype.itemsize,
            id(miss),
        )
    ]
    kept = [params, dtype, miss]
    for argument in arguments:
        is_array = isinstance(argument, np.ndarray)
        kept.append(dtypes.named(dtypes.name_of(argument.dtype)) if is_array else argument)
        words += Expected(id(kept[-1]), argument.itemsize if is_array else 0)
    return cpython.builtin(library.address("shortcut"), words, *kept)  # type: ignore[no-any-return]


def recycling(run: Function) -> Function:
    return _recycler()(run)


@cache
def _recycler() -> Callable[[Function], Function]:
    return recycler.decorator(
        {name: library.address(f"recycled_{name}") for name in recycler.FUNCTIONS}
    )
