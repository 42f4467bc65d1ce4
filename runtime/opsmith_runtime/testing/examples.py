"""A spec's examples, and the arrays that they spell."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes

_KEYS = {"data", "dtype", "shape"}


class Example(NamedTuple):
    args: Mapping[str, Any]
    out: Any = None
    raises: str | None = None


def names_dtype(value: Any) -> bool:
    return isinstance(value, dict) and "dtype" in value


def as_array(value: Any) -> np.ndarray[Any, Any]:
    """Nested lists, or a mapping of `data` and perhaps `dtype` and `shape`. Raises ValueError."""
    options = value if isinstance(value, dict) else {"data": value}
    if "data" not in options or not options.keys() <= _KEYS:
        raise ValueError("an array is nested lists, or a mapping with data, dtype and shape")
    try:
        name = options.get("dtype")
        wanted = None if name is None else dtypes.named(dtypes.parse(name))
        data = options["data"] if name == "string" else _numbers(options["data"])
        array = np.array(data, wanted)
        array = array.reshape(options.get("shape", array.shape))
        return array.astype(dtypes.named(dtypes.parse(array.dtype)))
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"not an array: {error}") from None


def _numbers(data: Any) -> Any:
    """With `inf`, `nan` and `1+2j`, which YAML reads as text, as numbers."""
    if isinstance(data, list):
        return list(map(_numbers, data))
    if isinstance(data, str) and (data.lstrip("+-") in ("inf", "nan") or data.endswith("j")):
        try:
            return complex(data) if data.endswith("j") else float(data)
        except ValueError:
            return data
    return data


def named_outputs(names: Sequence[str], out: Any) -> dict[str, Any]:
    """An example's `out`, by output. Raises ValueError."""
    if len(names) == 1:
        is_named = isinstance(out, dict) and list(out) == list(names) != ["data"]
        return dict(out) if is_named else {names[0]: out}
    if isinstance(out, dict) and out.keys() == set(names):
        return {name: out[name] for name in names}
    if isinstance(out, list) and len(out) == len(names):
        return dict(zip(names, out, strict=True))
    raise ValueError(f"expected a list or a mapping of the outputs {', '.join(names)}")
