"""The primitives that are more than an operator and less than a polynomial."""

from opsmith_runtime.backends.cpu.llvm.values import Value, fma, intrinsic, libm, where
from opsmith_runtime.backends.cpu.vector.formats import FORMATS, power_of_two
from opsmith_runtime.dtypes import REAL_PART, itemsize

__all__ = ["exp2", "fmod", "guarded", "imag", "joined", "power", "quotient", "real", "where"]


def guarded(condition: Value, x: Value) -> Value:
    return x


def exp2(n: Value) -> Value:
    """For a whole number, where the result is a normal float."""
    form = FORMATS[n.dtype]
    return power_of_two(n + (form.rounder + form.bias))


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


def fmod(x: Value, y: Value) -> Value:
    """With FMA the rest is exact, unless the quotient is too large to be held exactly."""
    if not x.f.target.fma:
        return libm("fmod", x, y)
    top, bottom = abs(x), abs(y)
    whole = intrinsic("trunc", top / bottom)
    rest = fma(-whole, bottom, top)
    # The quotient may have been rounded up to a whole number.
    result = x.f.variable(intrinsic("copysign", where(rest < 0, rest + bottom, rest), x))
    is_usual = (whole < 1 / FORMATS[x.dtype].epsilon) & (rest == rest)
    with x.f.when((~is_usual).any(), rarely=True):
        result.set(libm("fmod", x, y))
    return result.get()


def real(z: Value) -> Value:
    return _part(z, 0)


def imag(z: Value) -> Value:
    return _part(z, 1)


def _part(z: Value, first: int) -> Value:
    return z.view(REAL_PART[z.dtype], 2 * z.lanes).shuffle(list(range(first, 2 * z.lanes, 2)))


def joined(x: Value, y: Value) -> Value:
    """The bits of complex numbers, from their parts."""
    dtype, lanes = f"complex{16 * itemsize(x.dtype)}", x.lanes
    picks = [lane + offset for lane in range(lanes) for offset in (0, lanes)]
    return (x.shuffle(picks, y) if lanes > 1 else x.f.packed([x, y])).view(dtype, lanes)
