"""The key under which a call's plan is kept."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray

from opsmith_runtime import backends
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.errors import OpError
from opsmith_runtime.schema import Attr, Schema

_LONGEST_ATTR = 4096


def describe_input(value: Any) -> object:
    """All that a plan may assume of an input. For a strange one, a key that never recurs."""
    kind = type(value)
    if kind is ndarray:
        return value.dtype, value.shape, value.strides
    if kind is float or kind is bool or kind is complex or value is None:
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


def describe_list(values: Any) -> object:
    if type(values) is not list and type(values) is not tuple:
        return None if values is None else object()
    return tuple(
        [
            (each.dtype, each.shape, each.strides)
            if type(each) is ndarray
            else describe_input(each)
            for each in values
        ]
    )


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
    backend = backends.owner(value)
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
    lists = tuple(spec.list for spec in schema.inputs)
    factory = _factory(lists, tuple(spec in late for spec in schema.attrs), by_out)
    return factory(schema.name, lookup, miss)  # type: ignore[no-any-return]


@cache
def _factory(lists: tuple[bool, ...], lateness: tuple[bool, ...], by_out: bool) -> Function:
    # Written out for each arity, since a loop over the arguments would double a small call's time.
    inputs = [f"x{index}" for index in range(len(lists))]
    attrs = [f"a{index}" for index in range(len(lateness))]
    late = [a for a, is_late in zip(attrs, lateness, strict=True) if is_late]
    parts = [
        f"describe_list({x})"
        if is_list
        else f"({x}.dtype, {x}.shape, {x}.strides) if type({x}) is ndarray else describe_input({x})"
        for x, is_list in zip(inputs, lists, strict=True)
    ]
    parts += [
        f"type({a}) if type({a}) is float or type({a}) is int else (describe_attr({a}),)"
        if a in late
        else f"{a} if {a} is None or type({a}) is int else describe_attr({a})"
        for a in attrs
    ]
    parts += ["None if out is None else describe_out(out)"] * by_out
    arguments = ", ".join([*inputs, *attrs, "out"])
    source = f"""
def factory(name, lookup, miss):
    def call({arguments}):
        key = ({"".join(part + ", " for part in parts)})
        plan = lookup(key)
        if plan is None:
            return miss(key, {arguments})
        try:
            return plan(out, {", ".join(inputs + late)})
        except OpError as error:
            error.blame(name)
            raise
    return call
"""
    made: dict[str, Function] = {}
    exec(compile(source, "<opsmith call>", "exec"), globals() | {"OpError": OpError}, made)
    return made["factory"]
