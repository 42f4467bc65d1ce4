"""An array's shape and dtype without its data, with dimensions that may be named or unknown."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.errors import ShapeError
from opsmith_runtime.unknowns import Unknown


class Meta:
    """A shape and a dtype. A dimension is an int, a name, or None for one that is not known."""

    __slots__ = ("dtype", "shape")

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[Any], dtype: Any) -> None:
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise ShapeError(f"a shape is a sequence of dimensions, not {shape!r}")
        object.__setattr__(self, "shape", tuple(map(_dimension, shape)))
        object.__setattr__(self, "dtype", dtypes.named(dtypes.parse(dtype)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        """The number of elements, or None if it is not known."""
        size: Any = 1
        for dimension in self.shape:
            if dimension is None or isinstance(dimension, str):
                return 0 if 0 in self.shape else None
            size = size * dimension
        return size

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Meta cannot be changed; make a new one")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Meta) and (self.shape, self.dtype) == (other.shape, other.dtype)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"Meta({self.shape!r}, {dtypes.name_of(self.dtype)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Meta, (self.shape, dtypes.name_of(self.dtype))


def _dimension(value: Any) -> Any:
    if type(value) is not int:
        if value is None or isinstance(value, str | Unknown):
            return value
        if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value):
            raise ShapeError(f"a dimension is an int, a name or None, not {value!r}")
        value = operator.index(value)
    if value < 0:
        raise ShapeError(f"a dimension cannot be negative, and one is {value}")
    return value
