"""A NumPy allocator that borrows its blocks, but for small ones, from another library."""

from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from typing import Any

from opsmith_runtime.backends.cpu.llvm.functions import Function, Module
from opsmith_runtime.backends.cpu.llvm.jit import immortal, link
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most
from opsmith_runtime.backends.cpu.support import handlers

# Below this size, to copy a result to the other library costs less than to borrow a block.
LEAST_BYTES = 1 << 16

# The owner of each block that an array has, by address. Its length is the block's.
blocks: dict[int, Any] = immortal({})
# NumPy reports any failure as a MemoryError. Here is the real one, such as Ctrl-C, by thread.
failures: dict[int, BaseException] = immortal({})

_ERROR = ("kind", "value", "traceback")


def handler(lend: Callable[[int], tuple[int, Sized]]) -> Any:
    """`lend` gives, for a size, a block's address and its owner. A process has one lender."""
    objects = {"lend": immortal(lend), "blocks": blocks, "failures": failures}
    imports = handlers.IMPORTS | {f"borrower_{name}": id(each) for name, each in objects.items()}
    names = {field: f"borrowed_{field}" for field in handlers.FUNCTIONS}
    addresses = link("borrower", _emit, list(names.values()), imports)
    return handlers.new("opsmith_borrower", {field: addresses[n] for field, n in names.items()})


def _emit(module: Module) -> None:
    _malloc(module.function("borrowed_malloc", 2))
    _calloc(module.function("borrowed_calloc", 3))
    _realloc(module.function("borrowed_realloc", 3))
    _free(module.function("borrowed_free", 3))


@contextmanager
def _integer(f: Function, word: Value) -> Iterator[Value]:
    """A word as a Python int."""
    number = f.call("PyLong_FromSize_t", "int64", word)
    yield number
    f.call("Py_DecRef", "void", number)


def _owner(f: Function, key: Value) -> Value:
    """0 for a block of NumPy's own."""
    return f.call("PyDict_GetItem", "int64", f.imported("borrower_blocks"), key)


def _keep_failure(f: Function) -> None:
    error = f.record(_ERROR)
    for function in ("PyErr_Fetch", "PyErr_NormalizeException"):
        f.call(function, "void", *map(error.at, _ERROR))
    with _integer(f, f.call("PyThread_get_thread_ident", "int64")) as thread:
        f.call("PyDict_SetItem", "int32", f.imported("borrower_failures"), thread, error.value)
    for field in _ERROR:
        f.call("Py_DecRef", "void", getattr(error, field))


def _malloc(f: Function) -> None:
    context, size = f.args
    with f.when(size < LEAST_BYTES):
        f.returns(f.call(handlers.numpys(f).malloc, "int64", context, size))
    with _integer(f, size) as number:
        pair = f.call("PyObject_CallOneArg", "int64", f.imported("borrower_lend"), number)
    with f.when(pair == 0):
        _keep_failure(f)
        f.returns(0)
    key, owner = (f.call("PyTuple_GetItem", "int64", pair, at) for at in (0, 1))
    is_kept = f.call("PyDict_SetItem", "int32", f.imported("borrower_blocks"), key, owner) == 0
    address = f.call("PyLong_AsSize_t", "int64", key)
    f.call("Py_DecRef", "void", pair)
    with f.when(is_kept):
        f.returns(address)


def _calloc(f: Function) -> None:
    context, count, itemsize = f.args
    size = count * itemsize
    with f.when(size < LEAST_BYTES):
        f.returns(f.call(handlers.numpys(f).calloc, "int64", context, count, itemsize))
    address = f.call("borrowed_malloc", "int64", context, size)
    with f.when(address != 0):
        f.call("memset", "int64", address, f.const(0, "int32"), size)
    f.returns(address)


def _realloc(f: Function) -> None:
    """Of the four, only this one may be called without the GIL, as by `np.fromstring`."""
    context, old, size = f.args
    state, new = f.call("PyGILState_Ensure", "int32"), f.variable(0)
    with _integer(f, old) as key:
        owner = _owner(f, key)
    with f.when(owner == 0):
        new.set(f.call(handlers.numpys(f).realloc, "int64", context, old, size))
    with f.when(owner != 0):
        new.set(f.call("borrowed_malloc", "int64", context, size))
        with f.when(new.get() != 0):
            f.copy(new.get(), old, at_most(size, f.call("PyObject_Size", "int64", owner)))
            f.call("borrowed_free", "int64", context, old, size)
    f.call("PyGILState_Release", "void", state)
    f.returns(new.get())


def _free(f: Function) -> None:
    context, address, size = f.args
    with _integer(f, address) as key:
        owner = _owner(f, key)
        with f.when(owner != 0):
            f.call("PyDict_DelItem", "int32", f.imported("borrower_blocks"), key)
    with f.when(owner == 0):
        f.call(handlers.numpys(f).free, "void", context, address, size)
