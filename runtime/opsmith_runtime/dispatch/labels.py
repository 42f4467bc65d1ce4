"""Ops pair elements by position. That is refused where an array's labels would pair them otherwise.

Labels are a table's index and columns, or the names and coordinates of an array's dimensions.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import bridges, signatures
from opsmith_runtime.dispatch.attributes import offered
from opsmith_runtime.errors import ShapeError
from opsmith_runtime.schema import Input, Schema

_UNLABELLED = {np.ndarray, float, int, bool, type(None)}
# NumPy refuses a deeper list.
MAX_RANK = 64


class Axis(NamedTuple):
    """Without a `name` or an `index`, it agrees with any."""

    size: int
    name: Hashable
    index: Any


class Labelled(NamedTuple):
    name: str
    axes: tuple[Axis, ...]


def has_dims(value: Any, has: frozenset[str]) -> bool:
    return "dims" in has and isinstance(value.dims, tuple)


def _axes(value: Any, depth: int = MAX_RANK) -> tuple[Axis, ...]:
    if type(value) in _UNLABELLED:
        return ()
    if isinstance(value, list | tuple):  # Its items are held against each other as it is converted.
        inner = _axes(value[0], depth - 1) if value and depth else ()
        return inner and (Axis(len(value), None, None), *inner)
    has = offered(value)
    if has_dims(value, has):
        indexes = value.indexes if "indexes" in has else {}
        pairs = zip(value.shape, value.dims, strict=True)
        return tuple(Axis(size, name, indexes.get(name)) for size, name in pairs)
    # A lazy table would compute its index.
    if "axes" in has and "isna" in has and "__dask_graph__" not in has:
        return tuple(Axis(len(index), None, index) for index in value.axes)
    return ()


def of(named: Iterable[tuple[str, Any]]) -> list[Labelled]:
    """Those of some named values that have labels."""
    return [Labelled(name, axes) for name, value in named if (axes := _axes(value))]


def among(specs: Sequence[Input], values: Sequence[Any]) -> list[Labelled]:
    """The inputs that have labels, those of a list one by one."""
    named = []
    for spec, value in zip(specs, values, strict=False):
        is_list = spec.list and isinstance(value, list | tuple)
        for at, item in enumerate(value if is_list else [value]):
            if type(item) not in _UNLABELLED and type(item) not in bridges.seen:
                named.append((f"{spec.name}[{at}]" if is_list else spec.name, item))
    return of(named) if named else []


def check(schema: Schema, inputs: Sequence[Any], attrs: Sequence[Any]) -> None:
    """Refuse a call that pairs axes whose labels differ."""
    if len(inputs) == 1 and not schema.inputs[0].list:
        return
    arrays = among(schema.inputs, inputs)
    if len(arrays) < 2:
        return
    pairs = zip(schema.attrs, attrs, strict=True)
    starts = [value for spec, value in pairs if spec.name == schema.align]
    is_shifted = any(type(start) is not int or start != -1 for start in starts)
    if len(inputs) == 1:  # The items of a list, which may differ in length along some axis.
        _check(arrays, [list(enumerate(_sizes(each))) for each in arrays])
    elif is_shifted or schema.has_lists or not (schema.has_formula or schema.signature):
        check_by_length(arrays)
    else:
        names = [spec.name for spec in schema.inputs]
        cores = dict(zip(names, signatures.of(schema).inputs, strict=True))
        _check(arrays, [_broadcast_roles(each, cores[each.name]) for each in arrays])


def check_gradients(inputs: Sequence[Labelled], gradients: Sequence[Labelled]) -> None:
    """A result has no labels, so those of its gradient are held against the inputs'."""
    for pair in product(inputs, gradients):
        is_alike = _sizes(pair[0]) == _sizes(pair[1])
        (check_broadcast if is_alike else check_by_length)(pair)


def check_broadcast(arrays: Sequence[Labelled]) -> None:
    _check(arrays, [_broadcast_roles(each, ()) for each in arrays])


def check_by_length(arrays: Sequence[Labelled]) -> None:
    """For an op that does not say which axes it pairs: it may pair any two of one length."""
    _check(arrays, list(map(_sizes, arrays)))


def _sizes(array: Labelled) -> list[int]:
    return [axis.size for axis in array.axes]


def _broadcast_roles(array: Labelled, core: Sequence[str]) -> list[Hashable]:
    """A leading axis pairs by its place from the last one, and a signature's by its size's name."""
    return [*range(len(core) - len(array.axes), 0), *core]


def _check(arrays: Sequence[Labelled], roles: Sequence[Sequence[Hashable]]) -> None:
    """Axes of different arrays that have one role must agree."""
    met: dict[Hashable, dict[Hashable, tuple[str, Axis]]] = {}
    for (name, axes), own in zip(arrays, roles, strict=True):
        pairs = list(zip(own, axes, strict=False))
        for role, axis in pairs:
            for other in met.get(role, {}).values():
                _agree(*other, name, axis)
        for at, (role, axis) in enumerate(pairs):
            # One of each sort stands for the others, so a long list costs no more than its length.
            sort = (at, axis.name is None, axis.index is None)
            met.setdefault(role, {}).setdefault(sort, (name, axis))


def _agree(first: str, a: Axis, second: str, b: Axis) -> None:
    if a.name is not None and b.name is not None and a.name != b.name:
        raise ShapeError(
            f"the dimension {a.name!r} of {first} would meet {b.name!r} of {second}, since ops"
            " go by position; broadcast them to the same dimensions first, or pass their .values"
        )
    if a.index is not None and b.index is not None and not a.index.equals(b.index):
        raise ShapeError(
            f"{first} and {second} have different labels, and ops go by position;"
            " align them first, or pass their .values"
        )
