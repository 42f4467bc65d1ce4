"""Running sums and products of a contiguous array, on all threads. Floats run in float64."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu import scan_steps
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most
from opsmith_runtime.backends.cpu.rows.strips import Run, Strip, strips
from opsmith_runtime.backends.cpu.scan_steps import Accumulator
from opsmith_runtime.backends.cpu.support import library

_LANES = 8
_LEAP = 4
_TILE = 512
_CHUNK_ELEMENTS = 1 << 14


class _Job(NamedTuple):
    """Blocks of `length` by `inner` elements. A unit is a tile of a block's columns."""

    length: int
    inner: int
    target_block: int
    tiles: int
    units: int
    per_chunk: int


def scan(name: str, x: Any, axis: int, result: Any) -> None:
    """`result` is like `x`, but for gaps between the positions before the axis."""
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    tiles = math.ceil(inner / _TILE)
    units = math.prod(x.shape[:axis]) * tiles
    per_chunk = max(1, _CHUNK_ELEMENTS // (length * min(inner, _TILE)))
    job = _Job(length, inner, result.strides[axis - 1], tiles, units, per_chunk)
    task = _task(name, dtypes.name_of(x.dtype))
    library.launcher(task, math.ceil(units / per_chunk), list(job))(library.NO_PARAMS, x, result)


@cache
def _task(name: str, dtype: str) -> int:
    return link(f"scan {name} {dtype}", partial(_emit, name, dtype), ["task"])["task"]


def _emit(name: str, dtype: str, module: Module) -> None:
    f = module.function("task", 2)
    context, chunk = f.args
    job, size = Record(f.load(context), _Job._fields), dtypes.itemsize(dtype)
    usual, fallback = scan_steps.accumulators(name, dtype)
    length, inner, first = job.length, job.inner, chunk * job.per_chunk
    with f.loop(first, at_most(first + job.per_chunk, job.units)) as unit:
        block, left = unit / job.tiles, unit % job.tiles * _TILE
        source = f.word(context, 1) + (block * length * inner + left) * size
        target = f.word(context, 2) + block * job.target_block + left * size
        tile = _Tile(source, target, dtype, length, inner, at_most(inner - left, _TILE))
        with f.when(inner == 1):
            _scan_tile(f, tile.scan_row, usual, fallback)
        with f.when(inner != 1):
            _scan_tile(f, tile.scan_columns, usual, fallback)


def _scan_tile(
    f: Function,
    sweep: Callable[[Accumulator], Value],
    usual: Accumulator,
    fallback: Accumulator | None,
) -> None:
    is_not_finite = sweep(usual)
    if fallback is not None:
        with f.when(is_not_finite, rarely=True):
            sweep(fallback)


class _Tile(NamedTuple):
    """`width` of a block's `inner` columns. A scan tells whether any total ends up not finite."""

    source: Value
    target: Value
    dtype: str
    length: Value
    inner: Value
    width: Value

    def scan_row(self, accumulator: Accumulator) -> Value:
        f, size = self.source.f, dtypes.itemsize(self.dtype)
        state = [f.variable(f.const(start, accumulator.dtype)) for start in accumulator.start]

        def read(offset: Value) -> Value:
            return f.load(self.source + offset, self.dtype).to(accumulator.dtype)

        def step_through(start: Value, stop: Value) -> None:
            with f.loop(start, stop, size) as offset:
                f.store(self.target + offset, accumulator.step(state, read(offset)).to(self.dtype))

        leapt = f.const(0)
        if accumulator.leap is not None:
            leapt = (self.length & -_LEAP) * size
            with f.loop(0, leapt, _LEAP * size) as offset:
                values = [read(offset + lane * size) for lane in range(_LEAP)]
                results, fails = accumulator.leap(state, values)
                f.store(self.target + offset, results.to(self.dtype))
                with f.when(fails, rarely=True):
                    step_through(offset, offset + _LEAP * size)
        step_through(leapt, self.length * size)
        return scan_steps.is_not_finite(state[0].get())

    def scan_columns(self, accumulator: Accumulator) -> Value:
        f, wide = self.source.f, accumulator.dtype
        row_bytes, unused = self.inner * dtypes.itemsize(self.dtype), f.const(0)
        # Exactly 4,096 bytes apart, loads from one would wait for stores to another.
        runs = [
            Run(f.stack(WORD * (_TILE + 8 * _LANES)), wide, unused, 1) for _ in accumulator.start
        ]
        padded = (self.width + _LANES - 1) & -_LANES
        for strip in strips(f, padded, _LANES, ragged=False):
            for run, start in zip(runs, accumulator.start, strict=True):
                run.write(strip, f.const(start, wide, _LANES))
        with f.loop(0, self.length * row_bytes, row_bytes) as offset:
            for strip in strips(f, self.width, _LANES, ragged=True):
                state = [_Lanes(run, strip._replace(rest=None)) for run in runs]
                value = Run(self.source + offset, self.dtype, unused, 1).read(strip)
                value = accumulator.step(state, value.to(wide))
                Run(self.target + offset, self.dtype, unused, 1).write(strip, value.to(self.dtype))
        found = f.variable(f.const(0, "bool"))
        for strip in strips(f, padded, _LANES, ragged=False):
            found.set(found.get() | scan_steps.is_not_finite(runs[0].read(strip)).any())
        return found.get()


class _Lanes(NamedTuple):
    """Part of the state of some neighbouring columns."""

    run: Run
    strip: Strip

    def get(self) -> Value:
        return self.run.read(self.strip)

    def set(self, value: Value) -> None:
        self.run.write(self.strip, value)
