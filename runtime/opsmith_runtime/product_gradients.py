"""The gradient of a running product, by array code that neither divides nor leaves the range.

For `y[j] = x[0] * ... * x[j]` with cotangents `d`, it is `before[i] * after[i]`, where

    before[i] = x[i - 1] * before[i - 1]
    after[i] = x[i + 1] * after[i + 1] + d[i]

An infinity counts as a very large number, so its product with 0 is 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from opsmith_runtime.quiet import quiet

_INFINITE_EXPONENT = 2.0**32
_ZERO_EXPONENT = -(2.0**100)


def running_product_gradient(xp: ModuleType, x: Any, d: Any) -> Any:
    """Along the first axis of two float64 arrays. It does not wait for a device."""
    return quiet().run(_gradient, xp, x, d)


def _gradient(xp: ModuleType, x: Any, d: Any) -> Any:
    first = xp.zeros(x.shape)
    first[:1] = 1
    before = _recurrence(_Wide.of(xp, xp.roll(x, 1, 0)), _Wide.of(xp, first))
    after = _recurrence(_Wide.of(xp, xp.roll(x[::-1], 1, 0)), _Wide.of(xp, d[::-1]))
    return (before * after[::-1]).times_power_of_two(0.0)


def _recurrence(a: _Wide, b: _Wide) -> _Wide:
    """`s[0] = b[0]` and `s[i] = a[i] * s[i - 1] + b[i]`, by cyclic reduction. It overwrites `b`."""
    length = len(b.significand)
    if length > 1:
        even, odd = slice(0, length - 1, 2), slice(1, None, 2)
        b[odd] = _recurrence(a[odd] * a[even], a[odd] * b[even] + b[odd])
        b[2::2] = a[2::2] * b[1:-1:2] + b[2::2]
    return b


@dataclass(frozen=True)
class _Wide:
    """Numbers `significand * 2**exponent`, with whole exponents of any size held as floats."""

    xp: ModuleType
    significand: Any
    exponent: Any

    @staticmethod
    def of(xp: ModuleType, x: Any) -> _Wide:
        is_infinite = xp.isinf(x)
        finite = xp.where(is_infinite, xp.sign(x), x)
        return _Wide(xp, finite, is_infinite * _INFINITE_EXPONENT).normalised()

    def normalised(self) -> _Wide:
        significand, shift = self.xp.frexp(self.significand)
        exponent = self.xp.where(significand == 0, _ZERO_EXPONENT, self.exponent + shift)
        return _Wide(self.xp, significand, exponent)

    def times_power_of_two(self, shift: Any) -> Any:
        exponent = (self.exponent + shift).clip(-1100, 1100)
        return self.xp.ldexp(self.significand, exponent.astype("int32"))

    def __getitem__(self, at: slice) -> _Wide:
        return _Wide(self.xp, self.significand[at], self.exponent[at])

    def __setitem__(self, at: slice, value: _Wide) -> None:
        self.significand[at], self.exponent[at] = value.significand, value.exponent

    def __mul__(self, other: _Wide) -> _Wide:
        product = self.significand * other.significand
        return _Wide(self.xp, product, self.exponent + other.exponent).normalised()

    def __add__(self, other: _Wide) -> _Wide:
        exponent = self.xp.maximum(self.exponent, other.exponent)
        shift = -exponent
        total = self.times_power_of_two(shift) + other.times_power_of_two(shift)
        return _Wide(self.xp, total, exponent).normalised()
