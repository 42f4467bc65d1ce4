"""Values of attrs other than those that a spec shows, within their limits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith_runtime.attr_types import TYPES
from opsmith_runtime.dtypes import GROUPS
from opsmith_runtime.schema import REQUIRED, Attr, Schema

Attrs = dict[str, Any]


def usual(schema: Schema, shown: Sequence[Mapping[str, Any]]) -> Attrs:
    """The defaults, and for an attr with none, an example's value or else any that is allowed."""

    def value(spec: Attr) -> Any:
        if spec.default is not REQUIRED:
            return spec.default
        if shown or spec.choices:
            return shown[0][spec.name] if shown else (spec.choices or ())[0]
        sample: Any = TYPES[spec.types[0]].sample
        if spec.min is not None and sample < spec.min:
            sample = math.ceil(spec.min) if spec.types[0] == "int" else spec.min
        if spec.max is not None and sample > spec.max:
            sample = math.floor(spec.max) if spec.types[0] == "int" else spec.max
        return sample

    return {spec.name: value(spec) for spec in schema.attrs}


def options(spec: Attr) -> Sequence[Any]:
    """All the values of an attr that has few."""
    return spec.choices or ((False, True) if "bool" in spec.types else ())


def other_options(schema: Schema, attrs: Attrs) -> Iterator[Attrs]:
    """With one attr at a time set to another of its options, or to the first or the last axis."""
    for spec in schema.attrs:
        is_axis = bool({"axis", "axes"} & set(spec.types))
        for value in options(spec) or ((0, -1) if is_axis else ()):
            if np.ravel(attrs[spec.name]).tolist() != [value]:
                yield attrs | {spec.name: value}


def other_dtypes(schema: Schema, attrs: Attrs) -> Iterator[Attrs]:
    for spec in schema.attrs:
        if spec.types == ("dtype",) and not spec.choices and attrs[spec.name] != "float64":
            yield attrs | {spec.name: "float64"}


def other_numbers(schema: Schema, attrs: Attrs) -> Iterator[Attrs]:
    """Numbers keep what a spec may assume and cannot say.

    That is a float's sign, order and side of 1, and the parity of an int other than 0 and 1.
    """
    floats: dict[Attr, float] = {}
    wholes: dict[Attr, int] = {}
    lists: Attrs = {}
    for spec in schema.attrs:
        value, types = attrs[spec.name], set(spec.types)
        if spec.choices:
            continue
        if isinstance(value, list | tuple) and types & {"int_array", "float_array"}:
            if all(type(item) in (int, float) for item in value):
                lists[spec.name] = tuple(_other_item(spec, item) for item in value)
        elif value is None and types & {"int", "scalar", "number"}:
            wholes[spec] = 1
        elif type(value) is int and types & {"int", "scalar", "number"}:
            wholes[spec] = value
        elif value is None and "float" in types:
            floats[spec] = 1.0
        elif type(value) in (int, float) and types & {"float", "scalar", "number"}:
            floats[spec] = value
    changes = [_other_floats(floats, is_greater=False), _other_floats(floats, is_greater=True)]
    changes += [{spec.name: _stepped(spec, value, 2) for spec, value in wholes.items()}, lists]
    changes += [{s.name: _stepped(s, value, 1)} for s, value in wholes.items() if value in (0, 1)]
    if any(spec.dtypes and not set(spec.dtypes) - set(GROUPS["integer"]) for spec in schema.inputs):
        # A negative number may stand for no label, as `ignore_index` does. Drawn ones are small.
        changes += [{s.name: 1} for s, value in wholes.items() if value < 0 and s.max is None]
    for change in changes:
        if any(attrs[name] != value for name, value in change.items()):
            yield attrs | change


def _other_floats(floats: Mapping[Attr, float], *, is_greater: bool) -> Attrs:
    """All differ, none is so small that it has no effect, and most are exact in float32."""
    changed: Attrs = {}
    for rank, spec in enumerate(sorted(floats, key=lambda spec: abs(floats[spec]))):
        value = floats[spec]
        fraction = round(64 * (rank + (1.2 if is_greater else 0.7)) / (len(floats) + 0.7)) / 64
        size = 2.0 if math.isinf(value) or math.isnan(value) else abs(value)
        if size > 1 or (size == 1 and is_greater):
            size = size * (1.5 if is_greater else 1.125) + fraction / 4
        else:
            size = fraction
        changed[spec.name] = _within(spec, -size if value < 0 else size, value, fraction)
    return changed


def _within(spec: Attr, wanted: float, shown: float, fraction: float) -> float:
    """Not at a limit, where a formula may well divide by 0."""
    low = -math.inf if spec.min is None else spec.min
    high = math.inf if spec.max is None else spec.max
    if low < wanted < high:
        return wanted
    if math.isinf(low):
        low = high - max(abs(high - shown), 1)
    if math.isinf(high):
        high = low + max(abs(shown - low), 1)
    return low + (high - low) * fraction


def _stepped(spec: Attr, value: int, step: int) -> int:
    for each in (value + step, value - step, value + 1, value - 1):
        if (spec.min is None or each >= spec.min) and (spec.max is None or each <= spec.max):
            return each
    return value


def _other_item(spec: Attr, item: Any) -> Any:
    if "float_array" in spec.types:
        return _within(spec, item * 0.75, item, 0.375)
    return _stepped(spec, item, 2)
