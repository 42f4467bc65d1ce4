"""Picks slices of a contiguous array by their indices, on all threads."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime.backends.cpu.llvm.functions import WORD, Module, Record
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.llvm.values import at_most, where
from opsmith_runtime.backends.cpu.support import library
from opsmith_runtime.backends.cpu.support.tile_copy import copy_bytes

_CHUNK_BYTES = 1 << 15
_WIDTHS = (1, 2, 4, 8, 16)


class _Job(NamedTuple):
    """The source is blocks of `size` slices of `width` bytes. Each block gives `picks` slices.

    The indices of one block lie `stride` bytes after those of the block before.
    """

    size: int
    picks: int
    width: int
    stride: int
    slices: int
    per_chunk: int


def gather(x: Any, indices: Any, axis: int, result: Any, *, shared: bool) -> bool:
    """Whether all indices were in range. `indices` is int64, and all three are C-contiguous.

    Unless they are `shared`, there are other indices for each position before the axis.
    """
    width = math.prod(x.shape[axis + 1 :]) * x.itemsize
    count, slices = indices.size if shared else indices.shape[axis], result.nbytes // width
    per_chunk = max(1, _CHUNK_BYTES // width)
    job = _Job(x.shape[axis], count, width, 0 if shared else WORD * count, slices, per_chunk)
    failed = np.zeros(1, np.int64)
    launch = library.launcher(_task(), math.ceil(slices / per_chunk), list(job))
    launch(library.NO_PARAMS, x, indices, result, failed)
    return not failed[0]


@cache
def _task() -> int:
    return link("gather", _emit, ["task"])["task"]


def _emit(module: Module) -> None:
    f = module.function("task", 2)
    context, chunk = f.args
    job = Record(f.load(context), _Job._fields)
    source, indices, target, failed = (f.word(context, at) for at in range(1, 5))
    size, count, width = job.size, job.picks, job.width
    first = chunk * job.per_chunk
    last = at_most(first + job.per_chunk, job.slices)
    with f.loop(first / count, (last + count - 1) / count) as block:
        origin, own = source + block * size * width, indices + block * job.stride
        start, stop = first - block * count, at_most(last - block * count, count)
        into = target + block * count * width
        is_other = f.const(1, "bool")
        for known in (*_WIDTHS, None):
            is_other &= width != (known or 0)
            with (
                f.when(width == known if known else is_other),
                f.loop(where(start < 0, 0, start), stop) as position,
            ):
                index = f.word(own, position)
                index = where(index < 0, index + size, index)
                with f.when(index.to("uint64") >= size.to("uint64"), rarely=True):
                    f.store(failed, 1)
                    f.returns()
                if known:
                    f.store(into + position * known, f.load(origin + index * known, "uint8", known))
                else:
                    copy_bytes(f, into + position * width, origin + index * width, width)
