"""Reads and writes a vector's worth of elements at any stride, or the last few of a run."""

from collections.abc import Iterator
from typing import NamedTuple

from opsmith_runtime.backends.cpu.llvm.functions import Function
from opsmith_runtime.backends.cpu.llvm.values import Operand, Value
from opsmith_runtime.backends.cpu.lowering import stored
from opsmith_runtime.dtypes import itemsize

# Up to this many elements apart, one wide load and a shuffle beat a load for each lane.
MOST_STEP = 8


class Strip(NamedTuple):
    """`lanes` elements from `position` on. If there is a `rest`, only that many of them exist."""

    position: Value
    lanes: int
    rest: Value | None = None

    def mask(self) -> Value | None:
        if self.rest is None:
            return None
        return self.position.f.lane_numbers(self.lanes) < self.rest.to("int32")


class Run(NamedTuple):
    """Elements `stride` bytes apart. `step` is that in elements, if the kernel is made for it."""

    start: Value
    dtype: str
    stride: Value
    step: int | None

    def _address(self, position: Operand) -> Value:
        return self.start + self._stride() * position

    def _stride(self) -> Value:
        return (
            self.stride if self.step is None else self.stride.like(self.step * itemsize(self.dtype))
        )

    def _raw(self) -> str:
        return "uint8" if self.dtype == "bool" else stored(self.dtype)

    def _masks(self) -> bool:
        return (
            self.step == 1
            and itemsize(self.dtype) >= 4
            and self.start.f.target.register_bytes >= 32
        )

    def prefetch(self, strip: Strip, ahead: Operand) -> None:
        """Ask for a contiguous strip that lies `ahead` bytes further on."""
        if self.step == 1 and strip.rest is None:
            self.start.f.prefetch(
                self._address(strip.position) + ahead, strip.lanes * itemsize(self.dtype)
            )

    def read(self, strip: Strip) -> Value:
        f, raw, size, lanes = self.start.f, self._raw(), itemsize(self.dtype), strip.lanes
        address, mask = self._address(strip.position), strip.mask()
        if self.step == 0:
            value = f.load(address, raw).splat(lanes)
        elif mask is not None and self._masks():
            value = f.masked_load(address, raw, mask)
        elif strip.rest is not None:
            block = f.stack(lanes * size)
            f.store(block, f.const(0, raw, lanes))
            with f.loop(0, strip.rest) as lane:
                f.store(block + lane * size, f.load(address + lane * self._stride(), raw))
            value = f.load(block, raw, lanes)
        elif self.step is None:
            value = f.packed([f.load(address + self.stride * lane, raw) for lane in range(lanes)])
        else:
            value = f.load(address, raw, (lanes - 1) * self.step + 1)
            if self.step > 1:
                value = value.shuffle([lane * self.step for lane in range(lanes)])
        return value != 0 if self.dtype == "bool" else value

    def write(self, strip: Strip, value: Value) -> None:
        f, raw, size = self.start.f, self._raw(), itemsize(self.dtype)
        address, mask = self._address(strip.position), strip.mask()
        value = value.to(raw)
        if mask is not None and self._masks():
            f.masked_store(address, value, mask)
        elif strip.rest is None and self.step == 1:
            f.store(address, value)
        elif strip.rest is None:
            for lane in range(strip.lanes):
                f.store(address + self._stride() * lane, value.shuffle([lane]))
        else:
            block = f.stack(strip.lanes * size)
            f.store(block, value)
            with f.loop(0, strip.rest) as index:
                f.store(address + index * self._stride(), f.load(block + index * size, raw))


def strips(f: Function, length: Value, lanes: int, *, ragged: bool) -> Iterator[Strip]:
    """Yields inside a loop over the whole strips and, if `ragged`, once more for the rest."""
    whole = length & -lanes
    with f.loop(0, whole, lanes) as position:
        yield Strip(position, lanes)
    if ragged:
        with f.when(whole < length):
            yield Strip(whole, lanes, length - whole)
