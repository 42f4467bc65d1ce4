"""Building blocks for bodies, fast on every backend: import them in `setup`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend, check_indices
from opsmith_runtime.dispatch.fused import fused, shared
from opsmith_runtime.meta import Meta
from opsmith_runtime.quiet import quiet

__all__ = [
    "SMALL_SIZE",
    "assign",
    "check_indices",
    "comparable",
    "copy",
    "cut",
    "filled",
    "fused",
    "gather",
    "gather_along",
    "join",
    "scan",
    "scattered",
    "widened",
]

_cpu = backends.named("cpu")
# Up to this many elements, one call of NumPy's is better than a compile.
SMALL_SIZE = _cpu.small_size
_DTypeMeta = type(np.dtype)
# The kinds that NumPy converts as a formula does.
_CONVERTED_ALIKE = {a + b for a in "biu" for b in "biufc"} | {"fb", "ff", "fc", "cb", "cc"}
_COMPARED_ON_CPU = dict.fromkeys(dtypes.HALVES, "float32")
_COMPARED = _COMPARED_ON_CPU | {
    "bfloat16": "float64",
    "float32": "float64",
    "complex64": "complex128",
}


def _backend(x: Any) -> Backend:
    return _cpu if type(x) is np.ndarray else backends.owner(x) or _cpu


def copy(x: Any, dtype: Any = None) -> Any:
    """A new array: C-contiguous or, with a dtype, converted by a formula, in the order of `x`."""
    if dtype is not None and type(type(dtype)) is not _DTypeMeta:
        dtype = dtypes.named(dtypes.parse(dtype))
    if type(x) is np.ndarray and x.size <= SMALL_SIZE:
        if dtype is None:
            return x.copy()
        if x.dtype.kind + dtype.kind in _CONVERTED_ALIKE:
            return quiet().run(x.astype, dtype)
    if dtype is None:
        return _backend(x).copy(x, x.dtype)
    return shared("x", "x", dtype=dtype, compile="large")(x)


def widened(x: Any) -> Any:
    """A half float as float32, for a library call that lacks it or would sum in it. Else `x`."""
    return copy(x, "float32") if x.itemsize == 2 and x.dtype.kind in "fV" else x


def comparable(x: Any, *others: Any) -> Any:
    """`x` in a dtype in which `xp` rightly compares it, with itself and with the other arrays.

    That is their common dtype or a wider one: CuPy's kernels take float32 subnormals for zero, and
    promote as C does. As in NumPy, int64 and uint64 have only float64 in common.
    """
    name = dtypes.promote([dtypes.name_of(each.dtype) for each in (x, *others)])
    backend = _backend(x)
    dtype = dtypes.named((_COMPARED_ON_CPU if backend is _cpu else _COMPARED).get(name, name))
    if x.dtype == dtype:
        return x
    return copy(x, dtype) if backend is _cpu else backend.copy(x, dtype)


def assign(destination: Any, source: Any) -> None:
    """`destination[...] = source`, for an array of its dtype."""
    _backend(destination).assign(destination, source)


def filled(x: Any, value: Any) -> Any:
    """`x`, after a number has been written to all of it."""
    if type(value) is not int or not -2048 <= value <= 2048:
        value = float(value) if type(value) is int and x.dtype.kind in "fcV" else value
        value = quiet().run(np.array, value, x.dtype)[()]
    if type(x) is np.ndarray and x.size > SMALL_SIZE:
        _cpu.assign(x, np.array(value, x.dtype))
    elif type(x) is np.ndarray or type(value) is int or value != 0:
        x.fill(value)
    else:  # CuPy's `fill` loses the sign of a zero.
        assign(x, _backend(x).from_host(np.array(value)))
    return x


def cut(x: Any, axis: int, pieces: Sequence[Meta]) -> list[Any]:
    """Consecutive parts of `x` along an axis, as new C-contiguous arrays.

    The pieces cover the axis. If they have one dimension less than `x`, each is one slice.
    """
    return _backend(x).cut(x, axis + x.ndim if axis < 0 else axis, pieces)


def join(xs: Sequence[Any], axis: int, whole: Meta) -> Any:
    """The reverse of `cut`, for arrays of the dtype of `whole`."""
    if (
        type(xs[0]) is np.ndarray
        and xs[0].ndim == len(shape := whole.shape)
        and prod(shape) <= SMALL_SIZE
    ):
        return np.concatenate(xs, axis)
    return _backend(xs[0]).join(xs, axis + whole.ndim if axis < 0 else axis, whole)


def gather(x: Any, indices: Any, axis: int) -> Any:
    """`xp.take`, but an index out of range is a ShapeError."""
    backend = _cpu if type(x) is np.ndarray else _backend(x)
    return backend.gather(x, indices, axis + x.ndim if axis < 0 else axis)


def gather_along(x: Any, indices: Any, axis: int) -> Any:
    """`xp.take_along_axis`, likewise."""
    return _backend(x).gather_along(x, indices, axis + x.ndim if axis < 0 else axis)


def scattered(values: Any, at: Any, shape: Sequence[int]) -> Any:
    """The gradient of `x[at]` for an `x` of some shape: the values, added up there.

    It has their dtype. Floats are added in float64.
    """
    xp, kind = _backend(values).xp, values.dtype.kind
    # Modulo 2**64, integers of either sign add up alike.
    wide = "uint64" if kind in "biu" else "float64"
    at = tuple(each if isinstance(each, slice) else each.astype("int64") for each in at)

    def added(terms: Any) -> Any:
        total = xp.zeros(shape, wide)
        quiet().run(xp.add.at, total, at, copy(terms, wide))
        return total if terms.dtype == wide else copy(total, terms.dtype)

    if kind != "c":
        return added(values)
    result = xp.empty(shape, values.dtype)
    result.real[...], result.imag[...] = added(values.real), added(values.imag)
    return result


def scan(name: str, x: Any, axis: int, whole: Meta) -> Any:
    """The running "sum" or "prod" along an axis, in the dtype of `whole`. Floats run in float64.

    Only a result that does not fit overflows or underflows; those after it need not. If `whole` is
    longer than `x` by one, it starts with 0 or with 1.
    """
    if name not in ("sum", "prod"):
        raise ValueError(f'scan takes "sum" or "prod", not {name!r}')
    backend, axis = _backend(x), axis + x.ndim if axis < 0 else axis
    x = x if x.dtype == whole.dtype else copy(x, whole.dtype)
    has_initial = whole.shape[axis] > x.shape[axis]
    if backend is _cpu and x.size > SMALL_SIZE and dtypes.name_of(x.dtype) in dtypes.HALVES:
        # For the CPU's kernel, which has no half floats.
        return copy(backend.scan(name, copy(x, "float64"), axis, has_initial), x.dtype)
    return backend.scan(name, x, axis, has_initial)
