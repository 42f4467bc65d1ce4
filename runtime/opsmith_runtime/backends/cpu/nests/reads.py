"""A nest's operands in memory. No subscript's value can take a read outside its array."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opsmith_runtime.backends.cpu.llvm.functions import Function
from opsmith_runtime.backends.cpu.llvm.values import Value, where
from opsmith_runtime.backends.cpu.lowering import stored
from opsmith_runtime.backends.cpu.rows.strips import MOST_STEP, Run, Strip
from opsmith_runtime.dtypes import itemsize
from opsmith_runtime.formula.graph import AT, Index, Subscripts

MOST_LANES = 64


def within(subscript: Value, size: Value) -> Value:
    return subscript.to("uint64") < size.to("uint64")


class Operand(NamedTuple):
    """`steps` has each dimension's stride in elements, if the kernel is made for it."""

    start: Value
    dtype: str
    strides: Sequence[Value]
    shape: Sequence[Value]
    steps: Sequence[int | None]

    def address(
        self, subscripts: Subscripts, at: Mapping[Index, Value], computed: Sequence[Value] = ()
    ) -> Value:
        """Outer indices come first, so that their part is worked out once for an inner loop."""
        places = iter(computed)
        pairs = [
            (index, next(places) if index == AT else at[index], axis)
            for axis, index in enumerate(subscripts)
            if index
        ]
        order, address = list(at), self.start
        for _, place, axis in sorted(
            pairs, key=lambda p: (p[1].lanes, len(order) if p[0] == AT else order.index(p[0]))
        ):
            step = self.steps[axis]
            address += place * (self.strides[axis] if step is None else step * itemsize(self.dtype))
        return address

    def tests(self, subscripts: Subscripts, computed: Sequence[Value]) -> list[Value]:
        """For each computed subscript, whether it is in range."""
        sizes = [size for size, index in zip(self.shape, subscripts, strict=True) if index == AT]
        return list(map(within, computed, sizes))

    def run(self, address: Value, slopes: Sequence[int]) -> Run:
        """The elements from an address on, as subscripts with some slopes pass them."""
        moving = [(axis, slope) for axis, slope in enumerate(slopes) if slope]
        steps = [(self.steps[axis], slope) for axis, slope in moving]
        if all(step is not None for step, _ in steps):
            step = sum((step or 0) * slope for step, slope in steps)
            stride = address.like(step * itemsize(self.dtype))
            return Run(address, self.dtype, stride, step if -1 <= step <= MOST_STEP else None)
        stride = sum((self.strides[axis] * slope for axis, slope in moving), address.like(0))
        return Run(address, self.dtype, stride, None)


def zeros(f: Function) -> Value:
    """The address of enough zeros for any one read."""
    return f.table("zeros", [0] * (2 * MOST_LANES * MOST_STEP), "int64")


def guarded(run: Run, tests: Sequence[Value], shift: Value) -> Run:
    """A run from `shift` elements on, or one of zeros if a test fails."""
    f, start, stride = run.start.f, run.start, run.stride
    for test in tests:
        start, stride = (
            where(test, start, zeros(f) + MOST_LANES * 16 * (run.step == -1)),
            where(test, stride, 0),
        )
    return run._replace(start=start + stride * shift, stride=stride)


def read(run: Run, lanes: int) -> Value:
    f = run.start.f
    if lanes == 1:
        return f.load(run.start, stored(run.dtype))
    if run.step != -1:
        return run.read(Strip(f.const(0), lanes))
    last = run.start - (lanes - 1) * itemsize(run.dtype)
    return f.load(last, stored(run.dtype), lanes).shuffle(list(reversed(range(lanes))))


def gathered(addresses: Value, dtype: str, tests: Sequence[Value]) -> Value:
    f, raw = addresses.f, "uint8" if dtype == "bool" else stored(dtype)
    for test in tests:
        addresses = where(test, addresses, zeros(f))
    spill = f.stack(8 * addresses.lanes)
    f.store(spill, addresses)
    value = f.packed([f.load(f.word(spill, lane), raw) for lane in range(addresses.lanes)])
    return value != 0 if dtype == "bool" else value
