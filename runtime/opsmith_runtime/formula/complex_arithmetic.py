"""Products, quotients and roots of `a + bi` and `c + di`, with no overflow on the way."""

import math
from typing import TypeAlias

from opsmith_runtime.formula.extended import Extended
from opsmith_runtime.formula.reals import Real, apply, branch, where

# A real part and an imaginary one.
Pair: TypeAlias = tuple[Real, ...]


def choose(condition: Real, x: Pair, y: Pair) -> Pair:
    return tuple(where(condition, *pair) for pair in zip(x, y, strict=True))


def larger_part(a: Real, b: Real) -> Real:
    """The greater size of the two. Beside a NaN it is that of the other."""
    return where((abs(a) > abs(b)) | apply("isnan", b), abs(a), abs(b))


def is_finite(a: Real, b: Real) -> Real:
    return apply("isfinite", a) & apply("isfinite", b)


def safe_scale(a: Real, b: Real) -> Real:
    """A power of 4, nearly always 1, that takes a number away from both ends of the range."""
    size = larger_part(a, b)
    up = where(size < a.smallest_normal / a.eps, a.like(a.eps**-4), 1)
    return where(size > a.largest / 4, 0.25, up)


def textbook_product(a: Real, b: Real, c: Real, d: Real) -> Pair:
    return a * c - b * d, a * d + b * c


def textbook_square(a: Real, b: Real) -> Pair:
    return a * a - b * b, 2 * (a * b)


def multiply(a: Real, b: Real, c: Real, d: Real) -> Pair:
    """Both factors of a term that overflows exceed 1, so to scale them down loses nothing."""
    up = 2.0 ** (math.frexp(a.largest)[1] // 2 + 1)

    def shrunk(x: Real) -> Real:
        """Nothing becomes 0, which would make a NaN of an infinity."""
        vanishes = (x * (1 / up) == 0) & (x != 0)
        return where(vanishes, apply("copysign", x.smallest_normal, x), x * (1 / up))

    scaled = textbook_product(*map(shrunk, (a, b, c, d)))
    return tuple(
        where(apply("isfinite", usual), usual, small * up * up)
        for usual, small in zip(textbook_product(a, b, c, d), scaled, strict=True)
    )


def divide(a: Real, b: Real, c: Real, d: Real) -> Pair:
    re, im, is_doubtful = _smith(a, b, c, d)
    return branch(is_doubtful, _extreme_quotient, (a, b, c, d), (re, im))


def _smith(a: Real, b: Real, c: Real, d: Real) -> tuple[Real, Real, Real]:
    """The quotient by Smith's method, which squares nothing, and whether a step left the range."""
    is_wide = abs(c) >= abs(d)
    p, q, large, small = choose(is_wide, (a, b, c, d), (b, a, d, c))
    ratio = small / large
    scale = 1 / (large + small * ratio)
    re = (p + q * ratio) * scale
    im = where(is_wide, q - p * ratio, p * ratio - q) * scale
    # One comparison for all, since to combine many would cost as much as the quotient itself.
    p_size, q_size, ratio_size = (
        where(x == 0, 1, abs(y)) for x, y in ((p, p), (q, q), (small, ratio))
    )
    least = _lesser(_lesser(p_size, q_size), a.like(1)) * ratio_size
    limit = where(least < a.smallest_normal, 0, a.like(a.largest / 8))
    return re, im, ~(abs(re + im) + abs(large) < limit)


def _lesser(x: Real, y: Real) -> Real:
    return where(x < y, x, y)


def _extreme_quotient(a: Real, b: Real, c: Real, d: Real) -> Pair:
    p, q, r, s = map(Extended.of, (a, b, c, d))
    norm = r * r + s * s
    finite = ((p * r + q * s) / norm).rounded(), ((q * r - p * s) / norm).rounded()
    quotient = choose(is_finite(a, b) & is_finite(c, d), finite, _smith(a, b, c, d)[:2])
    return choose((c == 0) & (d == 0), (a * math.inf, b * math.inf), quotient)


def one_over(a: Real, b: Real) -> Pair:
    return divide(a.like(1), a.like(0), a, b)


def reciprocal(a: Real, b: Real) -> Pair:
    """The parts have the signs of the conjugate's, even where they vanish."""
    re, im = one_over(a, b)
    return apply("copysign", re, a), apply("copysign", im, -b)


def sign(a: Real, b: Real) -> Pair:
    scale = safe_scale(a, b)
    size = apply("hypot", a * scale, b * scale)
    # Where one part alone is infinite, it gives the direction.
    is_axis = (apply("isinf", a) & apply("isfinite", b)) | (
        apply("isinf", b) & apply("isfinite", a)
    )
    axis = tuple(where(apply("isinf", x), apply("copysign", 1, x), 0) for x in (a, b))
    unit = choose(is_axis, axis, (a * scale / size, b * scale / size))
    return tuple(where(size == 0, 0, part) for part in unit)


def sqrt(a: Real, b: Real) -> Pair:
    scale = safe_scale(a, b)
    half_sum = 0.5 * (abs(a * scale) + apply("hypot", a * scale, b * scale))
    unscale = where(scale < 1, 2, where(scale > 1, a.like(a.eps**2), 1))
    large = apply("sqrt", half_sum) * unscale
    small = where(large == 0, 0, abs(b) / (2 * large))
    re, im = choose(a < 0, (small, large), (large, small))
    is_steep = apply("isinf", b)
    return where(is_steep, math.inf, re), where(is_steep, b, apply("copysign", im, b))


def rsqrt(a: Real, b: Real) -> Pair:
    return one_over(*sqrt(a, b))
