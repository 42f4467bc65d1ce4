"""The attributes by which another library's array tells what it holds beside its numbers."""

from functools import lru_cache
from typing import Any

_TELLING = frozenset(
    {
        *("unit", "units"),
        *("mask", "filled"),
        *("axes", "dims", "indexes", "data"),
        *("__dask_graph__", "compute", "expr"),
        *("toarray", "todense"),
        *("isna", "is_null", "null_count", "itercolumns", "iter_columns"),
    }
)


def offered(value: Any) -> frozenset[str]:
    """Those that it has. `hasattr` would also find a table's columns, and start a lazy graph."""
    kind: type = type(value)
    return _of_class(kind) | _TELLING.intersection(getattr(value, "__dict__", ()))


@lru_cache(maxsize=256)
def _of_class(kind: type) -> frozenset[str]:
    return _TELLING.intersection(name for base in kind.__mro__ for name in vars(base))
