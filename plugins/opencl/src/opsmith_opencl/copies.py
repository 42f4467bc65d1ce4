"""Copies within a device, of any dtype and between any layouts."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pyopencl.array import Array

from opsmith_opencl import devices, elementwise
from opsmith_runtime import ShapeError
from opsmith_runtime.backends.protocol import Elementwise, Function
from opsmith_runtime.formula.lowering import identity
from opsmith_runtime.strides import Strides


@lru_cache(maxsize=1024)
def _copier(shape: tuple[int, ...], itemsize: int, source: Strides, target: Strides) -> Function:
    word = min(itemsize, 8)
    strides = [(*source, word), (*target, word)]
    return elementwise.launch(
        Elementwise(identity(f"uint{8 * word}"), (*shape, itemsize // word), strides)
    )


def assign(target: Any, source: Any) -> None:
    """They have one dtype and do not overlap. The source is broadcast."""
    strides = source.strides
    if source.shape != target.shape:
        if np.broadcast_shapes(source.shape, target.shape) != target.shape:
            raise ShapeError(f"shape {source.shape} does not broadcast to {target.shape}")
        own = [0 if size == 1 else step for size, step in zip(source.shape, strides, strict=True)]
        strides = (*[0] * (target.ndim - source.ndim), *own)
    if target.size:
        _copier(target.shape, target.dtype.itemsize, strides, target.strides)((), source, target)


def split(x: Any, axis: int, shapes: Sequence[tuple[int, ...]], sizes: Sequence[int]) -> list[Any]:
    """New arrays with consecutive parts of a contiguous one, of some sizes along an axis."""
    itemsize, rows, start = x.dtype.itemsize, math.prod(x.shape[:axis]), x.offset
    inner = math.prod(x.shape[axis + 1 :])
    pieces = [devices.empty(shape, x.dtype) for shape in shapes]
    for piece, size in zip(pieces, sizes, strict=True):
        if piece.size:
            width, pitch = size * inner, x.shape[axis] * inner * itemsize
            part = Array(
                x.queue, (width,), x.dtype, data=x.base_data, offset=start, events=x.events
            )
            copy = _copier((rows, width), itemsize, (pitch, itemsize), (width * itemsize, itemsize))
            copy((), part, piece)
            start += width * itemsize
    return pieces
