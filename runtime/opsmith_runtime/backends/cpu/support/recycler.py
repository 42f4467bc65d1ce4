"""A NumPy allocator that keeps a few large freed blocks for the next results of the same size.

It sees a block only when NumPy frees it, so never one that a view still holds. NumPy calls it with
the GIL held. A request that no kept block fits releases them all, so peak memory does not grow.
Blocks start on a cache line, since a vector store that straddles two costs twice as much.
"""

import ctypes
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.jit import immortal
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most
from opsmith_runtime.backends.cpu.support import handlers

MOST_KEPT_BYTES = 1 << 28
FUNCTIONS = handlers.FUNCTIONS
_SMALLEST_KEPT = 1 << 17
_SLOTS = 64

_LINE = 64
# It lies just before a block, and has what NumPy's own allocator gave.
_HEADER = ("start", "size")
_SHELF = ("count", "bytes")
_BLOCK = ("data", "size")

_shelf = immortal((ctypes.c_int64 * (len(_SHELF) + _SLOTS * len(_BLOCK)))())

IMPORTS = handlers.IMPORTS | {"shelf": ctypes.addressof(_shelf)}


def emit(module: Module) -> None:
    _release(module.function("release_blocks", 0))
    _malloc(module.function("recycled_malloc", 2))
    _calloc(module.function("recycled_calloc", 3))
    _free(module.function("recycled_free", 3))
    _realloc(module.function("recycled_realloc", 3))


def _records(f: Function) -> tuple[Record, Record]:
    return handlers.numpys(f), Record(f.imported("shelf"), _SHELF)


def _block(shelf: Record, index: Value) -> Record:
    return Record(shelf.end() + index * (WORD * len(_BLOCK)), _BLOCK)


def _header(address: Value) -> Record:
    return Record(address - WORD * len(_HEADER), _HEADER)


def _padded(size: Value) -> Value:
    return size + _LINE + WORD * len(_HEADER)


def _return_aligned(f: Function, start: Value, size: Value) -> None:
    with f.when(start == 0):
        f.returns(start)
    address = (start + WORD * len(_HEADER) + _LINE - 1) & -_LINE
    _header(address).set(start=start, size=size)
    f.returns(address)


def _give_back(f: Function, address: Value) -> None:
    numpy, header = _records(f)[0], _header(address)
    f.call(numpy.free, "void", numpy.context, header.start, _padded(header.size))


def _release(f: Function) -> None:
    shelf = _records(f)[1]
    with f.loop(0, shelf.count) as index:
        _give_back(f, _block(shelf, index).data)
    shelf.set(count=0, bytes=0)


def _malloc(f: Function) -> None:
    context, size = f.args
    numpy, shelf = _records(f)
    with f.when(size >= _SMALLEST_KEPT):
        with f.loop(0, shelf.count) as age:
            block, last = _block(shelf, shelf.count - 1 - age), _block(shelf, shelf.count - 1)
            with f.when(block.size == size):
                found = block.data
                block.set(data=last.data, size=last.size)
                shelf.set(count=shelf.count - 1, bytes=shelf.bytes - size)
                f.returns(found)
        f.call("release_blocks", "int64")
    _return_aligned(f, f.call(numpy.malloc, "int64", context, _padded(size)), size)


def _calloc(f: Function) -> None:
    """Fresh pages are zero for nothing, so it takes no block. It makes room, as `_malloc` does."""
    context, count, size = f.args
    with f.when(count * size >= _SMALLEST_KEPT):
        f.call("release_blocks", "int64")
    start = f.call(_records(f)[0].calloc, "int64", context, _padded(count * size), 1)
    _return_aligned(f, start, count * size)


def _realloc(f: Function) -> None:
    context, old, size = f.args
    new = f.call("recycled_malloc", "int64", context, size)
    with f.when((new != 0) & (old != 0)):
        f.copy(new, old, at_most(size, _header(old).size))
        _give_back(f, old)
    f.returns(new)


def _free(f: Function) -> None:
    address, shelf = f.args[1], _records(f)[1]
    with f.when(address == 0):
        f.returns()
    size = _header(address).size
    has_room = (shelf.count < _SLOTS) & (shelf.bytes + size <= MOST_KEPT_BYTES)
    with f.when((size >= _SMALLEST_KEPT) & has_room):
        _block(shelf, shelf.count).set(data=address, size=size)
        shelf.set(count=shelf.count + 1, bytes=shelf.bytes + size)
        f.returns()
    _give_back(f, address)


def decorator(addresses: Mapping[str, int]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function allocate through the recycler, unless the user chose another allocator."""
    capsule = handlers.new("opsmith_recycler", addresses)
    current, default = handlers.CURRENT, handlers.DEFAULT

    def recycling(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def run(*arguments: Any) -> Any:
            if current.get() is not default:
                return function(*arguments)
            try:
                current.set(capsule)
                return function(*arguments)
            finally:
                current.set(default)

        return run

    return recycling
