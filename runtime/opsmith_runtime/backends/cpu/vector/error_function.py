"""The error function and its kin, each by one formula over the whole line."""

import math

from opsmith_runtime.backends.cpu.llvm.values import Value, at_least, at_most, fma, intrinsic, where
from opsmith_runtime.backends.cpu.vector.coefficients import (
    ERF,
    ERFC,
    ERFC_DENOMINATOR,
    EXP,
    EXPM1_FOR_ERFC,
    LN2_PARTS,
    NDTR,
    NDTR_DENOMINATOR,
)
from opsmith_runtime.backends.cpu.vector.exact import fused
from opsmith_runtime.backends.cpu.vector.exponential import HEADROOM, LN2, nearest_multiple
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, flip_sign, power_of_two, sign_bit
from opsmith_runtime.backends.cpu.vector.polynomial import polynomial


def erf(x: Value) -> Value:
    """`y / sqrt(c + y**2)`, which is odd and levels off at 1 whatever the error in `y`."""
    if x.dtype == "float32":
        x = at_most(at_least(x, -4), 4)
        square = x * x
        return _level_off(fma(x * square, polynomial(square, ERF[x.dtype]), x), 1)
    # A slope of 1 is cheaper, but its roundings peak together, which float64 has no room for.
    a, slope = at_most(abs(x), 6), 7 / 8
    square = a * a
    y = fused(a, slope, a * square * polynomial(square, ERF[x.dtype]))
    return flip_sign(_level_off(y, slope), sign_bit(x))


def erfc(x: Value) -> Value:
    """`exp(g - x**2) / (1 + 1.625 * x)` for `x >= 0`.

    A plain ratio in place of `exp(g)` would save a division but miss 3 ULP. `g` is small, so its
    rounding errors hardly show.
    """
    offset = FORMATS[x.dtype].bias + HEADROOM
    a = at_most(abs(x), math.sqrt(offset * LN2))
    g_over_a = polynomial(a, ERFC[x.dtype]) / polynomial(a, ERFC_DENOMINATOR[x.dtype])
    # n does not wait for g, which widens the range of r.
    n, rounded = nearest_multiple(a * a, -LN2, offset)
    high, low = LN2_PARTS[x.dtype]
    r = fma(g_over_a, a, n * -low) - fused(a, a, n * high)
    factor = 2.0**-HEADROOM / fused(a, 1.625, 1)
    tail = fused(factor, fused(r * r, polynomial(r, EXPM1_FOR_ERFC[x.dtype]), r), factor)
    return abs(fma(tail, power_of_two(rounded), where(x < 0, x.like(-2), 0)))


def ndtr(x: Value) -> Value:
    """The normal distribution function. It leaves `x * x` rounded, and so costs half of `erfc`.

    Far below 0, the relative error thus grows to `x * x` ULP, as from one ULP in `x` itself.
    """
    offset = FORMATS[x.dtype].bias + HEADROOM
    a = at_most(abs(x), math.sqrt(2 * offset * LN2))
    square = a * a
    n, rounded = nearest_multiple(square, -2 * LN2, offset)
    series = [c * (-0.5) ** k * 2.0**-HEADROOM for k, c in enumerate((1, *EXP[x.dtype]))]
    above = polynomial(fma(n, 2 * LN2, square), series) * polynomial(a, NDTR[x.dtype])
    tail = above / polynomial(a, NDTR_DENOMINATOR[x.dtype]) * power_of_two(rounded)
    return where(x > 0, 1 - tail, tail)


def _level_off(y: Value, slope: float) -> Value:
    return y / intrinsic("sqrt", fused(y, y, math.pi / 4 * slope**2))
