"""The root of a sum of two squares, also where the squares overflow or underflow."""

import math

from opsmith_runtime.backends.cpu.llvm.values import Value, fma, intrinsic, matched, where
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, bits_of


def hypot(x: Value, y: Value) -> Value:
    x, y = matched(x, y)
    form = FORMATS[x.dtype]
    total = fma(x, x, y * y)
    result = intrinsic("sqrt", total)
    first, end = (bits_of(x.like(at)) for at in (form.smallest_normal / form.epsilon, math.inf))
    unusual, mended = bits_of(total) - first >= end - first, x.f.variable(result)
    with x.f.when(unusual.any(), rarely=True):
        mended.set(where(unusual, _rescaled(x, y, total < 1), result))
    return mended.get()


def _rescaled(x: Value, y: Value, tiny: Value) -> Value:
    """`hypot` where the sum of the squares is tiny, or else is not finite."""
    # Three quarters of the exponent's range brings either extreme to where its square is normal.
    up = 2.0 ** (3 * (FORMATS[x.dtype].bias + 1) // 4)
    scale = where(tiny, up, x.like(1 / up))
    a, b = x * scale, y * scale
    result = intrinsic("sqrt", fma(a, a, b * b)) * where(tiny, 1 / up, x.like(up))
    # An infinity wins even over a NaN.
    return where((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, result)
