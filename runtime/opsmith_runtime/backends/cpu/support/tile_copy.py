"""Copies a 2-D block between any two layouts.

`copy_tile(target, its row stride, its column stride, source, likewise, rows, columns, itemsize)`
"""

from typing import NamedTuple

from opsmith_runtime.backends.cpu.llvm.functions import Function, Module
from opsmith_runtime.backends.cpu.llvm.values import Operand, Value, at_most, bits_dtype, where

# For each item size, the side of a square that is transposed in registers.
_SIDES = {1: 8, 2: 8, 4: 8, 8: 4, 16: 2}


class _Block(NamedTuple):
    start: Value
    row: Value
    column: Value

    def at(self, row: Operand, column: Operand) -> Value:
        return self.start + self.row * row + self.column * column

    def turned(self, condition: Value) -> "_Block":
        return _Block(self.start, *_swapped(condition, self.row, self.column))


def emit(module: Module) -> None:
    f = module.function("copy_tile", 9)
    target, source, (rows, columns, size) = _Block(*f.args[:3]), _Block(*f.args[3:6]), f.args[6:]
    with f.when(
        (source.row == 0) & (rows > 8) & (target.column == size) & (target.row == columns * size)
    ):
        # One row many times over: what is there already is doubled.
        f.call("copy_tile", "int64", *target, *source, 1, columns, size)
        done, whole = f.variable(target.row), rows * target.row
        with f.forever():
            more = at_most(done.get(), whole - done.get())
            f.leave_if(more == 0)
            copy_bytes(f, target.start + done.get(), target.start, more)
            done.set(done.get() + more)
        f.returns()
    with f.when((target.column == size) & (source.column == size) & (columns * size >= 32)):
        with f.loop(0, rows) as row:
            _copy_run(f, target.at(row, 0), source.at(row, 0), columns * size)
        f.returns()
    # Let the columns be the long side or, if both are, the one along which the target runs.
    is_narrow = (rows < 8) | (columns < 8)
    turn = where(is_narrow, rows > columns, abs(target.column) > abs(target.row))
    target, source = target.turned(turn), source.turned(turn)
    rows, columns = _swapped(turn, rows, columns)
    for width, side in _SIDES.items():
        with f.when(size == width):
            with f.when(~is_narrow & (target.column == size) & (source.row == size)):
                _transpose(f, target, source, rows, columns, width, side)
                f.returns()
            _one_by_one(f, target, source, rows, columns, width)


def copy_bytes(f: Function, target: Value, source: Value, size: Value) -> None:
    with f.when(size >= 32):
        _copy_run(f, target, source, size)
    with f.when(size < 32):
        f.copy(target, source, size)


def _copy_run(f: Function, target: Value, source: Value, size: Value) -> None:
    """At least 32 bytes. On some processors `memcpy` halves its speed at certain alignments."""
    for first, stop, step in ((0, size & -128, 128), (size & -128, size - 32, 32)):
        with f.loop(first, stop, step) as offset:
            f.store(target + offset, f.load(source + offset, "uint64", step // 8))
    f.store(target + size - 32, f.load(source + size - 32, "uint64", 4))


def _swapped(condition: Value, a: Value, b: Value) -> tuple[Value, Value]:
    return where(condition, b, a), where(condition, a, b)


def _one_by_one(
    f: Function, target: _Block, source: _Block, rows: Value, columns: Value, width: int
) -> None:
    with f.loop(0, rows) as row:
        for first, stop, step in ((0, columns & -4, 4), (columns & -4, columns, 1)):
            with f.loop(first, stop, step) as index:
                for column in (index + ahead for ahead in range(step)):
                    f.store(
                        target.at(row, column), f.load(source.at(row, column), bits_dtype(width))
                    )


def _transpose(
    f: Function, target: _Block, source: _Block, rows: Value, columns: Value, width: int, side: int
) -> None:
    height, length, half = rows & -side, columns & -side, side // 2
    low = [lane + offset for lane in range(half) for offset in (0, side)]
    with f.loop(0, length, side) as column, f.loop(0, height, side) as row:
        lines = [f.load(source.at(row, column + at), bits_dtype(width), side) for at in range(side)]
        for _ in range(side.bit_length() - 1):
            lines = [
                a.shuffle([lane + start for lane in low], b)
                for a, b in zip(lines[:half], lines[half:], strict=True)
                for start in (0, half)
            ]
        for at, line in enumerate(lines):
            f.store(target.at(row + at, column), line)
    # What is left of the two edges is too narrow to come back here.
    for top, left, down, along in (
        (height, 0, rows - height, columns),
        (0, length, height, columns - length),
    ):
        edges = [each._replace(start=each.at(top, left)) for each in (target, source)]
        f.call("copy_tile", "int64", *edges[0], *edges[1], down, along, width)
