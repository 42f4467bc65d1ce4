"""Modules and functions of LLVM IR, with memory access and structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from opsmith_runtime.backends.cpu.llvm.target import Target
from opsmith_runtime.backends.cpu.llvm.values import Operand, Value, intrinsic, literal, type_of
from opsmith_runtime.dtypes import itemsize

WORD = 8


class Module:
    """The text of one compilation unit."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}

    def function(self, name: str, arity: int, *, inline: bool = False) -> Function:
        """Start a function of int64 arguments that returns an int64, by default 0."""
        self.functions[name] = Function(self, name, arity, inline)
        return self.functions[name]

    def __str__(self) -> str:
        external = [text for name, text in self.declarations.items() if name not in self.functions]
        return "\n".join([*external, *map(str, self.functions.values()), "!0 = !{i32 1}"])


class Variable:
    """A value that loops and branches can assign."""

    def __init__(self, initial: Value) -> None:
        self._like = initial
        self._slot = initial.f.slot(initial.type)
        self.set(initial)

    def get(self) -> Value:
        like = self._like
        return like.f.value(f"load {like.type}, ptr {self._slot}", like.dtype, like.lanes)

    def set(self, value: Operand) -> None:
        like = self._like
        stored = value.splat(like.lanes) if isinstance(value, Value) else like.like(value)
        like.f.write(f"store {stored}, ptr {self._slot}")


class Record:
    """Words in memory, named by a NamedTuple's fields: Python fills them, native code reads."""

    def __init__(self, address: Value, fields: Sequence[str]) -> None:
        self.address, self._fields = address, fields

    def at(self, field: str) -> Value:
        return self.address + WORD * self._fields.index(field)

    def __getattr__(self, field: str) -> Value:
        return self.address.f.load(self.at(field))

    def set(self, **values: Operand) -> None:
        for field, value in values.items():
            self.address.f.store(self.at(field), value)

    def end(self) -> Value:
        return self.address + WORD * len(self._fields)


