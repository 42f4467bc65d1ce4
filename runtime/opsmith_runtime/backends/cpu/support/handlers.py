"""NumPy's memory handlers, each of which is an allocator for the data of new arrays."""

import ctypes
from collections.abc import Mapping
from contextvars import Context, ContextVar
from typing import Any

from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Record
from opsmith_runtime.backends.cpu.llvm.jit import immortal
from opsmith_runtime.backends.cpu.support import cpython

FUNCTIONS = ("malloc", "calloc", "realloc", "free")
# `PyDataMemAllocator`, which follows the name and the version in a `PyDataMem_Handler`.
_ALLOCATOR = ("context", *FUNCTIONS)
_ALLOCATOR_OFFSET = 128
_CAPSULE_NAME = immortal(b"mem_handler")

DEFAULT = ctypes.py_object.from_address(cpython.numpy_api("PyDataMem_DefaultHandler")).value
_default_address = cpython.capsule_pointer(DEFAULT, _CAPSULE_NAME)

IMPORTS = {"numpy_allocator": _default_address + _ALLOCATOR_OFFSET}


def _variable() -> ContextVar[Any]:
    """NumPy keeps the handler in a context variable, which is quicker to set than its function."""
    prototype, context = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object), Context()
    context.run(prototype(cpython.numpy_api("PyDataMem_SetHandler")), DEFAULT)
    return next(variable for variable, value in context.items() if value is DEFAULT)


CURRENT = _variable()


def numpys(f: Function) -> Record:
    """NumPy's own allocator, for native code."""
    return Record(f.imported("numpy_allocator"), _ALLOCATOR)


def new(name: str, addresses: Mapping[str, int]) -> Any:
    """A handler, from the address of each of `FUNCTIONS`."""
    size = _ALLOCATOR_OFFSET + WORD * len(_ALLOCATOR)
    handler = immortal((ctypes.c_int64 * (size // WORD))())
    ctypes.memmove(handler, _default_address, size)
    ctypes.memmove(handler, name.encode() + b"\0", len(name) + 1)
    for field, address in addresses.items():
        handler[_ALLOCATOR_OFFSET // WORD + _ALLOCATOR.index(field)] = address
    pointer = ctypes.c_void_p
    new_capsule = cpython.api("PyCapsule_New", ctypes.py_object, pointer, ctypes.c_char_p, pointer)
    return immortal(new_capsule(handler, _CAPSULE_NAME, None))
