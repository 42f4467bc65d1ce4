"""Writes nests of loops, innermost first, as the structs of `cuda/layouts.cuh`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith_runtime.strides import Dimension


def reach(nest: Sequence[Dimension]) -> int:
    """A bound on the distance in bytes between two elements of one array."""
    spans = ([abs(stride) * (loop.size - 1) for stride in loop.strides] for loop in nest)
    return max(map(sum, zip(*spans, strict=True)))


def length(size: int, index: np.dtype[Any]) -> list[int]:
    """The words of a `Length`, for Granlund and Montgomery's division by an invariant integer."""
    divisor = max(size, 1)
    shift = (divisor - 1).bit_length()
    return [size, 2 ** (8 * index.itemsize) * (2**shift - divisor) // divisor + 1, shift]


def strided(nest: Sequence[Dimension], index: np.dtype[Any]) -> list[int]:
    """The words of a `Strided`."""
    words = [math.prod(loop.size for loop in nest)]
    for loop in nest:
        words += length(loop.size, index)
    for strides in zip(*(loop.strides for loop in nest), strict=True):
        words += [stride % 2 ** (8 * index.itemsize) for stride in strides]
    return words


def struct(words: Sequence[int], index: np.dtype[Any]) -> np.ndarray[Any, Any]:
    # CuPy passes a host array by value if it has one element.
    return np.array(words, index).view(f"V{len(words) * index.itemsize}")
