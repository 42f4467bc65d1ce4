"""The key under which a call's plan is kept."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np
from numpy import ndarray

from opsmith_runtime import backends, bridges, unrolling
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.errors import DeviceError, OpError
from opsmith_runtime.schema import Attr, Input, Schema

_LONGEST_ATTR = 4096


def describe_input(value: Any) -> object:
    """All that a plan may assume of an input. For a strange one, a key that never recurs."""
    kind = type(value)
    if kind is ndarray:
        return value.dtype, value.shape, value.strides
    if kind is float or kind is bool or kind is complex or value is None:
        return kind
    if kind in bridges.seen:
        return kind
    if kind is int:
        # This much decides which integer dtypes hold it.
        return value < 0, (~value if value < 0 else value).bit_length()
    if isinstance(value, np.generic):
        return kind, value.dtype
    backend = None if isinstance(value, ndarray) else backends.owner(value)
    if backend is None:
        return object()
    return kind, backend.device_of(value), value.dtype, value.shape, value.strides


def describe_out(out: Any) -> object:
    if type(out) is list or type(out) is tuple:
        return type(out), *map(describe_out, out)
    return describe_input(out)


def describe_attr(value: Any) -> object:
    """An attr's value, told apart from equal ones of other types, and 0.0 from -0.0."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is float or kind is bool:
        return kind, value or repr(value)
    if kind is list or kind is tuple:
        return list, *[each if type(each) is int else describe_attr(each) for each in value]
    if isinstance(value, np.generic):
        return kind, value.tobytes()
    if isinstance(value, np.dtype | type):
        return kind, value
    if kind is complex:
        return kind, repr(value)
    backend = backends.owner(value)
    if backend is None:
        with suppress(DeviceError):
            return backends.device(value)
    if backend is None or kind is not backend.array_type or value.size > _LONGEST_ATTR:
        return object()
    content = backend.to_host(value).tobytes()
    return kind, backend.device_of(value), value.dtype, value.shape, content


def keyed(
    schema: Schema,
    lookup: Callable[[Any], Function | None],
    miss: Function,
    late: Collection[Attr] = (),
    *,
    by_out: bool = True,
) -> Function:
    """A function of an op's arguments and `out` that runs its plan, or else `miss(key, ...)`.

    A plan takes `out`, the inputs, and the `late` attrs, of which its key has only the types.
    """
    inputs = unrolling.numbered("x", schema.inputs)
    attrs = unrolling.numbered("a", schema.attrs)
    # A body that takes any layout has one plan for all.
    by_strides = any(k.is_formula or k.layout != "any" for k in schema.kernels)
    lines = [line for x, spec in inputs.items() for line in _input_lines(x, spec, by_strides)]
    lines += [line for a, spec in attrs.items() for line in _attr_lines(a, spec, spec in late)]
    parts = [f"k{name}" for name in (*inputs, *attrs)]
    parts += ["None if out is None else describe_out(out)"] * by_out
    arguments = [*inputs, *attrs, "out"]
    passed = ["out", *inputs, *(a for a, spec in attrs.items() if spec in late)]
    lines += [
        f"key = ({''.join(part + ', ' for part in parts)})",
        "plan = lookup(key)",
        f"if plan is None: return miss(key, {', '.join(arguments)})",
        f"try: return plan({', '.join(passed)})",
        "except OpError as error: error.blame(name); raise",
    ]
    used = {name: value for name, value in _NAMES.items() if any(name in line for line in lines)}
    return unrolling.function(arguments, lines, name=schema.name, lookup=lookup, miss=miss, **used)


_NAMES = {
    **{f.__name__: f for f in (describe_attr, describe_input, describe_out)},
    "OpError": OpError,
    "ndarray": ndarray,
    "DTypeMeta": type(np.dtype),
    # True and False equal 1 and 0.
    "YES": object(),
    "NO": object(),
}


def _input_lines(x: str, spec: Input, by_strides: bool) -> list[str]:
    def described(name: str) -> str:
        usual = f"({name}.dtype, {name}.shape{f', {name}.strides' * by_strides})"
        other = f"float if type({name}) is float else describe_input({name})"
        if spec.number:
            is_number = f"type({name}) in (bool, int, float, complex)"
            other = f"(describe_attr({name}),) if {is_number} else {other}"
        return f"{usual} if type({name}) is ndarray else {name} if {name} is None else {other}"

    if not spec.list:
        return [f"k{x} = {described(x)}"]
    return [
        f"if type({x}) is list or type({x}) is tuple:",
        f" k{x} = []",
        f" for each in {x}: k{x}.append({described('each')})",
        f" k{x} = tuple(k{x})",
        f"else: k{x} = None if {x} is None else object()",
    ]


def _attr_lines(a: str, spec: Attr, is_late: bool) -> list[str]:
    """The likely values of its type are told apart in place, and the rest by `describe_attr`."""
    if is_late:
        return [
            f"k{a} = type({a})",
            f"if k{a} is not float and k{a} is not int: k{a} = (describe_attr({a}),)",
        ]
    types, lines = set(spec.types), [f"if {a} is None: k{a} = None"]
    if "bool" in types:
        lines += [f"elif {a} is False: k{a} = NO", f"elif {a} is True: k{a} = YES"]
    if "dtype" in types:
        lines += [f"elif type(type({a})) is DTypeMeta or type({a}) is type: k{a} = {a}"]
    if types & {"str", "dtype", "device"}:
        lines += [f"elif type({a}) is str: k{a} = {a}"]
    if types & {"axes", "int_array"}:
        lines += [
            f"elif type({a}) is tuple:",
            f" k{a} = {a}",
            f" for each in {a}:",
            f"  if type(each) is not int: k{a} = describe_attr({a}); break",
        ]
    lines += [f"elif type({a}) is int: k{a} = {a}"]
    if types & {"float", "scalar", "number"}:
        lines += [f"elif type({a}) is float and {a}: k{a} = (float, {a})"]
    return [*lines, f"else: k{a} = describe_attr({a})"]
