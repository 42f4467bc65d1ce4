"""Feeds a kernel's contiguous loop from arrays of any layout, a 2-D tile at a time.

An operand whose rows the loop can read as they lie is passed as it is. Any other goes through a
block of scratch memory that stays in the first-level cache.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most, where
from opsmith_runtime.backends.cpu.support.entries import params_word
from opsmith_runtime.schema import MAX_OPERANDS
from opsmith_runtime.strides import Dimension

_SCRATCH_BYTES = 36 << 10
# A row shorter than this does not repay a call of the loop.
_SHORT_ROW = 256
_DIRECT = -1


class _Tiling(NamedTuple):
    """Followed by an `_Operand` for each operand, then a `_Level` for each level."""

    loop: int
    inputs: int
    operands: int
    levels: int
    tiles: int
    tiles_per_chunk: int
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int
    # Whether the loop takes a whole tile at once, and which operands are constant along a run.
    joined: int
    uniform: int


class _Operand(NamedTuple):
    itemsize: int
    row_stride: int
    column_stride: int
    scratch: int


class _Level(NamedTuple):
    """A loop over tiles, innermost first. Followed by each operand's stride."""

    length: int
    rows_step: int
    columns_step: int


def plan(
    loops: list[Dimension],
    itemsizes: Sequence[int],
    inputs: int,
    loop: int,
    chunk_size: int,
) -> tuple[int, list[int]]:
    """The number of chunks, and the words for `tile_task`. `loop` is the kernel's."""
    single = Dimension(1, (0,) * len(itemsizes))
    loops = [single, single, *loops]
    columns = loops[-1]
    row_level, transposed = _row_level(loops, itemsizes)
    rows = loops[row_level]

    joined = columns.size < _SHORT_ROW and rows.size > 1 and not transposed
    staged, uniform = [], 0
    for index, size in enumerate(itemsizes):
        along, across = columns.strides[index], rows.strides[index]
        if index < inputs and along == 0 and not (joined and across):
            uniform |= 1 << index
        elif columns.size > 1 and (along != size or (joined and across != size * columns.size)):
            staged.append(index)

    area = chunk_size
    if staged:
        area = min(area, (_SCRATCH_BYTES - 64 * len(staged)) // sum(itemsizes[i] for i in staged))
    tile_columns = min(columns.size, area // 64 * 64 or area)
    if transposed:
        tile_columns = min(tile_columns, max(128, area // rows.size // 64 * 64))
    tile_rows = min(rows.size, area // tile_columns)
    if tile_rows > 16:
        tile_rows -= tile_rows % 16 * (tile_rows < rows.size)

    levels: list[int] = []
    tiles = 1
    for level in reversed(range(len(loops))):
        size, strides = loops[level]
        rows_step = tile_rows * (level == row_level)
        columns_step = tile_columns * (level == len(loops) - 1)
        step = rows_step or columns_step or 1
        if size > step:
            tiles *= math.ceil(size / step)
            levels += [*_Level(math.ceil(size / step), rows_step, columns_step)]
            levels += [stride * step for stride in strides]

    operands: list[int] = []
    offset = 0
    for index, size in enumerate(itemsizes):
        scratch = offset if index in staged else _DIRECT
        offset += math.ceil(tile_rows * tile_columns * size / 64) * 64 * (index in staged)
        operands += _Operand(size, rows.strides[index], columns.strides[index], scratch)

    # An operand that repeats is staged once for each chunk.
    repeats = any(not rows.strides[index] for index in staged) and tiles >= 64
    per_chunk = max(8 if repeats else 1, chunk_size // (tile_rows * tile_columns))
    level_count = len(levels) // (len(_Level._fields) + len(itemsizes))
    tiling = _Tiling(
        loop,
        *(inputs, len(itemsizes), level_count, tiles, per_chunk),
        *(rows.size, columns.size, tile_rows, tile_columns, joined, uniform),
    )
    return math.ceil(tiles / per_chunk), [*tiling, *operands, *levels]


def _row_level(loops: list[Dimension], itemsizes: Sequence[int]) -> tuple[int, bool]:
    """Which loop makes a tile's rows, and whether some operand runs along it, not the columns."""
    columns, outer = loops[-1], range(len(loops) - 1)
    if columns.size >= 16:
        for index in range(len(itemsizes)):
            moving = [level for level in outer if loops[level].strides[index]]
            fastest = min(moving, key=lambda level: abs(loops[level].strides[index]), default=None)
            along = abs(columns.strides[index])
            if fastest is not None and abs(loops[fastest].strides[index]) < along:
                return fastest, True
    if loops[-2].size * columns.size < _SHORT_ROW:
        return max(reversed(outer), key=lambda level: loops[level].size), False
    return outer[-1], False


def emit(module: Module) -> None:
    _task(module.function("tile_task", 2))


def _task(f: Function) -> None:
    context, chunk = f.args
    tiling = Record(f.load(context), _Tiling._fields)
    count = tiling.operands
    scratch = f.stack(_SCRATCH_BYTES)
    origins, pointers, steps, staged_from = (f.stack(WORD * MAX_OPERANDS) for _ in range(4))
    staged_area = f.variable(0)

    def operand(index: Value) -> Record:
        return Record(tiling.end() + index * (WORD * len(_Operand._fields)), _Operand._fields)

    first = chunk * tiling.tiles_per_chunk
    with f.loop(first, at_most(first + tiling.tiles_per_chunk, tiling.tiles)) as tile:
        f.copy(origins, context + WORD, count * WORD)
        rows, columns = _locate(f, tiling, operand(count).address, tile, origins)

        with f.loop(0, count) as index:
            each, origin = operand(index), f.word(origins, index)
            block, block_row = scratch + each.scratch, columns * each.itemsize
            direct = each.scratch == _DIRECT
            f.set_word(pointers, index, where(direct, origin, block))
            f.set_word(steps, index, where(direct, each.row_stride, block_row))
            with f.when(~direct & (index < tiling.inputs)):
                # A broadcast operand is often still there from the tile before.
                moved = f.word(staged_from, index) != origin
                with f.when(
                    where(staged_area.get() == (rows << 32) + columns, moved, moved.like(1))
                ):
                    layout = (origin, each.row_stride, each.column_stride, rows, columns)
                    into = (block, block_row, each.itemsize)
                    f.call("copy_tile", "int64", *into, *layout, each.itemsize)
                    f.set_word(staged_from, index, origin)
        staged_area.set((rows << 32) + columns)

        joined = tiling.joined != 0
        with f.loop(0, where(joined, 1, rows)):
            run = where(joined, rows * columns, columns)
            f.call(
                tiling.loop, "int64", pointers, tiling.uniform, f.load(params_word(context)), run
            )
            with f.loop(0, count) as index:
                f.set_word(pointers, index, f.word(pointers, index) + f.word(steps, index))

        with f.loop(tiling.inputs, count) as index:
            each = operand(index)
            with f.when(each.scratch != _DIRECT):
                into = (f.word(origins, index), each.row_stride, each.column_stride)
                layout = (
                    scratch + each.scratch,
                    f.word(steps, index),
                    each.itemsize,
                    rows,
                    columns,
                )
                f.call("copy_tile", "int64", *into, *layout, each.itemsize)


def _locate(
    f: Function, tiling: Record, levels: Value, tile: Value, origins: Value
) -> tuple[Value, Value]:
    """Move `origins` to a tile's first element, and give its rows and columns."""
    rest, rows, columns = f.variable(tile), f.variable(tiling.rows), f.variable(tiling.columns)
    with f.loop(0, tiling.levels) as number:
        words = tiling.operands + len(_Level._fields)
        level = Record(levels + number * words * WORD, _Level._fields)
        position = rest.get() % level.length
        rest.set(rest.get() / level.length)
        rows.set(rows.get() - position * level.rows_step)
        columns.set(columns.get() - position * level.columns_step)
        with f.loop(0, tiling.operands) as index:
            moved = f.word(origins, index) + position * f.word(level.end(), index)
            f.set_word(origins, index, moved)
    return at_most(rows.get(), tiling.tile_rows), at_most(columns.get(), tiling.tile_columns)
