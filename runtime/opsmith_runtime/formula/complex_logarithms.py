"""The logarithm of `a + bi`, and the inverse functions that are akin to it.

A zero's sign says on which side of a branch cut it lies. Values at infinities and NaNs are those of
the Array API, which follows Annex G of C99.
"""

import math
from collections.abc import Sequence

from opsmith_runtime.formula.complex_arithmetic import Pair, choose, larger_part, safe_scale, sqrt
from opsmith_runtime.formula.reals import Real, apply, where

_LN2 = math.log(2)


def _exact_square(x: Real) -> Pair:
    """The rounded square and the rest of it, from Dekker's halves."""
    digits = 1 - round(math.log2(x.eps))
    spread = x * (2.0 ** -(-digits // 2) + 1)
    high = spread - (spread - x)
    low = x - high
    return x * x, high * high - x * x + 2 * high * low + low * low


def _accurate_sum(terms: Sequence[Real]) -> Real:
    """As if in three times the precision: twice, each addition leaves its error as a term."""
    terms = list(terms)
    for at in [*range(1, len(terms))] * 2:
        x, y = terms[at - 1 : at + 1]
        total = x + y
        taken = total - x
        terms[at - 1 : at + 1] = (x - (total - taken)) + (y - taken), total
    return sum(terms[1:], terms[0])


def _plus_squares(first: Real, a: Real, b: Real) -> Real:
    """`first + a*a + b*b`, however much of it cancels."""
    return _accurate_sum([first, *_exact_square(a), *_exact_square(b)])


def _log_abs(a: Real, b: Real) -> Real:
    scale = safe_scale(a, b)
    offset = where(scale < 1, 2 * _LN2, where(scale > 1, a.like(4 * math.log(a.eps)), 0))
    return apply("log", apply("hypot", a * scale, b * scale)) + offset


def _log(a: Real, b: Real, norm_less_one: Real) -> Pair:
    is_near = abs(norm_less_one) < 0.75
    near = 0.5 * apply("log1p", where(is_near, norm_less_one, 0))
    return where(is_near, near, _log_abs(a, b)), apply("atan2", b, a)


def log(a: Real, b: Real) -> Pair:
    return _log(a, b, _plus_squares(a.like(-1), a, b))


def log1p(a: Real, b: Real) -> Pair:
    return _log(1 + a, b, _plus_squares(2 * a, a, b))


def log2(a: Real, b: Real) -> Pair:
    return tuple(part * math.log2(math.e) for part in log(a, b))


def log10(a: Real, b: Real) -> Pair:
    return tuple(part * math.log10(math.e) for part in log(a, b))


def _is_far(a: Real, b: Real) -> Real:
    """Whether 1 is nothing beside it."""
    return larger_part(a, b) > 1 / a.eps


def asin(a: Real, b: Real) -> Pair:
    """Kahan's method, by the roots of `1 - z` and `1 + z`."""
    (p, q), (r, s) = sqrt(1 - a, -b), sqrt(1 + a, b)
    near = apply("atan2", a, p * r - q * s), apply("asinh", p * s - q * r)
    far = apply("atan2", a, abs(b)), apply("copysign", _log_abs(a, b) + _LN2, b)
    re, im = choose(_is_far(a, b), far, near)
    return where(a == 0, a, re), where(abs(a) + abs(b) < a.eps, b, im)


def acos(a: Real, b: Real) -> Pair:
    near = 2 * apply("atan2", sqrt(1 - a, -b)[0], sqrt(1 + a, b)[0])
    re = where(_is_far(a, b), apply("atan2", abs(b), a), near)
    return where(a == 0, math.pi / 2, re), -asin(a, b)[1]


def acosh(a: Real, b: Real) -> Pair:
    re, im = acos(a, b)
    return abs(im), apply("copysign", re, b)


def atanh(a: Real, b: Real) -> Pair:
    x, y = abs(a), abs(b)
    re = 0.25 * apply("log1p", 4 * x / ((1 - x) * (1 - x) + y * y))
    # Beside the pole, the square would underflow.
    re = where((x == 1) & (y < a.eps), 0.5 * (_LN2 - apply("log", y)), re)
    im = 0.5 * apply("atan2", 2 * y, 0 - _plus_squares(a.like(-1), a, b))
    half_size = apply("hypot", 0.5 * x, 0.5 * y)
    far = (
        where(apply("isinf", half_size), 0, 0.25 * x / half_size / half_size),
        where(apply("isnan", y) | apply("isnan", half_size), math.nan, a.like(math.pi / 2)),
    )
    re, im = choose(_is_far(a, b), far, (re, im))
    return where(a == 0, a, apply("copysign", re, a)), apply("copysign", im, b)
