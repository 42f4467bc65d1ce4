"""Floats with an exponent of their own, whose sums and products neither overflow nor underflow."""

from __future__ import annotations

import math
from dataclasses import dataclass

from opsmith_runtime.formula.reals import Real, where

# Far below the exponent of any other number.
_EXPONENT_OF_ZERO = -100


def _base(x: Real) -> float:
    """A sixth of the exponent's range, so that a quotient of products of fractions is normal."""
    return math.ldexp(1, math.frexp(x.largest)[1] // 6)


def _scaled(x: Real, exponent: Real, steps: tuple[int, ...]) -> Real:
    """`x * base**exponent`, for an exponent that is limited to the sum of the steps."""
    for step in steps:
        up, down, factor = exponent >= step, exponent <= -step, x.like(_base(x) ** step)
        x = x * where(up, factor, where(down, x.like(_base(x) ** -step), 1))
        exponent = where(up, exponent - step, where(down, exponent + step, exponent))
    return x


@dataclass(frozen=True)
class Extended:
    """`fraction * base**exponent`. Nothing renormalises it, so it serves for a few operations."""

    fraction: Real
    exponent: Real

    @staticmethod
    def of(x: Real) -> Extended:
        exponent = where(x == 0, _EXPONENT_OF_ZERO, x.like(0))
        for step in (4, 2, 1):
            factor = _base(x) ** step
            is_large, is_small = abs(x) >= factor, abs(x) < 1 / factor
            x = x * where(is_large, 1 / factor, where(is_small, x.like(factor), 1))
            exponent = where(is_large, exponent + step, where(is_small, exponent - step, exponent))
        return Extended(x, exponent)

    def rounded(self) -> Real:
        return _scaled(self.fraction, self.exponent, (4, 4, 4, 2, 1))

    def __add__(self, other: Extended) -> Extended:
        gap = self.exponent - other.exponent
        first = gap > 0
        smaller = _scaled(where(first, other.fraction, self.fraction), -abs(gap), (4, 2, 1))
        total = where(first, self.fraction, other.fraction) + smaller
        return Extended(total, where(first, self.exponent, other.exponent))

    def __sub__(self, other: Extended) -> Extended:
        return self + Extended(-other.fraction, other.exponent)

    def __mul__(self, other: Extended) -> Extended:
        return Extended(self.fraction * other.fraction, self.exponent + other.exponent)

    def __truediv__(self, other: Extended) -> Extended:
        return Extended(self.fraction / other.fraction, self.exponent - other.exponent)
