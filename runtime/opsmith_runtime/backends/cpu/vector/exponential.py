"""The exponential and the functions built on it.

Each writes its argument as `n * ln 2 + r`, with `|r| <= ln 2 / 2`, and takes `2**n` from the bits
of `n`.
"""

import math

from opsmith_runtime.backends.cpu.llvm.values import Value, at_least, at_most, fma, where
from opsmith_runtime.backends.cpu.vector.coefficients import EXP, EXPM1, LN2_PARTS, X_COTH_X
from opsmith_runtime.backends.cpu.vector.formats import (
    FORMATS,
    bits_of,
    flip_sign,
    power_of_two,
    sign_bit,
)
from opsmith_runtime.backends.cpu.vector.polynomial import polynomial

LN2 = math.log(2)

# A power of two this far off is still normal when the result it scales is the least subnormal.
HEADROOM = 64


def exp(x: Value) -> Value:
    r, rounded = _reduce(clamp_for_exp(x), 2 * FORMATS[x.dtype].bias)
    return scale_in_two_steps(polynomial(r, _exp_series(x, precise=False)), rounded)


def exp_nonpositive(x: Value, *, precise: bool = False) -> Value:
    """A faster `exp` for `x <= 0` or NaN. `precise` leaves more of the error budget unspent."""
    offset = FORMATS[x.dtype].bias + HEADROOM
    # At the limit the power of two is exactly 0, so -inf does not cost a slow underflow.
    r, rounded = _reduce(at_least(x, -offset * LN2), offset)
    series = [coefficient * 2.0**-HEADROOM for coefficient in _exp_series(x, precise=precise)]
    return polynomial(r, series) * power_of_two(rounded)


def expm1(x: Value) -> Value:
    form = FORMATS[x.dtype]
    clamped = at_most(at_least(x, -HEADROOM * LN2), (form.bias + 2) * LN2)
    # Half of 2**n stays finite for as long as the result does.
    r, rounded = _reduce(clamped, form.bias - 1)
    half = power_of_two(at_most(rounded, form.rounder + 2 * form.bias))
    halved = fma(half, fma(r * r, polynomial(r, EXPM1[x.dtype]), r), half - 0.5)
    result = where(x > (form.bias + 1.25) * LN2, math.inf, halved + halved)
    return where(abs(x) < form.epsilon / 4, x, result)


def sigmoid(x: Value) -> Value:
    """`below / (below + above * 2**n)`, where `exp(r) = above / below` as in `tanh`."""
    bias = FORMATS[x.dtype].bias
    clamped = at_most(at_least(x, -(bias + 1 + HEADROOM) * LN2), (HEADROOM - 4) * LN2)
    # Both sides of the fraction are shrunk, so that 2**n overflows only once the result is 0.
    shrink = 2.0**-HEADROOM
    r, rounded = _reduce(-clamped, bias - HEADROOM)
    # The series of 2 * h * coth(h), for h = r / 2.
    series = [c * shrink / 2 / 4**power for power, c in enumerate(X_COTH_X[x.dtype])]
    square = r * r
    below = fma(square, polynomial(square, series), fma(r, -shrink, 2 * shrink))
    above = fma(below, 1 / shrink, r + r)
    return below / fma(above, power_of_two(rounded), below)


def tanh(x: Value) -> Value:
    above, _, below = _tanh_parts(x)
    return flip_sign(above / below, sign_bit(x))


def tanh_slope(x: Value) -> Value:
    _, shortfall, below = _tanh_parts(x)
    rest = shortfall / below
    slope = x.f.variable(rest * (2 - rest))
    is_clamped = abs(x) > FORMATS[x.dtype].fraction_bits * LN2
    with x.f.when(is_clamped.any(), rarely=True):
        slope.set(where(is_clamped, 4 * exp_nonpositive(-2 * abs(x)), slope.get()))
    return slope.get()


def _tanh_parts(x: Value) -> tuple[Value, Value, Value]:
    """The numerator, by how much it falls short of the denominator, and that.

    With `|x| = n * ln 2 / 2 + h` and `c = h * coth(h)`, `exp(2 * h)` is `(c + h) / (c - h)`.
    """
    form = FORMATS[x.dtype]
    magnitude = at_most(abs(x), form.fraction_bits * LN2)
    n, rounded = nearest_multiple(magnitude, LN2 / 2, form.bias - 1)
    # One part of ln 2 is enough: the curve flattens faster than the error grows.
    h = fma(n, -LN2 / 2, magnitude)
    square, weight = h * h, power_of_two(rounded) - 0.5
    series = polynomial(square, X_COTH_X[x.dtype])
    # The leading 1 of c is added last, so that each side has only one full-sized rounding.
    above = fma(weight, fma(square, series, h), h) + weight
    rest = fma(square, series, -h)
    return above, rest + 1, above + rest + 1


def sinh(x: Value) -> Value:
    return flip_sign(_hyperbolic(abs(x), -1), sign_bit(x))


def cosh(x: Value) -> Value:
    return _hyperbolic(abs(x), 1)


def nearest_multiple(x: Value, step: float, offset: int) -> tuple[Value, Value]:
    """The integer `n` nearest to `x / step`, and `rounder + offset + n` for work on its bits."""
    rounder = FORMATS[x.dtype].rounder + offset
    rounded = fma(x, 1 / step, rounder)
    return rounded - rounder, rounded


def clamp_for_exp(x: Value) -> Value:
    """Limit `x` to the range of `scale_in_two_steps`, which is far past where `exp` saturates."""
    limit = 2 * FORMATS[x.dtype].bias * LN2
    return at_most(at_least(x, -limit), limit)


def scale_in_two_steps(x: Value, rounded: Value) -> Value:
    """`x * 2**n` for `rounded = rounder + 2 * bias + n`, where `2**n` alone may not be a float."""
    shift, bits = FORMATS[x.dtype].fraction_bits, bits_of(rounded)
    first = (bits >> 1) << shift
    return x * first.view(x.dtype) * ((bits << shift) - first).view(x.dtype)


def _reduce(x: Value, offset: int) -> tuple[Value, Value]:
    """`r`, and `rounder + offset + n`."""
    n, rounded = nearest_multiple(x, LN2, offset)
    high, low = LN2_PARTS[x.dtype]
    return fma(n, -low, fma(n, -high, x)), rounded


def _exp_series(x: Value, *, precise: bool) -> tuple[float, ...]:
    if precise or not x.f.target.fma:
        return (1, 1, *EXPM1[x.dtype])
    return (1, *EXP[x.dtype])


def _hyperbolic(magnitude: Value, sign: int) -> Value:
    """`(exp(x) + sign * exp(-x)) / 2`, from the even and odd terms of one series."""
    form, series = FORMATS[magnitude.dtype], EXPM1[magnitude.dtype]
    r, rounded = _reduce(at_most(magnitude, (form.bias + 3) * LN2), 0)
    square = r * r
    cosh_less_one = square * polynomial(square, series[::2])
    sinh_of_r = fma(r * square, polynomial(square, series[1::2]), r)
    # Past the cap exp(-x) no longer counts, and the rest of 2**n is applied last.
    capped = at_most(rounded, form.rounder + HEADROOM)
    rising = power_of_two(capped + (form.bias - 1))
    falling = power_of_two(form.rounder - capped + (form.rounder + form.bias - 1)) * sign
    even, odd = rising + falling, rising - falling
    rest = power_of_two(rounded - capped + (form.rounder + form.bias))
    return (fma(odd, sinh_of_r, even * cosh_less_one) + even) * rest
