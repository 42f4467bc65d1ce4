"""The inverses of sinh, cosh and tanh, each as `log1p` of an expression that does not cancel."""

from opsmith_runtime.backends.cpu.llvm.values import Value, at_least, fma, intrinsic, where
from opsmith_runtime.backends.cpu.vector.exponential import LN2
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, flip_sign, sign_bit
from opsmith_runtime.backends.cpu.vector.logarithm import log1p


def asinh(x: Value) -> Value:
    size = abs(x)
    root = intrinsic("sqrt", fma(x, x, 1))
    return flip_sign(_log1p_unless_huge(fma(size, size / (root + 1), size), size), sign_bit(x))


def acosh(x: Value) -> Value:
    # The floor keeps the root NaN for every x below 1.
    above = at_least(x - 1, -1)
    return _log1p_unless_huge(above + intrinsic("sqrt", fma(above, above, above + above)), x)


def atanh(x: Value) -> Value:
    size = abs(x)
    return flip_sign(log1p((size + size) / (1 - size)) * 0.5, sign_bit(x))


def _log1p_unless_huge(argument: Value, x: Value) -> Value:
    """`log1p(argument)`, or its limit `log(2 * x)` where the square of `x` might overflow."""
    huge = x > 1 / FORMATS[x.dtype].epsilon
    return log1p(where(huge, x, argument)) + where(huge, LN2, x.like(0))
