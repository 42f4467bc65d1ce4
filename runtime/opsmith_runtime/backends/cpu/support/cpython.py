"""The little of CPython's and NumPy's C interfaces that native code uses."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Record
from opsmith_runtime.backends.cpu.llvm.jit import immortal
from opsmith_runtime.backends.cpu.llvm.values import Value

# `PyArrayObject_fields` in NumPy's ndarraytypes.h. `ndim` and `flags` are C ints.
_ARRAY = ("data", "ndim", "shape", "strides", "base", "descr", "flags")
C_CONTIGUOUS, WRITEABLE = 0x1, 0x400

# Places in NumPy's table of functions, from its __multiarray_api.h.
_NUMPY_API = {
    "PyArray_NewFromDescr": 94,
    "PyDataMem_SetHandler": 304,
    "PyDataMem_GetHandler": 305,
    "PyDataMem_DefaultHandler": 306,
    "NpyString_load": 313,
    "NpyString_pack": 314,
    "NpyString_acquire_allocators": 317,
    "NpyString_release_allocators": 319,
}

_METH_FASTCALL = 0x80


def api(name: str, result: Any, *arguments: Any) -> Any:
    """A function of CPython, with a prototype that no other library shares."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def capsule_pointer(capsule: Any, name: bytes | None) -> int:
    get = api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(get(capsule, name))


def numpy_api(name: str) -> int:
    table = capsule_pointer(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return ctypes.c_int64.from_address(table + WORD * _NUMPY_API[name]).value


IMPORTS = {
    "PyArray_NewFromDescr": numpy_api("PyArray_NewFromDescr"),
    "PyArray_Type": id(np.ndarray),
    "Py_None": id(None),
}


def array_fields(array: Value) -> Record:
    return Record(array + object.__basicsize__, _ARRAY)


def is_array(f: Function, thing: Value) -> Value:
    """Whether an object's type is exactly `ndarray`."""
    return f.load(thing + (object.__basicsize__ - WORD)) == f.imported("PyArray_Type")


def bound_words(f: Function, self: Value) -> Value:
    """The address of the `words` that `builtin` was given."""
    return array_fields(f.load(self + tuple.__basicsize__)).data


def new_reference(f: Function, thing: Value) -> Value:
    f.call("Py_IncRef", "void", thing)
    return thing


def builtin(address: int, words: list[int], *keep: Any) -> Any:
    """Native `function(self, args, nargs)` as a Python callable. It keeps `keep` alive."""
    return _new_function()(_definition(address), (np.array(words, np.int64), *keep), None)


@cache
def _new_function() -> Any:
    return api(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )


@cache
def _definition(address: int) -> int:
    name = immortal(ctypes.create_string_buffer(b"opsmith_kernel"))
    fields = (ctypes.c_int64 * 4)(ctypes.addressof(name), address, _METH_FASTCALL, 0)
    return ctypes.addressof(immortal(fields))
