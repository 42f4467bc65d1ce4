"""Changes the case of strings: ASCII ones in native code, and any other in Python."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.llvm.values import Value, where
from opsmith_runtime.backends.cpu.support import cpython, library

# Python is as fast for a longer string.
_LONGEST = 2048
_LANES = 16
# Fewer strings do not repay a launch.
_FEWEST = 64
_API = (
    "NpyString_load",
    "NpyString_pack",
    "NpyString_acquire_allocators",
    "NpyString_release_allocators",
)


class _Job(NamedTuple):
    """`width` is that of fixed-width strings, in characters, or else 0."""

    source_dtype: int
    target_dtype: int
    length: int
    stride: int
    width: int
    first: int
    shift: int


def recased(strings: Any, method: Callable[[str], str]) -> Any:
    """`str.lower` or `str.upper` of each of an array's strings, as a StringDType array."""
    is_fixed = strings.dtype.kind == "U"
    result = np.empty(strings.shape, dtypes.named("string") if is_fixed else strings.dtype)
    source, target = strings.reshape(-1), result.reshape(-1)
    if is_fixed and not source.dtype.isnative:
        source = source.astype(source.dtype.newbyteorder("="))
    rest: Any = slice(None)
    if source.size >= _FEWEST and source.itemsize:
        first = "A" if method("A") != "A" else "a"
        width = source.itemsize // 4 * is_fixed
        dtype = target.dtype if is_fixed else source.dtype
        job = _Job(
            id(dtype),
            id(target.dtype),
            source.size,
            source.strides[0],
            width,
            ord(first),
            ord(method(first)) - ord(first),
        )
        left = np.empty(source.size, bool)
        library.launcher(_task(), 1, list(job))(library.NO_PARAMS, source, target, left)
        rest = np.flatnonzero(left)
    # A missing value is no str, and stays.
    others = [method(each) if isinstance(each, str) else each for each in source[rest].tolist()]
    target[rest] = np.array(others, target.dtype)
    return result


@cache
def _task() -> int:
    imports = {name: cpython.numpy_api(name) for name in _API}
    return link("strings", _emit, ["task"], imports)["task"]


def _emit(module: Module) -> None:
    """The task takes the source, the target, and flags that it sets for the strings it leaves."""
    f = module.function("task", 2)
    context = f.args[0]
    job = Record(f.load(context), _Job._fields)
    source, target, left = (f.word(context, index) for index in (1, 2, 3))
    allocators, text = f.stack(2 * WORD), f.stack(_LONGEST + _LANES)
    f.call("NpyString_acquire_allocators", "void", 2, job.at("source_dtype"), allocators)
    with f.loop(0, job.length) as index:
        item, size = source + index * job.stride, f.variable(-1)
        with f.when(job.width == 0):
            size.set(_load(f, f.word(allocators, 0), item, text))
        with f.when(job.width != 0):
            size.set(_narrow(f, item, job.width, text))
        done = f.variable(f.const(0, "bool"))
        with f.when(size.get() >= 0), f.when(_shift(f, text, size.get(), job)):
            place = target + index * dtypes.itemsize("string")
            status = f.call(
                "NpyString_pack", "int32", f.word(allocators, 1), place, text, size.get()
            )
            done.set(status == 0)
        f.store(left + index, ~done.get())
    f.call("NpyString_release_allocators", "void", 2, allocators)


def _load(f: Function, allocator: Value, item: Value, text: Value) -> Value:
    """Copy a StringDType item to `text`. The result is its size, or -1 if it is to be left."""
    found = f.record(("size", "bytes"), size=0)
    status = f.call("NpyString_load", "int32", allocator, item, found.address)
    fits = (status == 0) & (found.size <= _LONGEST)
    with f.when(fits):
        f.copy(text, found.bytes, found.size)
    return where(fits, found.size, -1)


def _narrow(f: Function, item: Value, width: Value, text: Value) -> Value:
    """As `_load`, for four bytes a character and padding of zeros."""
    size, seen = f.variable(0), f.variable(f.const(0, "uint32"))
    with f.when(width <= _LONGEST):
        whole, wide = width & -8, f.variable(f.const(0, "uint32", 8))
        with f.loop(0, whole, 8) as at:
            codes = f.load(item + at * 4, "uint32", 8)
            wide.set(wide.get() | codes)
            f.store(text + at, codes.to("uint8"))
            size.set(where((codes != 0).any(), at + 8, size.get()))
        seen.set((wide.get() > 127).any().to("uint32") << 7)
        with f.loop(whole, width) as at:
            code = f.load(item + at * 4, "uint32")
            seen.set(seen.get() | code)
            f.store(text + at, code.to("uint8"))
            size.set(where(code != 0, at + 1, size.get()))
        with f.forever():
            f.leave_if(size.get() == 0)
            f.leave_if(f.load(item + size.get() * 4 - 4, "uint32") != 0)
            size.set(size.get() - 1)
    return where((width <= _LONGEST) & (seen.get() < 128), size.get(), -1)


def _shift(f: Function, text: Value, size: Value, job: Record) -> Value:
    """Shift the 26 letters in place. The result says whether the text is all ASCII."""
    first, shift = job.first.to("uint8"), job.shift.to("uint8")
    foreign = f.variable(f.const(0, "bool", _LANES))
    with f.loop(0, size, _LANES) as at:
        letters = f.load(text + at, "uint8", _LANES)
        inside = f.lane_numbers(_LANES) < (size - at).to("int32")
        foreign.set(foreign.get() | (inside & (letters > 127)))
        f.store(text + at, where(letters - first < 26, letters + shift, letters))
    return ~foreign.get().any()
