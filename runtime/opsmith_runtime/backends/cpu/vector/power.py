"""`pow`, as `exp(y * log|x|)` carried in enough precision that exact powers come out exact."""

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
from opsmith_runtime.backends.cpu.vector.coefficients import EXPM1, LN2_PARTS, LOG_FOR_POW
from opsmith_runtime.backends.cpu.vector.exact import fused, ordered_two_sum, two_product
from opsmith_runtime.backends.cpu.vector.exponential import (
    HEADROOM,
    LN2,
    clamp_for_exp,
    nearest_multiple,
    scale_in_two_steps,
)
from opsmith_runtime.backends.cpu.vector.formats import (
    FORMATS,
    bits_of,
    flip_sign,
    power_of_two,
    sign_bit,
)
from opsmith_runtime.backends.cpu.vector.logarithm import decompose
from opsmith_runtime.backends.cpu.vector.polynomial import polynomial

# What float64's 2 / 3 lacks.
_TWO_THIRDS_REST = 2.0**-53 / 3


def pow(x: Value, y: Value) -> Value:
    """`x**y`, with the special cases of C99."""
    x, y = matched(x, y)
    # The exponents that array code uses most have a quicker way, for any lane that has one.
    result, is_square, is_root = x.f.variable(x * x), y == 2, (y == 0.5) & (x >= 0)
    with x.f.when((~is_square).any()):
        with x.f.when((~is_square & ~is_root).any()):
            result.set(where(is_square, result.get(), _any_power(x, y)))
        with x.f.when(is_root.any()):
            result.set(where(is_root, intrinsic("sqrt", abs(x)), result.get()))
    return result.get()


def _any_power(x: Value, y: Value) -> Value:
    k, f = decompose(abs(x))
    magnitude = (_in_float64 if x.dtype == "float32" else _in_pairs)(k, f, y)
    result = x.f.variable(magnitude)
    with x.f.when(((x <= 0) | (magnitude != magnitude)).any()):
        result.set(_special_cases(x, y, magnitude))
    return result.get()


def _in_float64(k: Value, f: Value, y: Value) -> Value:
    """`(2**k * (1 + f))**y` for float32."""
    k, f, y = (value.to("float64") for value in (k, f, y))
    s = f / (f + 2)
    log = fma(s, polynomial(s * s, (2, 2 / 3, *LOG_FOR_POW["float32"])), k * LN2)
    limit = (FORMATS["float32"].bias + HEADROOM) * LN2
    exponent = at_most(at_least(y * log, -limit), limit)
    n, rounded = nearest_multiple(exponent, LN2, FORMATS["float64"].bias)
    growth = polynomial(fma(n, -LN2, exponent), (1, 1, *EXPM1["float32"]))
    return (growth * power_of_two(rounded)).to("float32")


def _in_pairs(k: Value, f: Value, y: Value) -> Value:
    """`(2**k * (1 + f))**y` for float64, each step a rounded value and the rest of it."""
    log, log_rest = _log_pair(k, f)
    product, product_rest = two_product(y, log)
    exponent = clamp_for_exp(product)
    exponent_rest = where(exponent == product, fma(y, log_rest, product_rest), 0)

    n, rounded = nearest_multiple(exponent, LN2, 2 * FORMATS["float64"].bias)
    high, low = LN2_PARTS["float64"]
    r_high, r_low = fma(n, -high, exponent), fma(n, -low, exponent_rest)
    r, r_rest = ordered_two_sum(r_high, r_low)
    linear, linear_rest = ordered_two_sum(r.like(1), r)
    curve = fma(r * r, polynomial(r, EXPM1["float64"]), fma(r_rest, linear, linear_rest))
    return scale_in_two_steps(linear + curve, rounded)


def _log_pair(k: Value, f: Value) -> tuple[Value, Value]:
    """`k * ln 2 + log(1 + f)` to about 63 bits, since `y` can magnify its error 700 times."""
    divisor, divisor_rest = ordered_two_sum(f.like(2), f)
    reciprocal = 1 / divisor
    s = f * reciprocal
    s_rest = fma(-s, divisor_rest, fused(-s, divisor, f)) * reciprocal

    square, square_rest = two_product(s, s)
    cube, cube_rest = two_product(square, s)
    factor, factor_rest = ordered_two_sum(
        s.like(2 / 3), square * polynomial(square, LOG_FOR_POW["float64"])
    )
    tail, tail_rest = two_product(cube, factor)
    tail_rest = fma(cube, factor_rest + _TWO_THIRDS_REST, tail_rest)
    tail_rest = fma(fma(square_rest, s, cube_rest), factor, tail_rest)
    slope = polynomial(square, (2, 2, 2))

    high, low = LN2_PARTS["float64"]
    series, series_rest = ordered_two_sum(s + s, tail)
    total, total_rest = ordered_two_sum(k * high, series)
    return total, fma(k, low, total_rest + fma(s_rest, slope, series_rest + tail_rest))


def _special_cases(x: Value, y: Value, magnitude: Value) -> Value:
    """Turn `|x|**y` into `x**y`, and settle the products of 0 with inf or NaN."""
    form = FORMATS[x.dtype]
    all_whole, size = 1 / form.epsilon, abs(y)
    # From `all_whole` to twice that, a float's last bit counts ones.
    shift = where(size < all_whole, size.like(all_whole), 0)
    units = size + shift
    whole = units - shift == size
    parity = where(whole & (size < 2 * all_whole), bits_of(units) << (form.width - 1), 0)
    result = flip_sign(magnitude, parity & sign_bit(x))
    result = where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)
    return where((y == 0) | (x == 1) | ((x == -1) & (size == math.inf)), 1, result)
