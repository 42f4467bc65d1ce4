"""Plans the copy between an array and its pieces, as `cuda/pieces.cuh` reads it."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.backends.gpu import layouts
from opsmith_runtime.backends.gpu.loops import THREADS
from opsmith_runtime.strides import Dimension, Strides, dense_strides

# How many loads a thread has in flight.
UNITS = 4

# A launch copies all of its parameters, so a short table gets a kernel with a short parameter.
_CAPACITIES = (32, 448, 4000)


class Job(NamedTuple):
    """A whole with at least one element, and each piece's length along its axis.

    `sources` has the pieces' strides for a join, without the axis if they are slices. It is None
    for a cut, whose pieces are C-contiguous. `alignment` divides every address, and 16.
    """

    shape: tuple[int, ...]
    strides: Strides
    itemsize: int
    axis: int
    lengths: tuple[int, ...]
    sources: tuple[Strides, ...] | None
    alignment: int


class Form(NamedTuple):
    """All that a kernel is compiled for. Without a `capacity`, the table is in device memory."""

    unit_bytes: int
    rank: int
    index_dtype: Literal["uint32", "uint64"]
    capacity: int | None


class Loop(NamedTuple):
    form: Form
    blocks: int
    layout: Any
    # Its first words are left for the addresses of the pieces that are not empty.
    table: np.ndarray[Any, Any]


def plan(job: Job, parameter_bytes: int) -> Loop:
    """`parameter_bytes` is the most that a kernel may be passed."""
    sources = job.sources or [None] * len(job.lengths)
    pieces = [piece for piece in zip(job.lengths, sources, strict=True) if piece[0]]
    # Pieces that are alike are one operand. The whole is operand 0.
    numbers = {piece: number for number, piece in enumerate(dict.fromkeys(pieces), 1)}
    operands = [job.strides, *(_strides(job, *piece) for piece in numbers)]
    lengths = [job.shape[job.axis], *(length for length, _ in numbers)]
    nest, cut, lengths = _byte_loops(job, operands, lengths)

    outer_strides = [stride for loop in nest[1:] for stride in loop.strides]
    unit = math.gcd(job.alignment, *([nest[0].size] if cut else lengths), *outer_strides)
    nest[0] = Dimension(nest[0].size // unit, (unit,) * len(operands))
    if not cut:
        lengths = [length // unit for length in lengths]
    elif nest[0].size == 1:
        nest, cut = nest[1:], cut - 1

    order = [numbers[piece] for piece in pieces]
    even, alike = len(set(lengths[1:])) == 1, len(numbers) == 1
    starts = [] if even else list(accumulate((lengths[at] for at in order[:-1]), initial=0))
    strides = [loop.strides[at] for at in (order[:1] if alike else order) for loop in nest]
    words = [0] * len(order) + starts + strides

    size = math.prod(loop.size for loop in nest)
    narrow = max(size, len(words), layouts.reach(nest)) < 2**31
    index_dtype: Literal["uint32", "uint64"] = "uint32" if narrow else "uint64"
    index = dtypes.named(index_dtype)
    fields = layouts.strided([Dimension(loop.size, loop.strides[:1]) for loop in nest], index)
    fields += layouts.length(lengths[1] if even else 0, index)
    fields += [cut, len(order), len(order) + len(starts), 0 if alike else len(nest)]
    layout = layouts.struct([*fields, job.sources is not None], index)

    # Two words go to the whole's address and to padding.
    room = (parameter_bytes - layout.nbytes) // 8 - 2
    capacity = next((each for each in _CAPACITIES if len(words) <= each <= room), None)
    table = np.zeros(capacity or len(words), np.int64)
    table[: len(words)] = words
    form = Form(unit, len(nest), index_dtype, capacity)
    return Loop(form, -(-size // (THREADS * UNITS)), layout, table)


def _strides(job: Job, length: int, given: Strides | None) -> Strides:
    """A piece's strides along each of the whole's axes."""
    axis = job.axis
    if given is None:
        return dense_strides((*job.shape[:axis], length, *job.shape[axis + 1 :]), job.itemsize)
    return given if len(given) == len(job.shape) else (*given[:axis], 0, *given[axis:])


def _byte_loops(
    job: Job, operands: Sequence[Strides], lengths: list[int]
) -> tuple[list[Dimension], int, list[int]]:
    """The loops, innermost first; which of them is cut; and each operand's length in that one.

    The innermost runs over neighbouring bytes, so item sizes and alignments need no other care.
    """
    axes = list(map(Dimension, job.shape, zip(*operands, strict=True)))
    element = Dimension(job.itemsize, (1,) * len(operands))
    inside = _merged([element, *(loop for loop in axes[: job.axis : -1] if loop.size > 1)])
    outside = _merged([loop for loop in axes[: job.axis][::-1] if loop.size > 1])

    last = inside[-1]
    # A stride along a length of 1 is never used, so it may be the one that lets the loops merge.
    seamless = tuple(stride * last.size for stride in last.strides)
    triples = zip(lengths, axes[job.axis].strides, seamless, strict=True)
    steps = tuple(given if length > 1 else free for length, given, free in triples)
    if steps == seamless:
        lengths, steps = [length * last.size for length in lengths], inside.pop().strides
    return [*inside, Dimension(lengths[0], steps), *outside], len(inside), lengths


def _merged(nest: Sequence[Dimension]) -> list[Dimension]:
    """Unlike `strides.coalesce`, this keeps the order, which is innermost first."""
    merged: list[Dimension] = []
    for loop in nest:
        if merged and loop.strides == tuple(s * merged[-1].size for s in merged[-1].strides):
            merged[-1] = Dimension(merged[-1].size * loop.size, merged[-1].strides)
        else:
            merged.append(loop)
    return merged
