"""The inverses of sine, cosine and tangent: a multiple of pi / 2, plus or minus a short arc."""

import math

from opsmith_runtime.backends.cpu.llvm.values import (
    Value,
    at_least,
    at_most,
    fma,
    intrinsic,
    matched,
    where,
)
from opsmith_runtime.backends.cpu.vector.coefficients import ASIN, ATAN
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, flip_sign, sign_bit
from opsmith_runtime.backends.cpu.vector.polynomial import polynomial


def asin(x: Value) -> Value:
    outer, chord, excess = _arc(abs(x))
    lead = where(outer, -chord, abs(x))
    offset = where(outer, math.pi / 2, x.like(0))
    return flip_sign(offset + fma(lead, excess, lead), sign_bit(x))


def acos(x: Value) -> Value:
    outer, chord, excess = _arc(abs(x))
    lead = where(outer, flip_sign(chord, sign_bit(x)), -x)
    offset = where(outer, where(x < 0, math.pi, x.like(0)), math.pi / 2)
    return offset + fma(lead, excess, lead)


def atan(x: Value) -> Value:
    size = abs(x)
    angle = _atan_to_one(at_most(size, 1) / at_least(size, 1))
    return flip_sign(where(size > 1, math.pi / 2 - angle, angle), sign_bit(x))


def atan2(y: Value, x: Value) -> Value:
    y, x = matched(y, x)
    rise, run = abs(y), abs(x)
    steep = rise > run
    slope = where(steep, run, rise) / where(steep, rise, run)
    # Two zeros, or two infinities, have an angle though they have no ratio.
    slope = where(rise == run, where(run == 0, 0, x.like(1)), slope)
    angle = flip_sign(_atan_to_one(slope), sign_bit(x))
    axis = where(x.view(FORMATS[x.dtype].signed) < 0, math.pi, x.like(0))
    return flip_sign(where(steep, math.pi / 2 - angle, axis + angle), sign_bit(y))


def _arc(size: Value) -> tuple[Value, Value, Value]:
    """Whether `size` is past 1 / 2, the chord of the arc `acos(size)`, and an excess.

    Past 1 / 2, `acos(size) = chord * (1 + excess)`. Up to it, `asin(size) = size * (1 + excess)`.
    """
    half_chord_squared = fma(size, -0.5, 0.5)
    square = at_most(_square(size), half_chord_squared)
    excess = square * polynomial(square, ASIN[size.dtype])
    return size > 0.5, intrinsic("sqrt", fma(size, -2, 2)), excess


def _atan_to_one(slope: Value) -> Value:
    square = _square(slope)
    # Near 1 the terms shrink slowly and alternate, so long even and odd chains would cancel.
    return fma(slope, square * polynomial(square, ATAN[slope.dtype], leading_terms=8), slope)


def _square(x: Value) -> Value:
    """With a floor that is too small to count, and keeps it from being subnormal."""
    return fma(x, x, FORMATS[x.dtype].epsilon ** 2)
