"""Scalars and vectors in a function being emitted. Each Python operator writes one instruction.

A Python number takes the type of the value beside it, and a scalar spreads over a vector's lanes.
Floating-point instructions carry no fast-math flags: only `fma` may fuse.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from opsmith_runtime.dtypes import KIND, itemsize

if TYPE_CHECKING:
    from opsmith_runtime.backends.cpu.llvm.functions import Function

Operand: TypeAlias = "Value | float"

_FLOAT_TYPES = {"float16": "half", "float32": "float", "float64": "double"}


def type_of(dtype: str, lanes: int = 1) -> str:
    element = "i1" if dtype == "bool" else _FLOAT_TYPES.get(dtype, f"i{8 * itemsize(dtype)}")
    return element if lanes == 1 else f"<{lanes} x {element}>"


def bits_dtype(size: int) -> str:
    """One that holds so many bytes. A complex value is only bits here."""
    return "complex128" if size == 16 else f"uint{8 * size}"


def literal(number: float, dtype: str) -> str:
    if KIND[dtype] != "f":
        bits = 8 * itemsize(dtype)
        return str((int(number) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))
    with np.errstate(over="ignore"):
        rounded = float(np.dtype(dtype).type(number))
    return "0x" + struct.pack(">d", rounded).hex()


class Value:
    """One SSA value. An address is an int64."""

    __slots__ = ("dtype", "f", "lanes", "ref")

    def __init__(self, f: Function, ref: str, dtype: str, lanes: int = 1) -> None:
        self.f, self.ref, self.dtype, self.lanes = f, ref, dtype, lanes

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    @property
    def kind(self) -> str:
        return KIND[self.dtype]

    @property
    def suffix(self) -> str:
        """Its type as in the name of an intrinsic."""
        element = f"{'f' if self.kind == 'f' else 'i'}{8 * itemsize(self.dtype)}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a value is known only at run time: use `where` or `Function.when`")

    def like(self, number: float) -> Value:
        """A constant of this value's type."""
        return self.f.const(number, self.dtype, self.lanes)

    def _next(self, instruction: str, dtype: str | None = None) -> Value:
        return self.f.value(instruction, dtype or self.dtype, self.lanes)

    def _pick(self, floating: str, signed: str, unsigned: str) -> str:
        return {"f": floating, "i": signed}.get(self.kind, unsigned)

    def _binary(self, other: Operand, *opcodes: str, result: str | None = None) -> Value:
        left, right = matched(self, other)
        return left._next(f"{self._pick(*opcodes)} {left}, {right.ref}", result)

    def __add__(self, other: Operand) -> Value:
        return self._binary(other, "fadd", "add", "add")

    def __sub__(self, other: Operand) -> Value:
        return self._binary(other, "fsub", "sub", "sub")

    def __mul__(self, other: Operand) -> Value:
        return self._binary(other, "fmul", "mul", "mul")

    def __truediv__(self, other: Operand) -> Value:
        """Integers divide toward zero, and trap on a zero divisor."""
        return self._binary(other, "fdiv", "sdiv", "udiv")

    def __mod__(self, other: Operand) -> Value:
        """C's remainder, with the dividend's sign."""
        return self._binary(other, "frem", "srem", "urem")

    def __and__(self, other: Operand) -> Value:
        return self._binary(other, "", "and", "and")

    def __or__(self, other: Operand) -> Value:
        return self._binary(other, "", "or", "or")

    def __xor__(self, other: Operand) -> Value:
        return self._binary(other, "", "xor", "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "shl", "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "ashr", "lshr")

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self._next(f"fneg {self}") if self.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype == "bool" else -1)

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.kind == "f" else where(self < 0, -self, self)

    def __lt__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp olt", "icmp slt", "icmp ult", result="bool")

    def __le__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp ole", "icmp sle", "icmp ule", result="bool")

    def __gt__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp ogt", "icmp sgt", "icmp ugt", result="bool")

    def __ge__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp oge", "icmp sge", "icmp uge", result="bool")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._binary(other, "fcmp oeq", "icmp eq", "icmp eq", result="bool")

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._binary(other, "fcmp une", "icmp ne", "icmp ne", result="bool")

    def to(self, dtype: str) -> Value:
        """C's conversion. A float must be within the range of an integer that it becomes."""
        if dtype == self.dtype:
            return self
        if dtype == "bool":
            return self != 0
        wider = self.dtype == "bool" or itemsize(dtype) > itemsize(self.dtype)
        if KIND[dtype] == "f":
            opcode = self._pick("fpext" if wider else "fptrunc", "sitofp", "uitofp")
        elif self.kind == "f":
            opcode = "fptosi" if KIND[dtype] == "i" else "fptoui"
        elif wider:
            opcode = self._pick("", "sext", "zext")
        else:
            opcode = "trunc" if itemsize(dtype) < itemsize(self.dtype) else "bitcast"
        return self._next(f"{opcode} {self} to {type_of(dtype, self.lanes)}", dtype)

    def view(self, dtype: str, lanes: int = 0) -> Value:
        """The same bits as another dtype, by default in as many lanes."""
        lanes = lanes or self.lanes
        return self.f.value(f"bitcast {self} to {type_of(dtype, lanes)}", dtype, lanes)

    def splat(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        vector = type_of(self.dtype, lanes)
        first = self.f.value(f"insertelement {vector} poison, {self}, i32 0", self.dtype, lanes)
        return first.shuffle([0] * lanes)

    def shuffle(self, picks: list[int], other: Value | None = None) -> Value:
        """The picked lanes of this vector and, numbered after them, of `other`."""
        if len(picks) == 1:
            return self.f.value(f"extractelement {self}, i32 {picks[0]}", self.dtype)
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        second = f"{self.type} poison" if other is None else other
        instruction = f"shufflevector {self}, {second}, <{len(picks)} x i32> <{mask}>"
        return self.f.value(instruction, self.dtype, len(picks))

    def any(self) -> Value:
        """Whether any lane of a bool is set."""
        if self.lanes == 1:
            return self
        return self.f.call(f"llvm.vector.reduce.or.v{self.lanes}i1", "bool", self)


def matched(*operands: Operand) -> list[Value]:
    """The operands as values of one type."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    widest = max(values, key=lambda value: value.lanes)
    if any(value.dtype != widest.dtype for value in values):
        raise TypeError(f"operands differ in dtype: {[value.dtype for value in values]}")
    return [
        operand.splat(widest.lanes) if isinstance(operand, Value) else widest.like(operand)
        for operand in operands
    ]


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """A choice without a branch. Two Python numbers give an int64."""
    if not isinstance(chosen, Value) and not isinstance(otherwise, Value):
        chosen = condition.f.const(chosen)
    a, b = matched(chosen, otherwise)
    lanes = max(a.lanes, condition.lanes)
    return a.f.value(f"select {condition}, {a.splat(lanes)}, {b.splat(lanes)}", a.dtype, lanes)


def intrinsic(name: str, *operands: Operand) -> Value:
    """An LLVM intrinsic whose operands and result share a type: `sqrt`, `floor`, `copysign`."""
    values = matched(*operands)
    first = values[0]
    return first.f.call(f"llvm.{name}.{first.suffix}", first.dtype, *values, lanes=first.lanes)


def libm(name: str, *args: Value) -> Value:
    """A function of the C library, for one lane after another."""
    f, dtype = args[0].f, args[0].dtype
    symbol = name + "f" * (dtype == "float32")
    return f.each_lane(lambda *scalars: f.call(symbol, dtype, *scalars), *args)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c`, rounded once where the processor can and twice where it cannot."""
    x, y, z = matched(a, b, c)
    return intrinsic("fma", x, y, z) if x.f.target.fma else x * y + z


def at_most(value: Value, limit: Operand) -> Value:
    """The smaller of the two, in one instruction. A NaN `value` stays."""
    return where(value > limit, limit, value)


def at_least(value: Value, limit: Operand) -> Value:
    """The greater of the two, in one instruction. A NaN `value` stays."""
    return where(value < limit, limit, value)
