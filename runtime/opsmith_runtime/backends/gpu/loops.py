"""Chooses the form of loop for a job's layout, and writes that layout as the kernel reads it."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from opsmith_runtime import dtypes
from opsmith_runtime.backends.gpu.layouts import reach, strided, struct
from opsmith_runtime.backends.protocol import Elementwise
from opsmith_runtime.strides import Dimension, coalesce

THREADS = 128

# The widest load, and how many elements a thread needs in flight to hide the memory's latency.
PACK_BYTES = 16
_THREAD_ELEMENTS = 8
_MOST_PACKS = 4

# An operand is passed by `value`, or is an array that `repeats` or `moves` in the innermost loop.
Access: TypeAlias = Literal["value", "repeats", "moves"]


class Form(NamedTuple):
    """All of a layout that a kernel is compiled for. `rank` is None for the contiguous loop."""

    accesses: tuple[Access, ...]
    width: int
    rank: int | None
    index_dtype: Literal["uint32", "uint64"]

    @property
    def packs(self) -> int:
        """How many packs, of `width` elements, a thread takes."""
        return max(1, min(_MOST_PACKS, _THREAD_ELEMENTS // self.width))


class Loop(NamedTuple):
    form: Form
    blocks: int
    # The kernel's last argument: a `Contiguous` or a `Strided` of `cuda/layouts.cuh`.
    layout: Any


def plan(job: Elementwise) -> Loop:
    """The job must have at least one element."""
    stored = job.program.operand_dtypes()
    arrays = [at for at, strides in enumerate(job.strides) if strides is not None]
    itemsizes = tuple(dtypes.itemsize(stored[at]) for at in arrays)
    nest = coalesce(job.shape, [job.strides[at] for at in arrays])[::-1]
    nest = nest or [Dimension(1, itemsizes)]
    size = math.prod(job.shape)

    dense = all(s in (0, n) for s, n in zip(nest[0].strides, itemsizes, strict=True))
    width = _width(nest, itemsizes) if dense else 1
    contiguous = dense and len(nest) == 1
    accesses: list[Access] = ["value"] * len(stored)
    for at, stride in zip(arrays, nest[0].strides, strict=True):
        # With strides and without packs, one kernel serves every pattern of broadcasting.
        accesses[at] = "repeats" if stride == 0 and (width > 1 or contiguous) else "moves"
    form = Form(
        tuple(accesses),
        width,
        None if contiguous else len(nest),
        "uint32" if max(size, reach(nest)) < 2**31 else "uint64",
    )
    blocks = -(-size // (THREADS * form.packs * width))
    index = dtypes.named(form.index_dtype)
    return Loop(
        form, blocks, index.type(size) if contiguous else struct(strided(nest, index), index)
    )


def _width(nest: Sequence[Dimension], itemsizes: Sequence[int]) -> int:
    """The most neighbours in the innermost loop that every array can move at once."""
    moving = [(at, n) for at, n in enumerate(itemsizes) if nest[0].strides[at]]
    width = PACK_BYTES // max(n for _, n in moving)
    if len(nest) == 1:
        return width
    rows = [loop.strides[at] // n for loop in nest[1:] for at, n in moving]
    return math.gcd(width, nest[0].size, *rows)
