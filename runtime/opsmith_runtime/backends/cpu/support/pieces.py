"""Copies between one contiguous array and the contiguous pieces that it is cut into.

Both are taken as rows: a piece is a range of columns of the whole. A chunk is a tile of the whole,
so each cache line is visited once, however narrow the pieces are.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from opsmith_runtime.backends.cpu.llvm.functions import Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.values import at_least, at_most, where
from opsmith_runtime.backends.cpu.support.cpython import array_fields

_TILE_BYTES = 1 << 17
_NARROW_TILE_BYTES = 1 << 14


class _Pieces(NamedTuple):
    """Widths are in bytes. Followed by the offset of each piece in a row, and of the row's end."""

    joins: int
    unit: int
    pieces: int
    rows: int
    width: int
    tile_rows: int
    tile_width: int
    tiles_across: int


def plan(rows: int, widths: Sequence[int], *, joins: bool) -> tuple[int, list[int]]:
    """The number of chunks and the words for `pieces_task`, which takes the whole and an
    object array of the pieces.
    """
    width = sum(widths)
    if rows > 1 and width < 64 * len(widths):
        tile_width = min(width, 256)
        tile_rows = _NARROW_TILE_BYTES // tile_width
    else:
        tile_width = min(width, _TILE_BYTES)
        tile_rows = _TILE_BYTES // tile_width
    across = math.ceil(width / tile_width)
    unit = math.gcd(8, *widths)
    head = _Pieces(joins, unit, len(widths), rows, width, tile_rows, tile_width, across)
    return across * math.ceil(rows / tile_rows), [*head, *accumulate(widths, initial=0)]


def emit(module: Module) -> None:
    _task(module.function("pieces_task", 2))


def _task(f: Function) -> None:
    context, chunk = f.args
    job, whole, items = (
        Record(f.load(context), _Pieces._fields),
        f.word(context, 1),
        f.word(context, 2),
    )
    offsets = job.end()
    top, left = chunk / job.tiles_across * job.tile_rows, chunk % job.tiles_across * job.tile_width
    rows, right = at_most(job.rows - top, job.tile_rows), at_most(left + job.tile_width, job.width)

    low, high = f.variable(0), f.variable(job.pieces)
    with f.forever():
        f.leave_if(high.get() - low.get() <= 1)
        middle = (low.get() + high.get()) >> 1
        before = f.word(offsets, middle) <= left
        low.set(where(before, middle, low.get()))
        high.set(where(before, high.get(), middle))

    with f.loop(low.get(), job.pieces) as index:
        begin, end = f.word(offsets, index), f.word(offsets, index + 1)
        f.leave_if(begin >= right)
        start, width = at_least(begin, left), end - begin
        data = array_fields(f.word(items, index)).data
        piece = (data + top * width + (start - begin), width, job.unit)
        part = (whole + top * job.width + start, job.width, job.unit)
        joins = job.joins != 0
        target = [where(joins, a, b) for a, b in zip(part, piece, strict=True)]
        source = [where(joins, b, a) for a, b in zip(part, piece, strict=True)]
        columns = (at_most(end, right) - start) / job.unit
        f.call("copy_tile", "int64", *target, *source, rows, columns, job.unit)
