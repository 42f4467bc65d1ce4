"""The primitives that are more than an operator and less than a polynomial."""

from opsmith_runtime.backends.cpu.llvm.values import Value, where
from opsmith_runtime.dtypes import itemsize

__all__ = ["power", "quotient", "where"]


def quotient(x: Value, y: Value) -> Value:
    """Integer division toward zero. Vectors have none, but a float holds small ones exactly."""
    exact = {1: "float32", 2: "float32", 4: "float64"}.get(itemsize(x.dtype))
    if exact is None or y.ref.startswith("splat"):  # By a constant, LLVM multiplies instead.
        return x / y
    return (x.to(exact) / y.to(exact)).to(x.dtype)


def power(base: Value, exponent: Value) -> Value:
    """An integer power by squaring, which wraps. The exponent is taken as unsigned."""
    f = base.f
    result, square = f.variable(base.like(1)), f.variable(base)
    rest = f.variable(exponent.to("u" + exponent.dtype.removeprefix("u")))
    with f.forever():
        f.leave_if(~(rest.get() != 0).any())
        result.set(where((rest.get() & 1) != 0, result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        rest.set(rest.get() >> 1)
    return result.get()
