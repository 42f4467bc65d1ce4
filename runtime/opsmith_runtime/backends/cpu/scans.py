"""Running sums and products of a contiguous array, on all threads. Floats run in float64."""

import math
import operator
from functools import cache, partial
from typing import Any, NamedTuple

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Module, Record
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.llvm.values import at_most
from opsmith_runtime.backends.cpu.rows.strips import Run, strips
from opsmith_runtime.backends.cpu.support import library

_LANES = 8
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
    wide = "float64" if dtypes.KIND[dtype] == "f" else dtype
    # -0.0 is the sum of nothing that keeps the sign of a first -0.0.
    step, start = (operator.add, -0.0) if name == "sum" else (operator.mul, 1)
    totals = Run(f.stack(WORD * _TILE), wide, f.const(0), 1)
    length, inner, first = job.length, job.inner, chunk * job.per_chunk
    with f.loop(first, at_most(first + job.per_chunk, job.units)) as unit:
        block, left = unit / job.tiles, unit % job.tiles * _TILE
        source = f.word(context, 1) + (block * length * inner + left) * size
        target = f.word(context, 2) + block * job.target_block + left * size
        with f.when(inner == 1):
            total = f.variable(f.const(start, wide))
            with f.loop(0, length * size, size) as offset:
                total.set(step(total.get(), f.load(source + offset, dtype).to(wide)))
                f.store(target + offset, total.get().to(dtype))
        with f.when(inner != 1):
            width = at_most(inner - left, _TILE)
            for strip in strips(f, (width + _LANES - 1) & -_LANES, _LANES, ragged=False):
                totals.write(strip, f.const(start, wide, _LANES))
            with f.loop(0, length * inner * size, inner * size) as offset:
                for strip in strips(f, width, _LANES, ragged=True):
                    whole = strip._replace(rest=None)
                    value = Run(source + offset, dtype, f.const(0), 1).read(strip)
                    value = step(totals.read(whole), value.to(wide))
                    totals.write(whole, value)
                    Run(target + offset, dtype, f.const(0), 1).write(strip, value.to(dtype))
