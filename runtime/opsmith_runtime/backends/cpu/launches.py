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
from opsmith_runtime.backends.cpu.support import cpython, library, recycler, tiles
from opsmith_runtime.backends.cpu.support.entries import Expected, Launch, Shortcut
from opsmith_runtime.backends.protocol import Elementwise, Function
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.programs import lower
from opsmith_runtime.strides import coalesce

# The least work that repays handing it to another thread, and the cost of a byte from the cache.
_CHUNK_NS = 4000
_BYTE_NS = 0.015


class _Kernel(NamedTuple):
    loop: int
    itemsizes: list[int]
    chunk_size: int
    # For each param of the compiled program, its place among those of the job's.
    params: list[int]


@lru_cache(maxsize=4096)
def _kernel(program: Program) -> _Kernel:
    lowered = lower(program, "vector")
    loop = link(lowered.text(), partial(loops.emit, lowered), ["loop"])["loop"]
    itemsizes = list(map(dtypes.itemsize, loops.operand_dtypes(program)))
    element_ns = lowering.cost(lowered.nodes()) + _BYTE_NS * sum(itemsizes)
    chunk_size = max(1, round(_CHUNK_NS / element_ns / 1024)) * 1024
    given = program.params()
    return _Kernel(loop, itemsizes, chunk_size, [given.index(p) for p in lowered.params()])


def _packed(job: Elementwise, kernel: _Kernel) -> tuple[int, Any]:
    """The address of the params, a word each, and the object that holds them."""
    if not kernel.params:
        return 0, None
    words = b"".join(job.params[at].tobytes().ljust(WORD, b"\0") for at in kernel.params)
    block = np.frombuffer(words, np.int64)
    return block.ctypes.data, block


def elementwise(job: Elementwise) -> Function:
    kernel = _kernel(job.program)
    params, owner = _packed(job, kernel)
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
    if len(job.program.outputs) != 1 or 0 in job.shape:
        return miss
    kernel = _kernel(job.program)
    params, owner = _packed(job, kernel)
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
