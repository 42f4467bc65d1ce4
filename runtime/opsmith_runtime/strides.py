"""Arithmetic on shapes and byte strides."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Strides: TypeAlias = tuple[int, ...]


class Dimension(NamedTuple):
    """A loop over several operands: its length, and each operand's stride."""

    size: int
    strides: Strides


def broadcast_strides(own: Sequence[int], strides: Strides, shape: Sequence[int]) -> Strides:
    """The strides along `shape` of an array of shape `own`, with 0 where it repeats."""
    kept = [stride if size > 1 else 0 for size, stride in zip(own, strides, strict=True)]
    return (0,) * (len(shape) - len(own)) + tuple(kept)


def memory_order(shape: Sequence[int], operands: Sequence[Strides | None]) -> list[int]:
    """The axes from slowest to fastest: as in the full-size operands if they agree, else C's."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    orders = {
        tuple(sorted(long, key=lambda axis: -abs(strides[axis])))
        for strides in operands
        if strides and all(strides[axis] for axis in long)
    }
    chosen = iter(orders.pop() if len(orders) == 1 else long)
    return [next(chosen) if size > 1 else axis for axis, size in enumerate(shape)]


def dense_strides(
    shape: Sequence[int], itemsize: int, order: Sequence[int] | None = None
) -> Strides:
    """The strides of an array without gaps. `order` is as from `memory_order`; by default C's."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def coalesce(
    shape: Sequence[int], operands: Sequence[Strides | None], leader: int = -1
) -> list[Dimension]:
    """The fewest loops that cover `shape`, outermost first, in one operand's memory order."""
    loops = [
        Dimension(size, tuple(strides[axis] if strides else 0 for strides in operands))
        for axis, size in enumerate(shape)
        if size > 1
    ]
    merged: list[Dimension] = []
    for inner in sorted(loops, key=lambda loop: -abs(loop.strides[leader])):
        if merged and merged[-1].strides == tuple(s * inner.size for s in inner.strides):
            inner = Dimension(merged.pop().size * inner.size, inner.strides)
        merged.append(inner)
    return merged
