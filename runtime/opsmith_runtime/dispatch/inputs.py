"""What counts as an input, where the inputs lie, and their common dtype."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import foreign
from opsmith_runtime.dtypes import KIND, PYTHON_DEFAULT
from opsmith_runtime.errors import DeviceError, DTypeError, ShapeError
from opsmith_runtime.schema import Input, Schema


class Place(NamedTuple):
    backend: Backend
    device: Hashable = None

    def __str__(self) -> str:
        return self.backend.name + ("" if self.device is None else f":{self.device}")


def is_weak(value: Any) -> bool:
    """Whether it is a Python number, which takes its width from the arrays beside it."""
    return type(value) in PYTHON_DEFAULT


def stays_number(spec: Input, value: Any) -> bool:
    """Whether the rule and the body get it as it was given."""
    return spec.number and is_weak(value)


def is_scalar(value: Any) -> bool:
    """Whether it is a number that goes with any device."""
    return is_weak(value) or (isinstance(value, np.generic) and not isinstance(value, str))


def as_array(name: str, value: Any) -> Any:
    """An array or a scalar as it is; anything else as NumPy takes it, if that loses nothing."""
    if type(value) is np.ndarray or is_scalar(value):
        return value
    if not isinstance(value, np.ndarray) and backends.owner(value):
        return value
    foreign.check(name, value)
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise ShapeError(f"{name} is not an array: {error}") from None
    except (TypeError, RuntimeError) as error:
        raise DTypeError(f"{name} is not an array: {error}") from None
    if array.dtype.kind == "O" and array.ndim == 0:
        raise DTypeError(f"{name} must be an array, not {type(value).__name__}")
    if type(array) is not np.ndarray and array is not value:
        foreign.check(f"np.asanyarray({name})", array)
    return np.asarray(array)


def admit(spec: Input, value: Any, convert: Callable[[str, Any], Any] = as_array) -> Any:
    """One input, or the list of them, converted. The same object, if nothing had to change."""
    if value is None and spec.optional:
        return None
    if not spec.list:
        return convert(spec.name, value)
    if not isinstance(value, list | tuple):
        raise DTypeError(f"{spec.name} must be a list of arrays, not {type(value).__name__}")
    if not value and not spec.variadic:
        raise ShapeError(f"{spec.name} is empty; it needs at least one array")
    items = [convert(f"{spec.name}[{index}]", item) for index, item in enumerate(value)]
    unchanged = type(value) in (list, tuple) and all(map(lambda a, b: a is b, items, value))
    return value if unchanged else items


def each(schema: Schema, inputs: Sequence[Any]) -> Iterator[tuple[Input, Any]]:
    """Every array that was given, those of a list one by one."""
    for spec, value in zip(schema.inputs, inputs, strict=True):
        if value is not None:
            yield from ((spec, item) for item in (value if spec.list else [value]))


def mapped(
    schema: Schema, inputs: Sequence[Any], function: Callable[[Input, Any], Any]
) -> list[Any]:
    """The inputs with a function applied to every array."""
    return [
        None if v is None else [function(spec, i) for i in v] if spec.list else function(spec, v)
        for spec, v in zip(schema.inputs, inputs, strict=True)
    ]


def shape_of(value: Any) -> tuple[Any, ...]:
    return () if is_weak(value) else tuple(value.shape)


def dtype_of(value: Any) -> str:
    return PYTHON_DEFAULT[type(value)] if is_weak(value) else dtypes.name_of(value.dtype)


def place_of(arrays: Sequence[tuple[str, Any]]) -> Place | None:
    """Where the named arrays lie, or None if all are scalars."""
    first: dict[Place, str] = {}
    for name, value in arrays:
        if backend := backends.owner(value):
            first.setdefault(Place(backend, backend.device_of(value)), name)
    if len(first) > 1:
        places = " and ".join(f"{name} is on {place}" for place, name in first.items())
        raise DeviceError(f"{places}; move one with to_device")
    return next(iter(first), None)


def common_dtype(schema: Schema, inputs: Sequence[Any]) -> str | None:
    """The promoted dtype, or None if no input takes part in promotion."""
    joining = [value for spec, value in each(schema, inputs) if spec.dtypes is None]
    if not joining:
        return None
    dtype = dtypes.promote(
        (dtype_of(value) for value in joining if not is_weak(value)),
        (dtype_of(value) for value in joining if is_weak(value)),
    )
    huge = [v for v in joining if type(v) is int and scalar_dtype(v, "int64") == "float64"]
    if len(huge) > 1 and dtype in dtypes.GROUPS["integer"] and schema.promote != "floating":
        raise DTypeError(
            "several Python integers do not fit 64 bits, and no dtype tells them apart"
        )
    return "float64" if schema.promote == "floating" and KIND.get(dtype, "?") in "biu" else dtype


def kernel_dtype(schema: Schema, spec: Input, value: Any, common: str | None) -> str:
    """The dtype that an input has for the rule and the kernel."""
    own = dtype_of(value)
    if spec.dtypes is None:
        assert common is not None
        return own if schema.promote == "none" and not is_weak(value) else common
    if not is_weak(value):
        choices = [own]
    else:
        preferred = [common, own] if common and own in spec.dtypes else [own]
        choices = [d for d in (*preferred, *reversed(spec.dtypes)) if _holds(d, value)]
    for dtype in choices:
        if dtype in spec.dtypes:
            return dtype
    what = f"the Python {type(value).__name__} {value}" if is_weak(value) else own
    raise DTypeError(f"{spec.name} is {what}, and must be one of {', '.join(spec.dtypes)}")


def _holds(dtype: str, weak: Any) -> bool:
    if KIND.get(dtype, "T") == "T" or dtypes.promote([dtype], [dtype_of(weak)]) != dtype:
        return False
    return KIND[dtype] not in "iu" or dtypes.fits(weak, dtype)


def scalar_dtype(value: Any, wanted: str) -> str:
    """The dtype in which to store a scalar: `wanted`, unless it is an integer that does not fit."""
    if type(value) is not int or KIND[wanted] not in "iu":
        return wanted if is_weak(value) else dtype_of(value)
    return next((d for d in (wanted, "int64", "uint64") if dtypes.fits(value, d)), "float64")


def scalar_maker(value: Any, wanted: str) -> Callable[[Any], np.ndarray[Any, Any]]:
    """A function from scalars like `value` to 0-d arrays of their `scalar_dtype`."""
    name = scalar_dtype(value, wanted)
    stored = dtypes.named(name)
    if type(value) is not int or KIND[name] in "iu":
        return lambda scalar: np.array(scalar, stored)
    # An integer beyond 64 bits is only compared. Doubled, it cannot round to one within them.
    factor = 1 if name == wanted else 2
    return lambda scalar: np.array(_as_float(factor * scalar), stored)


def _as_float(value: int) -> float:
    try:
        return float(value)
    except OverflowError:
        return np.inf if value > 0 else -np.inf
