"""The backend protocol for NumPy. The compiler is loaded only when something needs it."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith_runtime import dtypes, loading
from opsmith_runtime.backends.protocol import Array, Backend, Elementwise, Function, Rowwise, parts
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import param_order
from opsmith_runtime.meta import Meta

# From this size on, the C allocator hands freed memory back, and fresh pages cost a fault each.
RECYCLED_BYTES = 1 << 21
_THREADED_BYTES = 1 << 20


class CpuBackend(Backend):
    name = "cpu"
    array_type: Any = np.ndarray
    xp = np

    def scope(self, run: Function, device: Hashable, output_bytes: int) -> Function:
        return _launches().recycling(run) if output_bytes >= RECYCLED_BYTES else run

    def allocator(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]
    ) -> Callable[[], Array]:
        if 0 in shape or list(strides) == sorted(strides, reverse=True):
            return partial(np.empty, shape, dtype)
        return partial(self.array_type, shape, dtype, None, 0, strides)

    def from_host(self, array: np.ndarray[Any, Any]) -> Array:
        return array

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        return np.asarray(array)

    def address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])

    def pack(self, program: Program, values: Sequence[np.generic]) -> Any:
        """A word for each."""
        words = [values[at].tobytes().ljust(8, b"\0") for at in param_order(program, "vector")]
        return np.frombuffer(b"".join(words), np.int64)

    def prepare(self, job: Elementwise) -> Function:
        return _launches().elementwise(job)  # type: ignore[no-any-return]

    def prepare_rows(self, job: Rowwise) -> Function:
        return _launches().rowwise(job)  # type: ignore[no-any-return]

    def segments(self, rows: int, length: int, across: bool) -> int:
        total = rows * length
        if total < 1 << 17 or rows >= (1024 if across else 8):
            return 1
        return min(total >> 15, length >> 6, max(16, (1 << 16) // rows), 1024)

    def groups(self, rows: int, length: int, across: bool) -> int:
        if not rows * length or (across and length > 8):
            return 0
        return max(1, min(32, rows // 8, rows * length >> 14))

    def shortcut(
        self, job: Elementwise, params: Any, arguments: Sequence[Any], miss: Function
    ) -> Function:
        return _launches().shortcut(job, params, arguments, miss, RECYCLED_BYTES)  # type: ignore[no-any-return]

    def cut(self, x: Array, axis: int, pieces: Sequence[Meta]) -> list[Array]:
        if x.nbytes >= _THREADED_BYTES and _can_exchange(x, pieces, axis):
            arrays = [np.empty(piece.shape, x.dtype) for piece in pieces]
            _copies().exchange(x, arrays, axis, joins=False)
            return arrays
        are_rows = not axis and x.ndim > 1 and pieces and len(pieces[0].shape) < x.ndim
        return list(map(np.ndarray.copy, x if are_rows else parts(x, axis, pieces)))

    def join(self, xs: Sequence[Array], axis: int, whole: Meta) -> Array:
        size = math.prod(whole.shape) * xs[0].itemsize
        if size >= _THREADED_BYTES and _can_exchange(whole, xs, axis):
            result = np.empty(whole.shape, whole.dtype)
            _copies().exchange(result, xs, axis, joins=True)
            return result
        if xs[0].ndim == len(whole.shape):
            return np.concatenate(xs, axis)
        return (
            np.array(xs) if not axis and whole.dtype.kind != "T" else super().join(xs, axis, whole)
        )


def _can_exchange(whole: Any, pieces: Sequence[Any], axis: int) -> bool:
    """Whether the pieces hold just the bytes of the whole. Native code takes that on trust."""
    dtype, shapes = whole.dtype, [piece.shape for piece in pieces]
    if dtypes.name_of(dtype) not in dtypes.GROUPS["all"] or {p.dtype for p in pieces} != {dtype}:
        return False
    rest, distinct = whole.shape[:axis] + whole.shape[axis + 1 :], set(shapes)
    if distinct == {rest}:
        return bool(len(shapes) == whole.shape[axis])
    return all(
        len(shape) > len(rest) and shape[:axis] + shape[axis + 1 :] == rest for shape in distinct
    ) and bool(sum(shape[axis] for shape in shapes) == whole.shape[axis])


def _copies() -> Any:
    return loading.load("opsmith_runtime.backends.cpu.copies")


def _launches() -> Any:
    return loading.load("opsmith_runtime.backends.cpu.launches")


def load() -> Backend:
    return CpuBackend()
