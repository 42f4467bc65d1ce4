"""Named infer rules, which are in scope in every `infer_meta`."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.errors import AttrError, AxisError, DTypeError, ShapeError
from opsmith_runtime.meta import Meta
from opsmith_runtime.unknowns import Unknown

__all__ = [
    "agreed",
    "broadcast",
    "checked_axes",
    "holding",
    "known",
    "reduced",
    "resized",
    "result_type",
    "same",
]


def known(size: Any) -> bool:
    """Whether a dimension is a number."""
    return isinstance(size, int) or (isinstance(size, Unknown) and size.is_number)


def checked_axes(axes: int | Sequence[int], rank: int, name: str = "axis") -> tuple[int, ...]:
    """One axis or several, all different and within a rank, made non-negative."""
    given = (axes,) if isinstance(axes, int) else tuple(axes)
    for axis in given:
        if not -rank <= axis < rank:
            raise AxisError(f"{name} {axis} is out of range for {rank} dimension(s)")
    inside = tuple(axis % rank for axis in given)
    if len(set(inside)) < len(inside):
        raise AttrError(f"{name} {given} names an axis twice")
    return inside


def same(x: Meta, dtype: Any = None) -> Meta:
    """The shape of `x`, with its dtype or another."""
    return x if dtype is None else Meta(x.shape, dtype)


def resized(x: Meta, axis: int, size: Any) -> Meta:
    """`x` with another size along one axis."""
    shape = list(x.shape)
    shape[axis] = size
    return Meta(shape, x.dtype)


def reduced(
    x: Meta, axis: int | Iterable[int] | None = None, keepdims: bool = False, dtype: Any = None
) -> Meta:
    """`x` without some axes, by default all, or with 1 in their place."""
    listed = range(x.ndim) if axis is None else [axis] if isinstance(axis, int) else list(axis)
    if any(not -x.ndim <= each < x.ndim for each in listed):
        raise ShapeError(f"axis {axis} is out of range for shape {x.shape}")
    axes = {each % x.ndim for each in listed}
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    return Meta(shape, x.dtype if dtype is None else dtype)


def holding(shape: Iterable[Any], value: Any, dtype: Any) -> Meta:
    """A meta whose dtype must hold a number: exactly, unless it is a floating or a complex one."""
    meta, number = Meta(shape, dtype), value.item() if hasattr(value, "item") else value
    name = dtypes.name_of(meta.dtype)
    kind = dtypes.KIND[name]
    if kind == "T":
        raise DTypeError("the dtype must be bool or numeric")
    if isinstance(number, complex):
        fits = kind in "bc"
    elif kind in "iu":
        fits = number % 1 == 0 and dtypes.fits(number, name)
    else:
        fits = isinstance(number, float) or abs(number) <= sys.float_info.max
    if not fits:
        raise AttrError(f"{name} cannot hold the value {number!s:.40}")
    return meta


def result_type(*values: Any) -> Any:
    """The promoted dtype of metas, arrays and Python scalars. None is passed over."""
    strong = [dtypes.name_of(value.dtype) for value in values if hasattr(value, "dtype")]
    weak = [dtypes.PYTHON_DEFAULT[type(v)] for v in values if type(v) in dtypes.PYTHON_DEFAULT]
    return dtypes.named(dtypes.promote(strong, weak))


def broadcast(*metas: Meta | None, dtype: Any = None) -> Meta:
    """NumPy's broadcast shape, with the promoted dtype or another. None is passed over."""
    shape = broadcast_shapes([meta.shape for meta in metas if meta is not None])
    return Meta(shape, result_type(*metas) if dtype is None else dtype)


def broadcast_shapes(shapes: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    result = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis]
        # Not a set: a symbolic size may equal an int, and does not hash as it.
        numbers = [size for size in sizes if known(size) and size != 1]
        others = [size for size in sizes if not known(size)]
        if any(size != numbers[0] for size in numbers[1:]):
            raise ShapeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(numbers[0] if numbers else common_size(others) if others else 1)
    return tuple(result)


def common_size(sizes: Sequence[Any]) -> Any:
    """The size that all of these are known to be, or else an unknown one."""
    first = sizes[0]
    if isinstance(first, Unknown):
        return first if all(map(first.is_same, sizes)) else Unknown()
    return first if all(type(s) is type(first) and s == first for s in sizes) else Unknown()


def agreed(metas: Sequence[Meta], apart_from: int | None = None) -> Meta:
    """The shape that all of `metas` must have, and their promoted dtype.

    Along the axis `apart_from` they may differ, and the size is the first one's.
    """
    first = metas[0].shape
    for meta in metas:
        if meta.ndim != len(first):
            raise ShapeError(f"shapes {first} and {meta.shape} differ in rank")
    shape = list(first)
    for axis in range(len(first)):
        if apart_from is not None and axis == apart_from % len(first):
            continue
        sized = [meta.shape for meta in metas if known(meta.shape[axis])]
        for other in sized:
            if other[axis] != sized[0][axis]:
                raise ShapeError(f"shapes {sized[0]} and {other} differ along axis {axis}")
        named = [meta.shape for meta in metas if getattr(meta.shape[axis], "name", None)]
        shape[axis] = (sized or named or [first])[0][axis]
    return Meta(shape, result_type(*metas))
