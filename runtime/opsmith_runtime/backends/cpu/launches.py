"""Turns a job into a Python callable: compile its kernel, divide its work, bind the two."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu import elementwise as loops
from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import WORD
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.rows import planning
from opsmith_runtime.backends.cpu.support import cpython, library, recycler, tiles
from opsmith_runtime.backends.cpu.support.entries import Expected, Launch, Shortcut
from opsmith_runtime.backends.protocol import Elementwise, Function, Rowwise
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.strides import coalesce


class _Kernel(NamedTuple):
    program: Program
    loop: int
    itemsizes: list[int]
    chunk_size: int


@lru_cache(maxsize=4096)
def _kernel(program: Program) -> _Kernel:
    lowered = lower(program, "vector")
    loop = link(lowered.text(), partial(loops.emit, lowered), ["loop"])["loop"]
    itemsizes = list(map(dtypes.itemsize, loops.operand_dtypes(program)))
    written = sum(itemsizes[len(program.inputs) :])
    element_ns = lowering.element_ns(lowered.nodes()) + lowering.BYTE_NS * written
    chunk_size = max(1, round(lowering.CHUNK_NS / element_ns / 1024)) * 1024
    return _Kernel(lowered, loop, itemsizes, chunk_size)


def _packed(job: Elementwise | Rowwise, lowered: Program) -> tuple[int, Any]:
    """The address of the params, a word each, and the object that holds them."""
    if not job.params:
        return 0, None
    values = dict(zip(job.program.params(), job.params, strict=True))
    words = b"".join(values[node].tobytes().ljust(WORD, b"\0") for node in lowered.params())
    block = np.frombuffer(words, np.int64)
    return block.ctypes.data, block


def rowwise(job: Rowwise) -> Function:
    lowered = lower(job.program, "vector")
    params, owner = _packed(job, lowered)
    task, chunks, words = planning.plan(job, lowered, params)
    return cpython.builtin(library.address("launch"), [*Launch(task, chunks), *words], owner)  # type: ignore[no-any-return]


def elementwise(job: Elementwise) -> Function:
    kernel = _kernel(job.program)
    params, owner = _packed(job, kernel.program)
    chunks, words = tiles.plan(
        coalesce(job.shape, job.strides),
        kernel.itemsizes,
        len(job.program.inputs),
        (kernel.loop, params),
        kernel.chunk_size,
    )
    head = Launch(library.address("tile_task"), chunks)
    return cpython.builtin(library.address("launch"), [*head, *words], owner)  # type: ignore[no-any-return]


def shortcut(
    job: Elementwise, arguments: Sequence[Any], miss: Function, most_bytes: int
) -> Function:
    if len(job.program.outputs) != 1:
        return miss
    kernel = _kernel(job.program)
    params, owner = _packed(job, kernel.program)
    dtype = dtypes.named(job.program.outputs[0].dtype)
    most = (most_bytes - 1) // dtype.itemsize
    words = [
        *Shortcut(kernel.loop, params, kernel.chunk_size, most, id(dtype), dtype.itemsize, id(miss))
    ]
    kept = [owner, dtype, miss]
    for argument in arguments:
        is_array = isinstance(argument, np.ndarray)
        kept.append(dtypes.named(dtypes.name_of(argument.dtype)) if is_array else argument)
        words += Expected(id(kept[-1]), argument.itemsize if is_array else 0)
    return cpython.builtin(library.address("shortcut"), words, *kept)  # type: ignore[no-any-return]


def recycling(run: Function) -> Function:
    return _recycler()(run)


@cache
def _recycler() -> Callable[[Function], Function]:
    return recycler.decorator(library.address("recycled_malloc"), library.address("recycled_free"))
