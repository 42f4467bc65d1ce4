"""An op's arguments in the types of PyTorch's dispatcher. `torch.compile` traces `encoded`.

An attr of several types has an optional parameter for each. A Python number that stands for an
input goes as a 0-d tensor, and the last parameter, `numbers`, says which those are.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opsmith_runtime import dtypes
from opsmith_runtime.bridges.torch.tensors import DTYPES
from opsmith_runtime.errors import AttrError, DTypeError, GradientError
from opsmith_runtime.schema import REQUIRED, Attr, Schema

_TYPES = {
    "bool": "bool",
    "int": "int",
    "float": "float",
    "str": "str",
    "dtype": "ScalarType",
    "device": "Device",
    "axis": "int",
    "axes": "int[]",
    "scalar": "Scalar",
    "number": "Scalar",
    "int_arrays": "int[][]",
    "int_array": "SymInt[]",
    "float_array": "float[]",
}
_NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def parameters(schema: Schema) -> str:
    """With the defaults that come last and that the dispatcher can spell."""
    listed: list[tuple[str, str | None]] = [
        (f"Tensor{'[]' * s.list}{'?' * s.optional} {s.name}", "None" if s.optional else None)
        for s in schema.inputs
    ]
    for spec in schema.attrs:
        mark = "?" * (spec.takes_none or len(spec.types) > 1)
        values = [REQUIRED] * len(spec.types)
        if spec.default is None or (spec.default is not REQUIRED and spec.types != ("dtype",)):
            values = _encoded_attr(spec, spec.default)
        for at, (kind, value) in enumerate(zip(spec.types, values, strict=True)):
            name = f"{spec.name}_as_{kind}" if at else spec.name
            listed.append((f"{_TYPES[kind]}{mark} {name}", _spelled(value)))
    required = max((at for at, (_, default) in enumerate(listed) if default is None), default=-1)
    texts = [text + f"={default}" * (at > required) for at, (text, default) in enumerate(listed)]
    return ", ".join([*texts, "int[] _numbers=[]"])


def _spelled(value: Any) -> str | None:
    items = value if isinstance(value, list) else [value]
    is_plain = all(
        each is None or (type(each) in (bool, int, float) and abs(each) < 2**63) for each in items
    )
    is_word = isinstance(value, str) and value.isascii() and value.isidentifier()
    return repr(value) if is_plain else f'"{value}"' if is_word else None


def results(schema: Schema) -> str:
    return f"({', '.join('Tensor' + '[]' * spec.list for spec in schema.outputs)})"


def encoded(schema: Schema, arguments: Sequence[Any]) -> list[Any]:
    """From the inputs and the attrs as a caller gives them."""
    found: list[Any] = []
    is_number: list[bool] = []

    def tensor(value: Any) -> Any:
        is_number.append(type(value) in _NUMBERS)
        if is_number[-1]:
            return torch.full((), value, dtype=_NUMBERS[type(value)], device="cpu")
        is_listed = isinstance(value, list | tuple)
        return torch.as_tensor(np.asarray(value) if is_listed else value)

    for spec, value in zip(schema.inputs, arguments, strict=False):
        if spec.list and value is not None and not isinstance(value, list | tuple):
            raise DTypeError(f"{spec.name} must be a list of tensors, not {type(value).__name__}")
        if value is not None:
            value = [tensor(each) for each in value] if spec.list else tensor(value)
        found.append(value)
    for attr, value in zip(schema.attrs, arguments[len(schema.inputs) :], strict=True):
        found += _encoded_attr(attr, value)
    return [*found, [at for at, each in enumerate(is_number) if each]]


def _encoded_attr(spec: Attr, value: Any) -> list[Any]:
    value = plain(value)
    is_list = isinstance(value, list | tuple)
    fitting = [
        kind
        for kind in spec.types
        if is_list == _TYPES[kind].endswith("]")
        and isinstance(value, str) == (kind == "str")
        and (kind == "bool") <= isinstance(value, bool)
        and not (isinstance(value, float) and _TYPES[kind] == "int")
    ]
    kind = (fitting or spec.types)[0]
    if value is None:
        return [None for _ in spec.types]
    if kind == "dtype" and not isinstance(value, torch.dtype):
        if (value := DTYPES.get(value if value in DTYPES else dtypes.parse(value))) is None:
            raise DTypeError("PyTorch has no tensors of strings")
    elif kind == "device":
        value = device_of(value)
    elif _TYPES[kind].endswith("]"):
        value = list(value) if is_list else [value]
        if kind == "int_arrays":
            value = [list(each) if isinstance(each, list | tuple) else [each] for each in value]
    return [value if each == kind else None for each in spec.types]


def plain(value: Any) -> Any:
    """An attr's value, with numbers in place of tensors."""
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if not isinstance(value, torch.Tensor):
        return value
    if value.requires_grad and torch.is_grad_enabled():
        raise GradientError("an attr has no gradient, but its tensor requires one; detach it")
    return value.tolist()


def device_of(value: Any) -> Any:
    try:
        return torch.device("cuda" if value == "gpu" else value)
    except (RuntimeError, TypeError):
        raise AttrError(f"{value!r} is not a device of PyTorch's") from None


def decoded(schema: Schema, values: Sequence[Any]) -> tuple[list[Any], Sequence[int]]:
    """The inputs and the attrs, then `numbers`. `values` has every parameter's."""
    rest = iter(values[len(schema.inputs) :])
    choices = [[next(rest) for _ in spec.types] for spec in schema.attrs]
    attrs = [next((each for each in own if each is not None), None) for own in choices]
    return [*values[: len(schema.inputs)], *attrs], next(rest)
