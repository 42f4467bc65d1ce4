"""The step of each kind of scan, for one column or a vector of them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import inf
from operator import mul
from typing import NamedTuple, Protocol

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu.llvm.values import Value, at_least, at_most, where
from opsmith_runtime.backends.cpu.vector.formats import FORMATS
from opsmith_runtime.backends.scaled_scans import SUM_SCALE

_FORMAT = FORMATS["float64"]
_EXPONENT_MASK = 2 * _FORMAT.bias + 1
# The exponents of normal numbers, and the one below which all round to 0.
_LEAST, _GREATEST = 1 - _FORMAT.bias, _FORMAT.bias
_ROUNDS_TO_ZERO = _LEAST - _FORMAT.fraction_bits - 1
# Added to the exponent of a subnormal number, it gives a normal one.
_LIFT = 64


class Cell(Protocol):
    def get(self) -> Value: ...

    def set(self, value: Value) -> None: ...


class Accumulator(NamedTuple):
    """`step` takes an element into the state, and gives the result there. The total comes first."""

    dtype: str
    start: tuple[float, ...]
    step: Callable[[Sequence[Cell], Value], Value]
    # Several steps of one column at once. It gives the results as a vector, and whether it failed
    # and left the state as it was.
    leap: Callable[[Sequence[Cell], Sequence[Value]], tuple[Value, Value]] | None = None


def accumulators(name: str, dtype: str) -> tuple[Accumulator, Accumulator | None]:
    """The usual one and, if that can overflow on the way, one for totals that end up not finite."""
    is_float = dtypes.KIND[dtype] == "f"
    if name == "prod" and is_float:
        return Accumulator("float64", (1, 0, 1), _multiply_scaled, _multiply_several), None
    if name == "prod":
        return Accumulator(dtype, (1,), _multiply), None
    # -0.0 is the sum of nothing that keeps the sign of a first -0.0.
    usual = Accumulator("float64" if is_float else dtype, (-0.0,), _add)
    return usual, Accumulator(dtype, (-0.0, -0.0), _add_scaled) if dtype == "float64" else None


def is_not_finite(x: Value) -> Value:
    return x - x != 0


def _add(state: Sequence[Cell], x: Value) -> Value:
    total = state[0].get() + x
    state[0].set(total)
    return total


def _multiply(state: Sequence[Cell], x: Value) -> Value:
    total = state[0].get() * x
    state[0].set(total)
    return total


def _add_scaled(state: Sequence[Cell], x: Value) -> Value:
    plain, scaled = _add(state[:1], x), _add(state[1:], x * (1 / SUM_SCALE))
    return where(is_not_finite(plain), scaled * SUM_SCALE, plain)


def _multiply_scaled(state: Sequence[Cell], x: Value) -> Value:
    """The product is `total * 2**exponent`, with a total that is kept a normal number.

    `scale` is that power of two, rounded. Where it is 0 or inf, the exponent is such that the total
    strays before the product is back in range.
    """
    total, _, scale = state
    before = total.get()
    product = _multiply(state, x)
    result = x.f.variable(product * scale.get())
    strays = _is_not_normal(product)
    with x.f.when(strays.any(), rarely=True), x.f.when((strays & ~_is_special(before)).any()):
        _rescale(state, before, x)
        result.set(total.get() * scale.get())
    return result.get()


def _multiply_several(state: Sequence[Cell], xs: Sequence[Value]) -> tuple[Value, Value]:
    total, _, scale = state
    before = total.get()
    products = list(accumulate(xs, mul, initial=before))[1:]
    packed = before.f.packed(products)
    total.set(products[-1])
    fails = _is_not_normal(packed).any() & ~_is_special(before)
    with before.f.when(fails, rarely=True):
        total.set(before)
    return packed * scale.get(), fails


def _rescale(state: Sequence[Cell], before: Value, x: Value) -> None:
    """Multiply significands and exponents apart, and set the state anew."""
    total, exponent, scale = state
    (left, left_shift), (right, right_shift) = _split(before), _split(x)
    significand, shift = _split(left * right)
    power = exponent.get().to("int64") + left_shift + right_shift + shift
    power = where(_is_special(significand), 0, power)

    is_under, is_over = power < _ROUNDS_TO_ZERO, power > _GREATEST
    kept = where(power < _LEAST, -_LIFT, 0)
    scale.set(where(is_under, 0, where(is_over, inf, _power_of_two(kept))))
    kept = where(is_under, at_most(power, _ROUNDS_TO_ZERO - 1 - _GREATEST), kept)
    kept = where(is_over, at_least(power, _GREATEST + 1 - _LEAST), kept)
    total.set(significand * _power_of_two(power - kept))
    exponent.set(kept.to("float64"))


def _is_not_normal(x: Value) -> Value:
    least = 1 << (_FORMAT.fraction_bits + 1)
    return (x.view("uint64") << 1) - least >= (_EXPONENT_MASK - 1) * least


def _is_special(x: Value) -> Value:
    return (x == 0) | is_not_finite(x)


def _split(x: Value) -> tuple[Value, Value]:
    """A significand from 1 to 2, and its exponent. Zero, infinity and NaN stay as they are."""
    is_subnormal = abs(x) < _FORMAT.smallest_normal
    bits = (x * where(is_subnormal, 2.0**_LIFT, x.like(1))).view("int64")
    shift = ((bits >> _FORMAT.fraction_bits) & _EXPONENT_MASK) - _FORMAT.bias
    shift = where(_is_special(x), 0, shift)
    significand = (bits - (shift << _FORMAT.fraction_bits)).view("float64")
    return significand, shift - where(is_subnormal, _LIFT, 0)


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + _FORMAT.bias) << _FORMAT.fraction_bits).view("float64")
