"""The backend protocol for NumPy. The compiler is loaded only when something needs it."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from opsmith_runtime import dtypes, environment, loading
from opsmith_runtime.backends.protocol import (
    Array,
    Backend,
    Elementwise,
    Function,
    Nested,
    Rowwise,
    check_indices,
    parts,
    started,
)
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import param_order
from opsmith_runtime.meta import Meta

# From this size on, the C allocator hands freed memory back, and fresh pages cost a fault each.
RECYCLED_BYTES = 1 << 21
_THREADED_BYTES = 1 << 20
_THREADED_PICKS = 1 << 15
_SCANNED = (*dtypes.GROUPS["integer"], "float32", "float64")


class CpuBackend(Backend):
    name = "cpu"
    array_type: Any = np.ndarray
    xp = np
    has_rows = has_complex = has_strings = True
    small_size = environment.whole_number("OPSMITH_SMALL_SIZE", 4096, 0, 1 << 20)

    def scope(self, run: Function, device: Hashable, output_bytes: int) -> Function:
        return _part("launches").recycling(run) if output_bytes >= RECYCLED_BYTES else run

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

    def may_overlap(self, a: Array, b: Array) -> bool:
        return np.may_share_memory(a, b)

    def runs(self, program: Program, device: Hashable) -> bool:
        return True  # A complex one runs in its plain form.

    def pack(self, program: Program, values: Sequence[np.generic]) -> Any:
        """A word for each."""
        words = [values[at].tobytes().ljust(8, b"\0") for at in param_order(program, "vector")]
        return np.frombuffer(b"".join(words), np.int64)

    def prepare(self, job: Elementwise) -> Function:
        return _part("launches").elementwise(job)  # type: ignore[no-any-return]

    def prepare_rows(self, job: Rowwise) -> Function:
        return _part("launches").rowwise(job)  # type: ignore[no-any-return]

    def prepare_nest(self, job: Nested) -> Function:
        return _part("nests.planning").launch(job)  # type: ignore[no-any-return]

    def prepare_sort(self, keys: int, bins: int) -> Function:
        return _part("sorting").launch(keys, bins)  # type: ignore[no-any-return]

    def segments(self, rows: int, length: int, across: bool) -> int:
        total = rows * length
        if total < 1 << 17 or rows >= (1024 if across else 8):
            return 1
        return min(total >> 15, length >> 6, max(16, (1 << 16) // rows), 1024)

    def groups(self, rows: int, length: int, across: bool) -> int:
        if not rows * length or (across and length > 16):
            return 0
        return max(1, min(32, rows // 8, rows * length >> 14))

    def shortcut(
        self, job: Elementwise, params: Any, arguments: Sequence[Any], miss: Function, least: int
    ) -> Function:
        return _part("launches").shortcut(job, params, arguments, miss, least, RECYCLED_BYTES)  # type: ignore[no-any-return]

    def copy(self, array: Array, dtype: np.dtype[Any]) -> Array:
        if array.nbytes < _THREADED_BYTES or array.dtype != dtype or not _is_number(dtype):
            return super().copy(array, dtype)
        result = self.scope(np.empty, None, array.nbytes)(array.shape, dtype)
        self.assign(result, array)
        return result

    def assign(self, destination: Array, source: Array) -> None:
        dtype = destination.dtype
        if destination.nbytes < _THREADED_BYTES or source.dtype != dtype or not _is_number(dtype):
            destination[...] = source
        else:
            _part("copies").assign(destination, source)

    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        # NumPy would wrap a uint64 that is beyond int64, and not look if the result is empty.
        if indices.dtype.char in "LQ" or not x.size:
            return super().gather(x, indices, axis)
        size = x.size // x.shape[axis] * indices.size
        if size < _THREADED_PICKS or not _is_number(x.dtype):
            try:
                return x.take(indices, axis)
            except IndexError:
                return super().gather(x, indices, axis)
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return self._gathered(x, indices, axis, shape, shared=True)

    def gather_along(self, x: Array, indices: Array, axis: int) -> Array:
        if indices.dtype.char in "LQ" or not x.size or not indices.size:
            return super().gather_along(x, indices, axis)
        is_large = indices.size >= _THREADED_PICKS and _is_number(x.dtype)
        if is_large and axis == x.ndim - 1 and x.shape[:-1] == indices.shape[:-1]:
            return self._gathered(x, indices, axis, indices.shape, shared=False)
        try:
            return np.take_along_axis(x, indices, axis)
        except IndexError:
            return super().gather_along(x, indices, axis)

    def _gathered(
        self, x: Array, indices: Array, axis: int, shape: tuple[int, ...], *, shared: bool
    ) -> Array:
        result, picks = np.empty(shape, x.dtype), np.ascontiguousarray(indices, np.int64)
        if not _part("gathers").gather(self._packed(x), picks, axis, result, shared=shared):
            check_indices(indices, x.shape[axis])
        return result

    def scan(self, name: str, x: Array, axis: int, has_initial: bool) -> Array:
        if x.size <= self.small_size or (dtype := dtypes.name_of(x.dtype)) not in _SCANNED:
            return Backend.scan(self, name, x, axis, has_initial)
        result, rest = started(np, name, x, axis) if has_initial else [np.empty(x.shape, dtype)] * 2
        _part("scans").scan(name, self._packed(x), axis, rest)
        return result

    def _packed(self, x: Array) -> Array:
        is_packed = x.flags.c_contiguous and x.dtype.isnative
        return x if is_packed else self.copy(x, dtypes.named(dtypes.name_of(x.dtype)))

    def cut(self, x: Array, axis: int, pieces: Sequence[Meta]) -> list[Array]:
        if x.nbytes >= _THREADED_BYTES and _can_exchange(x, pieces, axis):
            # Many pieces are better cut from a packed copy than one by one.
            x = self._packed(x) if x.nbytes < len(pieces) * _THREADED_BYTES // 8 else x
            arrays = [np.empty(piece.shape, x.dtype) for piece in pieces]
            _part("copies").exchange(x, arrays, axis, joins=False)
            return arrays
        are_rows = not axis and x.ndim > 1 and pieces and len(pieces[0].shape) < x.ndim
        return list(map(np.ndarray.copy, x if are_rows else parts(x, axis, pieces)))

    def join(self, xs: Sequence[Array], axis: int, whole: Meta) -> Array:
        size = math.prod(whole.shape) * xs[0].itemsize
        if size >= _THREADED_BYTES and _can_exchange(whole, xs, axis):
            if all(x.flags.fnc for x in xs):  # As in NumPy, the result has their order.
                turned = Meta(whole.shape[::-1], whole.dtype)
                return self.join([x.T for x in xs], whole.ndim - 1 - axis, turned).T
            result = np.empty(whole.shape, whole.dtype)
            _part("copies").exchange(result, xs, axis, joins=True)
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


def _is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and dtypes.name_of(dtype) in dtypes.GROUPS["all"]


@cache
def _part(module: str) -> Any:
    return loading.load(f"{__package__}.{module}")


def load() -> Backend:
    return CpuBackend()