class Function:
    """One function, written an instruction at a time."""

    def __init__(self, module: Module, name: str, arity: int, inline: bool) -> None:
        self.module, self.name, self.target = module, name, module.target
        self.args = [Value(self, f"%a{index}", "int64") for index in range(arity)]
        self._inline = inline
        self._numbers = count()
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._exits: list[str] = []

    def __str__(self) -> str:
        attributes = "alwaysinline" if self._inline else "noinline"
        arguments = ", ".join(map(str, self.args))
        head = f"define i64 @{self.name}({arguments}) nounwind {attributes} {{"
        return "\n".join([head, *self._slots, *self._lines, "ret i64 0", "}"])

    # Instructions

    def write(self, instruction: str) -> None:
        self._lines.append(instruction)

    def value(self, instruction: str, dtype: str, lanes: int = 1) -> Value:
        ref = f"%v{next(self._numbers)}"
        self.write(f"{ref} = {instruction}")
        return Value(self, ref, dtype, lanes)

    def const(self, number: float, dtype: str = "int64", lanes: int = 1) -> Value:
        text = literal(number, dtype)
        return Value(self, text if lanes == 1 else f"splat ({type_of(dtype)} {text})", dtype, lanes)

    def lane_numbers(self, lanes: int) -> Value:
        return Value(self, f"<{', '.join(f'i32 {lane}' for lane in range(lanes))}>", "int32", lanes)

    def packed(self, scalars: Sequence[Value]) -> Value:
        vector = Value(self, "poison", scalars[0].dtype, len(scalars))
        for lane, scalar in enumerate(scalars):
            instruction = f"insertelement {vector}, {scalar}, i32 {lane}"
            vector = self.value(instruction, vector.dtype, vector.lanes)
        return vector

    def _word(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.const(operand)

    def variable(self, initial: Operand) -> Variable:
        return Variable(self._word(initial))

    def call(self, callee: str | Value, result: str, *args: Operand, lanes: int = 1) -> Value:
        """Call a function by name or by address. `result` is a dtype, or "void"."""
        values = [self._word(arg) for arg in args]
        returned = "void" if result == "void" else type_of(result, lanes)
        if isinstance(callee, str):
            types = ", ".join(value.type for value in values)
            self.module.declarations[callee] = f"declare {returned} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else self._pointer(callee)
        instruction = f"call {returned} {name}({', '.join(map(str, values))})"
        if result == "void":
            self.write(instruction)
            return self.const(0)
        return self.value(instruction, result, lanes)

    def address_of(self, name: str) -> Value:
        """The address of a function of this module."""
        return self.value(f"ptrtoint ptr @{name} to i64", "int64")

    # Memory

    def slot(self, llvm_type: str, alignment: int = 64) -> str:
        ref = f"%s{next(self._numbers)}"
        self._slots.append(f"{ref} = alloca {llvm_type}, align {alignment}")
        return ref

    def stack(self, size: int) -> Value:
        """The address of `size` bytes that last until the function returns."""
        return self.value(f"ptrtoint ptr {self.slot(f'[{size} x i8]')} to i64", "int64")

    def record(self, fields: Sequence[str], **values: Operand) -> Record:
        """A new record on the stack."""
        record = Record(self.stack(WORD * len(fields)), fields)
        record.set(**values)
        return record

    def table(self, name: str, numbers: Sequence[float], dtype: str) -> Value:
        """The address of a constant array."""
        element = type_of(dtype)
        items = ", ".join(f"{element} {literal(number, dtype)}" for number in numbers)
        definition = f"@{name} = private constant [{len(numbers)} x {element}] [{items}]"
        self.module.declarations[name] = definition
        return self.address_of(name)

    def imported(self, name: str) -> Value:
        """The address of data outside this module."""
        self.module.declarations[name] = f"@{name} = external global i8"
        return self.address_of(name)

    def _pointer(self, address: Value) -> str:
        return self.value(f"inttoptr {address} to ptr", "int64").ref

    def load(self, address: Value, dtype: str = "int64", lanes: int = 1) -> Value:
        """Read adjacent elements, at any alignment."""
        if dtype == "bool":
            return self.load(address, "uint8", lanes) != 0
        pointer = self._pointer(address)
        value = self.value(f"load {type_of(dtype, lanes)}, ptr {pointer}, align 1", dtype, lanes)
        is_whole = value.kind == "f" and lanes * itemsize(dtype) % 64 == 0
        # Folded into an AVX-512 instruction with a mask, a load streams from memory at half speed.
        is_fenced = is_whole and self.target.register_bytes == 64
        return intrinsic("arithmetic.fence", value) if is_fenced else value

    def store(self, address: Value, operand: Operand, *, stream: bool = False) -> None:
        """Write adjacent elements. A streamed store skips the caches and must be aligned."""
        value = self._word(operand)
        if value.dtype == "bool":
            value = value.to("uint8")
        aligned = min(64, value.lanes * itemsize(value.dtype))
        manner = f"align {aligned}, !nontemporal !0" if stream else "align 1"
        self.write(f"store {value}, ptr {self._pointer(address)}, {manner}")

    def masked_load(self, address: Value, dtype: str, mask: Value) -> Value:
        """Read the lanes of a mask, and touch no other; those are 0."""
        zeros = self.const(0, dtype, mask.lanes)
        name = self._masked("load", zeros, f"{zeros.type} @{{}}(ptr, {mask.type}, {zeros.type})")
        call = f"call {zeros.type} @{name}(ptr align 1 {self._pointer(address)}, {mask}, {zeros})"
        return self.value(call, dtype, mask.lanes)

    def masked_store(self, address: Value, value: Value, mask: Value) -> None:
        name = self._masked("store", value, f"void @{{}}({value.type}, ptr, {mask.type})")
        self.write(f"call void @{name}({value}, ptr align 1 {self._pointer(address)}, {mask})")

    def _masked(self, action: str, like: Value, prototype: str) -> str:
        name = f"llvm.masked.{action}.{like.suffix}.p0"
        self.module.declarations[name] = "declare " + prototype.format(name)
        return name

    def prefetch(self, address: Value, size: int) -> None:
        """Ask for some bytes to be brought near. The address need not be valid."""
        name = "llvm.prefetch.p0"
        self.module.declarations[name] = f"declare void @{name}(ptr, i32, i32, i32)"
        for offset in range(0, size, 64):
            self.write(
                f"call void @{name}(ptr {self._pointer(address + offset)}, i32 0, i32 2, i32 1)"
            )

    def word(self, address: Value, index: Operand) -> Value:
        return self.load(address + index * WORD)

    def set_word(self, address: Value, index: Operand, value: Operand) -> None:
        self.store(address + index * WORD, value)

    def atomic(self, operation: str, address: Value, operand: Operand) -> Value:
        """`add`, `xchg` and the like on a word; the result is its value before."""
        pointer, value = self._pointer(address), self._word(operand)
        return self.value(f"atomicrmw {operation} ptr {pointer}, {value} seq_cst", "int64")

    def copy(self, destination: Value, source: Value, size: Operand) -> None:
        self.call("memcpy", "int64", destination, source, size)

    def atomic_load(self, address: Value) -> Value:
        return self.value(
            f"load atomic i64, ptr {self._pointer(address)} seq_cst, align 8", "int64"
        )

    # Control flow

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _jump(self, label: str, then: str | None = None) -> None:
        self.write(f"br label %{label}\n{then or self._label()}:")

    def returns(self, value: Operand = 0) -> None:
        self.write(f"ret {self._word(value)}\n{self._label()}:")

    @contextmanager
    def when(self, condition: Value, *, rarely: bool = False) -> Iterator[None]:
        if rarely:
            condition = self.call("llvm.expect.i1", "bool", condition, condition.like(0))
        body, after = self._label(), self._label()
        self.write(f"br {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self._jump(after, after)

    @contextmanager
    def forever(self) -> Iterator[None]:
        """A loop that only `leave_if` or `returns` ends."""
        head, after = self._label(), self._label()
        self._jump(head, head)
        self._exits.append(after)
        yield
        self._exits.pop()
        self._jump(head, after)

    def leave_if(self, condition: Value) -> None:
        """Leave the innermost loop."""
        with self.when(condition):
            self._jump(self._exits[-1])

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """`for index in range(start, stop, step)`, for a positive step."""
        counter = self.variable(start)
        with self.forever():
            index = counter.get()
            self.leave_if(index >= stop)
            yield index
            counter.set(index + step)

    def each_lane(self, scalar: Callable[..., Value], *vectors: Value) -> Value:
        """Apply scalar code to one lane after another. The result has the first vector's type."""
        first = vectors[0]
        spills = [self.stack(vector.lanes * itemsize(vector.dtype)) for vector in vectors]
        for spill, vector in zip(spills, vectors, strict=True):
            self.store(spill, vector)
        with self.loop(0, first.lanes) as lane:
            scalars = [
                self.load(spill + lane * itemsize(vector.dtype), vector.dtype)
                for spill, vector in zip(spills, vectors, strict=True)
            ]
            self.store(spills[0] + lane * itemsize(first.dtype), scalar(*scalars))
        return self.load(spills[0], first.dtype, first.lanes)
