"""Polynomial evaluation."""

from collections.abc import Sequence

from opsmith_runtime.backends.cpu.llvm.values import Value, fma

_LONGEST_CHAIN = 8


def polynomial(x: Value, coefficients: Sequence[float], leading_terms: int = 2) -> Value:
    """`c[0] + c[1] * x + ...`"""
    if len(coefficients) <= _LONGEST_CHAIN:
        return _horner(x, coefficients[:-1], x.like(coefficients[-1]))
    # Even and odd terms make two chains that overlap. The leading terms, which decide the rounding
    # error, stay in one.
    rest, square = coefficients[leading_terms:], x * x
    even, odd = (_horner(square, half[:-1], x.like(half[-1])) for half in (rest[::2], rest[1::2]))
    return _horner(x, coefficients[:leading_terms], fma(odd, x, even))


def _horner(x: Value, coefficients: Sequence[float], total: Value) -> Value:
    for coefficient in reversed(coefficients):
        total = fma(total, x, coefficient)
    return total
