"""The logarithm and the functions built on it.

Each writes its argument as `2**k * (1 + f)`, with `1 + f` within a factor of `sqrt(2)` of 1.
"""

import math
from collections.abc import Mapping, Sequence

from opsmith_runtime.backends.cpu.llvm.values import Value, at_least, fma, where
from opsmith_runtime.backends.cpu.vector.coefficients import LOG, LOG10_OF_2_PARTS, LOG_TO_TWO
from opsmith_runtime.backends.cpu.vector.exponential import LN2, exp_nonpositive
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, bits_of, sign_bit
from opsmith_runtime.backends.cpu.vector.polynomial import polynomial


def log(x: Value) -> Value:
    k, f = decompose(x)
    return fma(k, LN2, _log_near_one(f, LOG))


def log2(x: Value) -> Value:
    k, f = decompose(x)
    return fma(_log_near_one(f, LOG), 1 / LN2, k)


def log10(x: Value) -> Value:
    k, f = decompose(x)
    high, low = LOG10_OF_2_PARTS[x.dtype]
    return fma(k, high, fma(_log_near_one(f, LOG), math.log10(math.e), k * low))


def log1p(x: Value) -> Value:
    total = x + 1
    k, _, exponent = _decompose_normal(total)
    # Taken from x, f keeps the bits that the sum lost.
    scale = (bits_of(x.like(1)) - exponent).view(x.dtype)
    k, f = _mend_unusual(total, k, fma(x, scale, scale - 1))
    return (bits_of(fma(k, LN2, _log_near_one(f, LOG))) | sign_bit(x)).view(x.dtype)


def softplus(x: Value) -> Value:
    """`log(1 + exp(x))`."""
    return at_least(x, 0) + _log_near_one(exp_nonpositive(-abs(x), precise=True), LOG_TO_TWO)


def decompose(x: Value) -> tuple[Value, Value]:
    """`k` and `f`. Where the logarithm is infinite or NaN, so is `k`; `f` is always finite."""
    k, f, _ = _decompose_normal(x)
    return _mend_unusual(x, k, f)


def _decompose_normal(x: Value) -> tuple[Value, Value, Value]:
    """`k`, `f`, and `k` again in the place of the exponent field."""
    form = FORMATS[x.dtype]
    shifted = bits_of(x) - bits_of(x.like(math.sqrt(0.5)))
    exponent = shifted & -(1 << form.fraction_bits)
    f = (bits_of(x) - exponent).view(x.dtype) - 1
    if x.dtype == "float32":
        return (shifted.view(form.signed) >> form.fraction_bits).to(x.dtype), f, exponent
    # AVX2 can neither shift an int64 with its sign nor convert one.
    biased = (shifted + bits_of(x.like(1))) >> form.fraction_bits
    k = (biased | bits_of(x.like(form.rounder))).view(x.dtype) - (form.rounder + form.bias)
    return k, f, exponent


def _mend_unusual(x: Value, k: Value, f: Value) -> tuple[Value, Value]:
    """Replace `k` and `f` where `x`, or its reciprocal, is not a positive normal number."""
    form = FORMATS[x.dtype]
    first, last = (bits_of(x.like(form.smallest_normal**power)) for power in (1, -1))
    unusual = bits_of(x) - first > last - first
    mended_k, mended_f = x.f.variable(k), x.f.variable(f)
    with x.f.when(unusual.any(), rarely=True):
        tiny = x < form.smallest_normal
        rare_k, rare_f, _ = _decompose_normal(where(tiny, x / form.epsilon, x))
        rare_k = where(tiny, rare_k - form.fraction_bits, rare_k)
        rare_k = where(x == 0, -math.inf, where(x < math.inf, rare_k, x))
        mended_k.set(where(x < 0, math.nan, rare_k))
        mended_f.set(where(unusual, rare_f, f))
    return mended_k.get(), mended_f.get()


def _log_near_one(f: Value, series: Mapping[str, Sequence[float]]) -> Value:
    """`log(1 + f)`. With `s = f / (2 + f)`, the series' `2 * s` is `f - s * f`, led by exact f."""
    s = f / (f + 2)
    # The floor is too small to count, and keeps the square of a small s from being subnormal.
    square = fma(s, s, FORMATS[f.dtype].epsilon ** 2)
    return fma(s, fma(square, polynomial(square, series[f.dtype]), -f), f)
