"""Sums and products that keep what rounding loses, with or without an FMA instruction."""

from opsmith_runtime.backends.cpu.llvm.values import Operand, Value, fma, matched
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, bits_of


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum, and the rest of it."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def ordered_two_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """`two_sum` in half the work, where `large` is 0 or at least as large as `small`."""
    total = large + small
    return total, (large - total) + small


def two_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product, and the rest of it."""
    product = a * b
    if a.f.target.fma:
        return product, fma(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def fused(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c` of finite numbers, with the product left unrounded on every processor."""
    x, y, z = matched(a, b, c)
    if x.f.target.fma:
        return fma(x, y, z)
    if x.dtype == "float32":
        return (x.to("float64") * y.to("float64") + z.to("float64")).to("float32")
    product, product_rest = two_product(x, y)
    total, total_rest = two_sum(product, z)
    return total + (total_rest + product_rest)


def _split(x: Value) -> tuple[Value, Value]:
    """Dekker's halves, cut with a mask because the usual multiplication can overflow."""
    high = (bits_of(x) & -(1 << (FORMATS[x.dtype].fraction_bits // 2 + 1))).view(x.dtype)
    return high, x - high
