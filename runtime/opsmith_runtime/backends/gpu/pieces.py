"""Cuts an array into pieces, or joins them, in one launch however many there are."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import cupy
import numpy as np

from opsmith_runtime.backends.gpu import piece_loops
from opsmith_runtime.backends.gpu.compiler import Functions
from opsmith_runtime.backends.gpu.launches import launcher
from opsmith_runtime.backends.gpu.loops import PACK_BYTES, THREADS
from opsmith_runtime.backends.gpu.piece_loops import UNITS, Form, Job
from opsmith_runtime.backends.gpu.source import CUDA
from opsmith_runtime.backends.protocol import Array
from opsmith_runtime.errors import KernelError
from opsmith_runtime.meta import Meta
from opsmith_runtime.strides import Strides

_ENTRY = "opsmith_pieces"

_KERNEL = """\
#include "pieces.cuh"

extern "C" __global__ void __launch_bounds__({threads}) {entry}(
    char *whole, const {table} table, const PieceLayout<{index}, {rank}> layout) {{
  exchange<Pack<{lane}, {lanes}>, {threads}, {units}>(whole, layout, table);
}}
"""

_Launch = Callable[[Array, list[int]], None]


def cut(x: Array, axis: int, pieces: Sequence[Meta]) -> list[Array]:
    ndarray, dtype = cupy.ndarray, x.dtype
    arrays = [ndarray(piece.shape, dtype) for piece in pieces]
    _exchange(x, axis, arrays, None)
    return arrays


def join(xs: Sequence[Array], axis: int, whole: Meta) -> Array:
    result = cupy.ndarray(whole.shape, whole.dtype)
    _exchange(result, axis, xs, tuple([x.strides for x in xs]))
    return result


def source(form: Form) -> str:
    lane_bytes = min(form.unit_bytes, 4)
    return _KERNEL.format(
        threads=THREADS,
        entry=_ENTRY,
        table=f"Table<{form.capacity}>" if form.capacity else "Word *",
        index=CUDA.types[form.index_dtype],
        rank=form.rank,
        lane=CUDA.types[f"uint{8 * lane_bytes}"],
        lanes=form.unit_bytes // lane_bytes,
        units=UNITS,
    )


def _exchange(
    whole: Array, axis: int, pieces: Sequence[Array], sources: tuple[Strides, ...] | None
) -> None:
    if not whole.size:
        return
    count = len(pieces)
    are_slices = pieces[0].ndim < whole.ndim
    lengths = (1,) * count if are_slices else tuple([piece.shape[axis] for piece in pieces])
    addresses = [piece.data.ptr for piece in pieces if piece.size]
    alignment = math.gcd(PACK_BYTES, whole.data.ptr, *addresses)
    job = Job(whole.shape, whole.strides, whole.itemsize, axis, lengths, sources, alignment)
    # A plan grows with its pieces, so fewer of the large ones are kept, and none of the largest.
    prepare = _small_plans if count <= 128 else _large_plans if count <= 8192 else _prepare
    prepare(job)(whole, addresses)


def _prepare(job: Job) -> _Launch:
    # Every GPU and driver of CUDA 13 has the higher limit.
    loop = piece_loops.plan(job, 32764 if cupy.cuda.nvrtc.getVersion() >= (13, 0) else 4096)
    run = launcher(_functions(loop.form), loop.blocks, THREADS, loop.layout)
    struct = np.dtype(f"V{loop.table.nbytes}") if loop.form.capacity else None

    def launch(whole: Array, addresses: list[int]) -> None:
        table = loop.table.copy()
        table[: len(addresses)] = addresses
        run((), whole, _uploaded(table) if struct is None else table.view(struct))

    return launch


_small_plans = lru_cache(maxsize=256)(_prepare)
_large_plans = lru_cache(maxsize=8)(_prepare)


@cache
def _functions(form: Form) -> Functions:
    return Functions(source(form), _ENTRY)


def _uploaded(table: np.ndarray[Any, Any]) -> Array:
    # A graph would go on reading the staging buffer after CuPy had used it for something else.
    if cupy.cuda.get_current_stream().is_capturing():
        raise KernelError("there are too many pieces to capture in a CUDA graph; use fewer a call")
    # CuPy stages this in pinned memory, which it holds until the copy is done, and does not wait.
    # Its pool gives the array's memory only to later work on the same stream.
    return cupy.asarray(table)
