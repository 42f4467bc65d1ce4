"""Sine, cosine and tangent. Huge arguments go to the C library, a lane at a time."""

import math

from opsmith_runtime.backends.cpu.llvm.values import Value, at_least, at_most, fma, where
from opsmith_runtime.backends.cpu.vector.coefficients import PI_PARTS, SIN, X_COT_X
from opsmith_runtime.backends.cpu.vector.exact import fused
from opsmith_runtime.backends.cpu.vector.exponential import nearest_multiple
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, bits_of, flip_sign, sign_bit
from opsmith_runtime.backends.cpu.vector.polynomial import polynomial

# Up to here the nearest multiple of pi is found closely enough for the polynomials' range.
_HUGE = {"float32": 2.0**17, "float64": 2.0**26}


def sin(x: Value) -> Value:
    n, rounded = nearest_multiple(abs(x), math.pi, 0)
    result = _sin_near_zero(_less_half_turns(abs(x), n))
    return _mend_huge("sin", x, flip_sign(result, _parity(rounded) ^ sign_bit(x)))


def cos(x: Value) -> Value:
    n, rounded = nearest_multiple(abs(x) + math.pi / 2, math.pi, 0)
    result = _sin_near_zero(_less_half_turns(abs(x), n - 0.5))
    return _mend_huge("cos", x, flip_sign(result, _parity(rounded)))


def tan(x: Value) -> Value:
    n, rounded = nearest_multiple(abs(x), math.pi / 2, 0)
    r = _less_half_turns(abs(x), n * 0.5)
    r_cot_r = polynomial(r * r, (1, *X_COT_X[x.dtype]))
    odd = _parity(rounded) != 0
    result = where(odd, r_cot_r, r) / where(odd, r, r_cot_r)
    return _mend_huge("tan", x, flip_sign(result, _parity(rounded) ^ sign_bit(x)))


def _less_half_turns(x: Value, count: Value) -> Value:
    for part in PI_PARTS[x.dtype]:
        x = fused(count, -part, x)
    return x


def _sin_near_zero(r: Value) -> Value:
    square = r * r
    result = fma(r * square, polynomial(square, SIN[r.dtype]), r)
    # Rounding can overshoot a peak, which would make `sqrt(1 - sin(x)**2)` NaN.
    return at_most(at_least(result, -1), 1)


def _parity(rounded: Value) -> Value:
    """The sign bit where the integer in `rounded` is odd."""
    return bits_of(rounded) << (FORMATS[rounded.dtype].width - 1)


def _mend_huge(name: str, x: Value, result: Value) -> Value:
    """Replace `result` where `x` is huge. The C library's float64 function serves both dtypes."""

    def scalar(lane: Value) -> Value:
        return x.f.call(name, "float64", lane.to("float64")).to(x.dtype)

    huge, mended = abs(x) > _HUGE[x.dtype], x.f.variable(result)
    with x.f.when(huge.any(), rarely=True):
        mended.set(where(huge, x.f.each_lane(scalar, x), result))
    return mended.get()
