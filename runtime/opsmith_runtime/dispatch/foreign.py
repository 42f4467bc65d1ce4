"""Refuses other libraries' arrays whose bare numbers would mislead, or would first be computed.

They are known by what they offer, so no library is imported or named.
"""

from collections import deque
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from opsmith_runtime import backends
from opsmith_runtime.dispatch import labels
from opsmith_runtime.dispatch.attributes import offered
from opsmith_runtime.errors import DTypeError

_PLAIN = frozenset(
    {bool, int, float, complex, str, type(None), np.ndarray, *np.sctypeDict.values()}
)
_SEQUENCES = frozenset({list, tuple})


def is_plain(kind: type) -> bool:
    return kind in _PLAIN


def holds_only_plain(items: Collection[Any]) -> bool:
    """Whether nested lists have only numbers and plain arrays. No Python runs for each item."""
    for _ in range(labels.MAX_RANK):
        if _PLAIN.issuperset(map(type, items)):
            return True
        if not _SEQUENCES.issuperset(map(type, items)):
            return False
        items = list(chain.from_iterable(items))
    return True


def check(name: str, value: Any, code: str = "") -> None:
    """Refuse a value, or nested lists with one. `code` spells it in a remedy, if `name` cannot."""
    if not isinstance(value, list | tuple | deque):
        if objection := _objection(value, code or name):
            raise DTypeError(f"{name} {objection}")
    elif not holds_only_plain(value):
        items = list(_items(name, value, labels.MAX_RANK))
        for item_name, item in items:
            check(item_name, item)
        labels.check_broadcast(labels.of(items))


def _items(name: str, sequence: Collection[Any], depth: int) -> Iterator[tuple[str, Any]]:
    """Those of nested lists that are not plain, with their names."""
    for index, item in enumerate(sequence if depth else ()):
        if isinstance(item, list | tuple | deque):
            yield from _items(f"{name}[{index}]", item, depth - 1)
        elif type(item) not in _PLAIN:
            yield f"{name}[{index}]", item


def _objection(value: Any, code: str) -> str | None:
    """What is wrong with taking only its numbers, and the remedy."""
    kind: type = type(value)
    if kind in _PLAIN:
        return None
    has = offered(value)
    for attribute in has & {"unit", "units"}:
        if (unit := getattr(value, attribute)) is not None:
            return (
                f"has the unit '{unit}', which would be lost; pass its bare numbers, in the unit"
                " that you want"
            )
    if "mask" in has and value.mask is not None and not callable(value.mask):
        remedy = f"{code}.filled(value)" if "filled" in has else "its data, with the gaps filled"
        return f"is a masked array, whose mask would be lost; pass {remedy}"
    if labels.has_dims(value, has) and "data" in has:
        return _objection(value.data, f"{code}.data")
    if _is_lazy(value, has):
        return f"is lazy, and would be computed here; pass {code}.compute()"
    if dense := has & {"toarray", "todense"}:
        return f"is sparse; pass {code}.{min(dense)}()"
    if _has_missing_values(value, has):
        return "has missing values, which would become NaN; fill them or drop them first"
    if _takes_over_numpy(kind) and (isinstance(value, np.ndarray) or not backends.owner(value)):
        return (
            f"is a {kind.__name__}, which gives NumPy's functions a meaning of its own;"
            f" for its bare numbers, pass np.asarray({code})"
        )
    return None


def _is_lazy(value: Any, has: frozenset[str]) -> bool:
    if "__dask_graph__" not in has:
        return "compute" in has and not isinstance(value, np.ndarray)
    # To make the graph of an expression, Dask may compute a part of it.
    return "expr" in has or value.__dask_graph__() is not None


def _has_missing_values(value: Any, has: frozenset[str]) -> bool:
    """Whether it has any that it marks apart from its numbers, as nullable and Arrow columns do."""
    if "isna" in has:
        kinds = value.dtypes if value.ndim == 2 else [value.dtype]
        nullable = [not isinstance(kind, np.dtype) for kind in kinds]
        return any(nullable) and bool((np.asarray(value.isna()) & nullable).any())
    for columns in has & {"itercolumns", "iter_columns"}:
        return any(_has_missing_values(each, offered(each)) for each in getattr(value, columns)())
    if "null_count" in has and "is_null" in has:
        return bool(value.null_count() if callable(value.null_count) else value.null_count)
    return False


@lru_cache(maxsize=256)
def _takes_over_numpy(kind: type) -> bool:
    """Containers such as tables have `__array_ufunc__` too, but only to label the result."""
    if not issubclass(kind, np.ndarray):
        return hasattr(kind, "__array_function__")
    protocols = ("__array_ufunc__", "__array_function__")
    return any(getattr(kind, each) is not getattr(np.ndarray, each) for each in protocols)
