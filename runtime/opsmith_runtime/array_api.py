"""The names of the Array API standard that are not ops: dtypes, constants and queries.

`asarray` and `from_dlpack` are here too, since they take objects that are not yet arrays.
"""

import builtins
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import backends, blocks, dtypes, loading, rules
from opsmith_runtime.dispatch import foreign
from opsmith_runtime.dispatch.inputs import as_array, is_weak
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import AttrError, DeviceError, DTypeError, ShapeError, blaming
from opsmith_runtime.meta import Meta

__array_api_version__ = "2025.12"

e, inf, nan, pi, newaxis = math.e, math.inf, math.nan, math.pi, None

# NumPy's scalar types. Its dtype objects would not do: that of float64 equals None.
bool = np.bool
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64 = np.float16, np.float32, np.float64
complex64, complex128 = np.complex64, np.complex128

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_NUMBERS = {builtins.bool, int, float, complex}
_SEQUENCES = {list, tuple}
_STANDARD = {dtypes.named(name) for name in dtypes.GROUPS["all"] if name not in dtypes.HALVES}
_DLPACK_HOST = (1, 3)  # kDLCPU and kDLCUDAHost


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: np.dtype[Any]


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: np.dtype[Any]


def _name(value: Any) -> str:
    """The name of a dtype, or of an array's."""
    return dtypes.parse(value if isinstance(value, type) else getattr(value, "dtype", value))


@blaming
def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating dtype, or of the parts of a complex one, as Python numbers."""
    name = _name(type)
    if KIND[name] not in "fc":
        raise DTypeError(f"{name} is not a floating dtype")
    library = loading.load("ml_dtypes") if name == "bfloat16" else np
    info = library.finfo(dtypes.named(name))
    limits = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo._make([info.bits, *limits, np.dtype(info.dtype)])


@blaming
def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    name = _name(type)
    if KIND[name] not in "iu":
        raise DTypeError(f"{name} is not an integer dtype")
    low, high = dtypes.integer_range(name)
    return IntegerInfo(8 * dtypes.itemsize(name), high, low, dtypes.named(name))


@blaming
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The dtype to which an op promotes arrays, dtypes and Python numbers."""
    strong = [_name(each) for each in arrays_and_dtypes if not is_weak(each)]
    weak = [dtypes.PYTHON_DEFAULT[type(each)] for each in arrays_and_dtypes if is_weak(each)]
    if not arrays_and_dtypes:
        raise AttrError("expected at least one array or dtype")
    return dtypes.named(dtypes.promote(strong, weak))


@blaming
def can_cast(from_: Any, to: Any, /) -> builtins.bool:
    """Whether promotion with the dtype `to` gives `to`."""
    source, target = _name(from_), dtypes.parse(to)
    if "string" in (source, target):
        return source == target
    return dtypes.promote([source, target]) == target


@blaming
def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Whether a dtype is another, is of a kind such as "integral", or any of a tuple of those."""
    name = dtypes.parse(dtype)
    answers = []
    for each in kind if isinstance(kind, tuple) else [kind]:
        if isinstance(each, str) and each not in _KINDS:
            raise AttrError(f"unknown kind {each!r}; there are {list(_KINDS)}")
        is_kind = isinstance(each, str)
        answers.append(KIND[name] in _KINDS[each] if is_kind else name == dtypes.parse(each))
    return any(answers)


@blaming
def broadcast_shapes(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    """The shape to which some broadcast. A dimension may be a name or None, as in a `Meta`."""
    checked = [Meta(shape, "bool").shape for shape in shapes]
    shape = rules.broadcast_shapes(checked)
    return tuple(size if isinstance(size, int | str) else None for size in shape)


def asarray(
    obj: Any, /, *, dtype: Any = None, device: Any = None, copy: builtins.bool | None = None
) -> Any:
    """An array from an array, numbers, nested sequences or a buffer.

    With `copy=True` it is always new memory, and with `copy=False` never: that is then an error.
    """
    if type(obj) is np.ndarray and dtype is None and device is None and not copy:
        return obj
    kind = type(obj)
    is_literal = kind in _NUMBERS or (kind in _SEQUENCES and foreign.holds_only_plain(obj))
    if is_literal and device is None and copy is None:
        try:
            array = np.array(obj, dtype)
            if array.dtype in _STANDARD:
                return array
        except (OverflowError, TypeError, ValueError):
            pass  # The long way names the cause.
    return _asarray(obj, dtype, device, copy)


def _asarray(obj: Any, dtype: Any, device: Any, copy: builtins.bool | None) -> Any:
    wanted = None if dtype is None else dtypes.named(dtypes.parse(dtype))
    is_new = is_weak(obj) or isinstance(obj, list | tuple | range | np.generic)
    if is_new:
        foreign.check("obj", obj)
    given = None if isinstance(obj, np.generic) else wanted  # It converts as an array does.
    array = _from_values(obj, given) if is_new else as_array("obj", obj)
    dtypes.parse(array.dtype)
    if (
        device is not None
        and (moved := backends.moved(array, *backends.device(device))) is not array
    ):
        array, is_new = moved, True
    if wanted is not None and array.dtype != wanted:
        array, is_new = blocks.copy(array, wanted), True
    if copy is False and is_new:
        raise AttrError("copy is False, but this needs a copy")
    if not copy or is_new:
        return array
    is_number = KIND[dtypes.name_of(array.dtype)] != "T"
    return blocks.copy(array, array.dtype) if is_number else array.copy()


_asarray = blaming(_asarray, "asarray")


def _from_values(values: Any, dtype: np.dtype[Any] | None) -> Any:
    try:
        return np.array(values, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        if isinstance(error, ValueError) and dtype is None:
            raise ShapeError(f"obj is not an array: {error}") from None
        if isinstance(error, ValueError):
            _from_values(values, None)  # If the shape is at fault, this fails too.
        raise DTypeError(f"obj has a value that is not a {dtype or 'number'}: {error}") from None


@blaming
def from_dlpack(x: Any, /, *, device: Any = None, copy: builtins.bool | None = None) -> Any:
    """An array on the memory of another library's, as far as `device` and `copy` allow."""
    if not hasattr(x, "__dlpack_device__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} does not offer DLPack")
    if isinstance(x, np.ndarray):  # A subclass inherits DLPack, which carries only its numbers.
        foreign.check("x", x)
    backend = backends.named("cpu" if x.__dlpack_device__()[0] in _DLPACK_HOST else "gpu")
    return asarray(backend.xp.from_dlpack(x), device=device, copy=copy)


class __array_namespace_info__:
    """What this namespace supports, on which devices and in which dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        found = []
        for name in backends.names():
            try:
                found.append(backends.named(name).name)
            except DeviceError:
                continue
        return tuple(found)

    def default_dtypes(self, *, device: Any = None) -> dict[str, Any]:
        backends.device("cpu" if device is None else device)
        floats = {"real floating": float64, "complex floating": complex128}
        return floats | {"integral": int64, "indexing": int64}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, Any]:
        """Those of the standard, which has no half floats."""
        backends.device("cpu" if device is None else device)
        names = [name for name in dtypes.GROUPS["all"] if name not in dtypes.HALVES]
        return {n: dtypes.named(n).type for n in names if kind is None or isdtype(n, kind)}
