"""The layout of float32 and float64, and work on their bits."""

from typing import NamedTuple

from opsmith_runtime.backends.cpu.llvm.values import Value


class Format(NamedTuple):
    width: int
    fraction_bits: int
    bias: int

    @property
    def unsigned(self) -> str:
        return f"uint{self.width}"

    @property
    def signed(self) -> str:
        return f"int{self.width}"

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a smaller number to an integer, and leaves it in the low bits."""
        return 1.5 * 2.0**self.fraction_bits


FORMATS = {"float32": Format(32, 23, 127), "float64": Format(64, 52, 1023)}


def bits_of(x: Value) -> Value:
    return x.view(FORMATS[x.dtype].unsigned)


def sign_bit(x: Value) -> Value:
    return bits_of(x) & (1 << (FORMATS[x.dtype].width - 1))


def flip_sign(x: Value, sign: Value) -> Value:
    """`-x` where `sign` holds the sign bit. On a magnitude this is a cheaper `copysign`."""
    return (bits_of(x) ^ sign).view(x.dtype)


def power_of_two(rounded: Value) -> Value:
    """`2**(n - bias)` for `rounded = rounder + n`. It is 0 for n = 0, and inf past the largest."""
    return (bits_of(rounded) << FORMATS[rounded.dtype].fraction_bits).view(rounded.dtype)
