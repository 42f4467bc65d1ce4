"""The exponential of `a + bi`, and the functions built on it.

Values at infinities and NaNs are those of the Array API, which follows Annex G of C99.
"""

import math

from opsmith_runtime.formula import complex_logarithms as logarithms
from opsmith_runtime.formula.complex_arithmetic import (
    Pair,
    choose,
    is_finite,
    larger_part,
    one_over,
    textbook_product,
)
from opsmith_runtime.formula.reals import Real, apply, branch, where

# A whole exponent below this size is taken by multiplying, which is exact for small integers.
_MOST_FACTORS = 100


def _limit(a: Real) -> float:
    """Up to here `exp` is finite."""
    return math.floor(math.log(a.largest))


def _grown(factor: Real, root: Real, last: float = 1) -> Real:
    """`factor * root**4 * last`, which is finite wherever it fits, and 0 if the factor is."""
    return where(factor == 0, factor, factor * root * root * root * (root * last))


def exp(a: Real, b: Real) -> Pair:
    size, cos, sin = apply("exp", a), apply("cos", b), apply("sin", b)
    is_usual = (a <= _limit(a)) & apply("isfinite", b)
    return branch(~is_usual, _extreme_exp, (a, cos, sin), (size * cos, size * sin))


def _extreme_exp(a: Real, cos: Real, sin: Real) -> Pair:
    root = apply("exp", 0.25 * a)
    has_no_angle = apply("isinf", a) & apply("isnan", cos)
    return choose(has_no_angle, (root, root * 0), (_grown(cos, root), _grown(sin, root)))


def expm1(a: Real, b: Real) -> Pair:
    re, im = exp(a, b)
    half = apply("sin", 0.5 * b)
    near = apply("expm1", a) * apply("cos", b) - 2 * half * half
    return where(abs(a) < 1, near + 0, re - 1), im


def _hyperbolic(a: Real, even: Real, odd: Real) -> Pair:
    """`cosh(a) * even` and `sinh(a) * odd`. A zero factor wins over a NaN."""
    usual = (
        apply("cosh", a) * even,
        where((a == 0) & apply("isnan", odd), a, apply("sinh", a) * odd),
    )
    return branch(~(abs(a) <= _limit(a)), _large_hyperbolic, (a, even, odd), usual)


def _large_hyperbolic(a: Real, even: Real, odd: Real) -> Pair:
    root = apply("exp", 0.25 * abs(a))
    return _grown(even, root, 0.5), _grown(odd * apply("copysign", 1, a), root, 0.5)


def sinh(a: Real, b: Real) -> Pair:
    im, re = _hyperbolic(a, apply("sin", b), apply("cos", b))
    return where(apply("isinf", a) & ~apply("isfinite", b), math.inf, re), im


def sin(a: Real, b: Real) -> Pair:
    re, im = _hyperbolic(b, apply("sin", a), apply("cos", a))
    return re, where(apply("isinf", b) & ~apply("isfinite", a), math.inf, im)


def cos(a: Real, b: Real) -> Pair:
    return cosh(-b, a)


def cosh(a: Real, b: Real) -> Pair:
    re, im = _hyperbolic(a, apply("cos", b), apply("sin", b))
    return where(apply("isinf", a) & ~apply("isfinite", b), math.inf, re), im


def tanh(a: Real, b: Real) -> Pair:
    cos, sin = apply("cos", b), apply("sin", b)
    # From here on the real part rounds to 1.
    is_flat = abs(a) > 2 - math.log(a.eps) / 2
    sinh = apply("sinh", where(is_flat, 1, a))
    divisor = sinh * sinh + cos * cos
    near = sinh * apply("sqrt", 1 + sinh * sinh) / divisor, sin * cos / divisor
    one, decay = apply("copysign", 1, a), apply("exp", -abs(a))
    far = where(apply("isfinite", b), one, math.nan), 4 * sin * cos * decay * decay
    re, im = choose(apply("isinf", a), (one, apply("copysign", 0, b)), choose(is_flat, far, near))
    return where(a == 0, a, re), where(b == 0, b, im)


def sigmoid(a: Real, b: Real) -> Pair:
    """With `t = exp(-|a|)`, in sums of like signs, which do not cancel near the poles."""
    t, rest = apply("exp", -abs(a)), -apply("expm1", -abs(a))
    cos, half = apply("cos", b), apply("cos", 0.5 * b)
    cos_plus_one = 2 * half * half
    divisor = rest * rest + 2 * t * cos_plus_one
    below = t * where(t < 0.5, t + cos, cos_plus_one - rest)
    re = where(a < 0, below, rest + t * cos_plus_one) / divisor
    im = t * (apply("sin", b) / divisor)
    limit = where(a > 0, a.like(1), 0), apply("copysign", 0, b)
    re, im = choose(apply("isinf", a), limit, (re, im))
    return re, where(b == 0, b, im)


def power(a: Real, b: Real, c: Real, d: Real) -> Pair:
    is_whole = (d == 0) & (c == apply("round", c)) & (abs(c) < _MOST_FACTORS)
    product = _repeated_product(a, b, abs(c))
    size = abs(product[0]) + abs(product[1])
    fits = (size >= a.smallest_normal / a.eps) & (size <= a.largest)
    is_zero = (a == 0) & (b == 0)
    whole = branch(is_whole & (c < 0), one_over, product, product)
    is_extreme = is_whole & ~fits & is_finite(a, b) & ~is_zero & (c != 1)
    whole = branch(is_extreme, _extreme_whole_power, (a, b, c), whole)
    log_size, angle = branch(~is_whole, logarithms.log, (a, b), (a, b))
    result = branch(~is_whole, exp, textbook_product(log_size, angle, c, d), whole)
    of_zero = where(c > 0, a.like(0), math.nan)
    result = choose(is_zero, (of_zero, of_zero), result)
    return choose((c == 0) & (d == 0), (a.like(1), a.like(0)), result)


def _repeated_product(a: Real, b: Real, count: Real) -> Pair:
    """By squaring. No factor is 1, whose zero part would make a NaN of an infinity."""
    square: Pair = (a, b)
    product, has_begun = square, count < 0
    for _ in range(_MOST_FACTORS.bit_length()):
        half = apply("floor", 0.5 * count)
        is_odd = count != 2 * half
        longer = choose(has_begun, textbook_product(*product, *square), square)
        product, has_begun = choose(is_odd, longer, product), has_begun | is_odd
        square, count = textbook_product(*square, *square), half
    return product


def _extreme_whole_power(a: Real, b: Real, count: Real) -> Pair:
    size = larger_part(a, b)
    re, im = _repeated_product(a / size, b / size, abs(count))
    norm = re * re + im * im
    re, im = choose(count < 0, (re / norm, -im / norm), (re, im))
    root = apply("pow", size, 0.25 * count)
    return _grown(re, root), _grown(im, root)
