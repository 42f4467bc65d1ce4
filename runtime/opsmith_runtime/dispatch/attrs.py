"""From an attr as it is given to the value that the rule and the kernel get."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith_runtime import backends, dtypes, rules
from opsmith_runtime.attr_types import TYPES, AttrType
from opsmith_runtime.dispatch import foreign
from opsmith_runtime.errors import AttrError, DTypeError
from opsmith_runtime.schema import Attr
from opsmith_runtime.unknowns import Unknown


class _Mismatch(Exception):
    """The value is not of the type."""


def _on_host(value: Any) -> Any:
    """An array's values wherever it lies, a NumPy scalar as a 0-d array, and all else as it is."""
    backend = backends.owner(value)
    if backend:
        return np.asarray(backend.to_host(value))
    return np.asarray(value) if isinstance(value, np.generic) else value


def _number(value: Any, kinds: str, *, one_element: bool = False) -> Any:
    """A Python number, or a NumPy scalar if it came with a dtype."""
    value = value if type(value) in dtypes.PYTHON_DEFAULT else _on_host(value)
    if isinstance(value, np.ndarray):
        kind = dtypes.KIND.get(dtypes.name_of(value.dtype), "?")
        if kind in kinds and (value.size == 1 if one_element else value.ndim == 0):
            return value.reshape(())[()]
    elif isinstance(value, bool):
        if "b" in kinds:
            return value
    elif isinstance(value, numbers.Integral):
        if "i" in kinds:
            return int(value)
    elif isinstance(value, numbers.Real) and "f" in kinds:
        return float(value)
    elif isinstance(value, numbers.Complex) and "c" in kinds:
        return complex(value)
    raise _Mismatch


def _numeric(kind: AttrType, value: Any, depth: int) -> Any:
    if depth > 1 and not isinstance(value, list | tuple):
        raise _Mismatch
    if depth:
        value = _on_host(value)
        if isinstance(value, np.ndarray) and value.ndim <= 1:
            value = value.reshape(-1)
        elif not isinstance(value, list | tuple | range):
            value = [value]
        return tuple([_numeric(kind, item, depth - 1) for item in value])
    if kind.held is int and isinstance(value, Unknown):
        return value
    number = _number(value, kind.kinds, one_element=kind.one_element)
    try:
        return kind.held(number) if kind.held else number
    except OverflowError:
        raise _Mismatch from None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _Mismatch
    return str(value)


_NOT_NUMERIC: dict[str, Callable[[Any], Any]] = {
    "str": _text,
    "dtype": lambda value: dtypes.named(dtypes.parse(value)),
    "device": backends.name_of_device,
}


def refuse_foreign(name: str, value: Any) -> None:
    """Refuse a value whose numbers alone would mislead, such as one with a unit."""
    if not foreign.is_plain(type(value)) and not isinstance(value, type | np.dtype):
        try:
            foreign.check(name, value)
        except DTypeError as error:
            raise AttrError(str(error)) from None


def convert(spec: Attr, value: Any) -> Any:
    """An attr's value, of its type and within its constraints. Axes are not yet checked."""
    if value is None and spec.takes_none:
        return None
    refuse_foreign(spec.name, value)
    for name in spec.types:
        kind = TYPES[name]
        try:
            converted = (
                _numeric(kind, value, kind.depth) if kind.kinds else _NOT_NUMERIC[name](value)
            )
        except _Mismatch:
            continue
        except DTypeError as error:
            raise DTypeError(f"{spec.name}: {error}") from None
        _constrain(spec, converted)
        return converted
    wanted = " or ".join(TYPES[name].takes for name in spec.types)
    raise AttrError(f"{spec.name} must be {wanted}, not {_brief(value)}")


def _constrain(spec: Attr, value: Any) -> None:
    for item in value if isinstance(value, tuple) else [value]:
        choice = dtypes.name_of(item) if isinstance(item, np.dtype) else item
        if spec.choices is not None and choice not in spec.choices:
            raise AttrError(f"{spec.name} must be one of {list(spec.choices)}, not {choice!r}")
        if spec.min is not None and not item >= spec.min:
            raise AttrError(f"{spec.name} must be at least {spec.min}, not {item}")
        if spec.max is not None and not item <= spec.max:
            raise AttrError(f"{spec.name} must be at most {spec.max}, not {item}")


def check(spec: Attr, value: Any, rank: int) -> Any:
    """As `convert`, with axes checked against the inputs' rank and made non-negative."""
    value = convert(spec, value)
    if value is None or not {"axis", "axes"} & set(spec.types):
        return value
    axes = rules.checked_axes(value, rank + spec.new_axes, spec.name)
    return axes if isinstance(value, tuple) else axes[0]


def _brief(value: Any) -> str:
    if isinstance(shape := getattr(value, "shape", None), tuple) and math.prod(shape) > 4:
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
