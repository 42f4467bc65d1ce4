"""A NumPy allocator that borrows its blocks, but for small ones, from another library."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from opsmith_runtime.backends.cpu.llvm.functions import Function, Module
from opsmith_runtime.backends.cpu.llvm.jit import immortal, link
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most, where
from opsmith_runtime.backends.cpu.support import cpython, handlers

# Below this size, to copy a result to the other library costs less than to borrow a block.
LEAST_BYTES = 1 << 16

# A block's address, its size and its owner.
Loan: TypeAlias = tuple[int, int, Any]

# Those that arrays have, by address.
_loans: dict[int, Loan] = immortal({})
# NumPy reports any failure as a MemoryError. Here is the real one, such as Ctrl-C, by thread.
failures: dict[int, BaseException] = immortal({})

_ERROR = ("kind", "value", "traceback")


def linked(lend: Callable[[int], Loan]) -> tuple[Any, Callable[[Any], Loan | None]]:
    """The handler, and a function from an array to the loan at whose start it lies, if any.

    `lend` takes a size. A process has one lender.
    """
    objects = {"lend": immortal(lend), "loans": _loans, "failures": failures}
    imports = {f"borrower_{name}": id(each) for name, each in objects.items()}
    names = {field: f"borrowed_{field}" for field in handlers.FUNCTIONS}
    addresses = link(
        "borrower",
        _emit,
        [*names.values(), "loan_of"],
        imports | handlers.IMPORTS | cpython.IMPORTS,
    )
    handler = handlers.new("opsmith_borrower", {field: addresses[n] for field, n in names.items()})
    return handler, cpython.builtin(addresses["loan_of"], [])


def _emit(module: Module) -> None:
    _malloc(module.function("borrowed_malloc", 2))
    _calloc(module.function("borrowed_calloc", 3))
    _realloc(module.function("borrowed_realloc", 3))
    _free(module.function("borrowed_free", 3))
    _loan_of(module.function("loan_of", 3))


@contextmanager
def _integer(f: Function, word: Value) -> Iterator[Value]:
    """A word as a Python int."""
    number = f.call("PyLong_FromSize_t", "int64", word)
    yield number
    f.call("Py_DecRef", "void", number)


def _loan(f: Function, key: Value) -> Value:
    """0 for a block of NumPy's own."""
    return f.call("PyDict_GetItem", "int64", f.imported("borrower_loans"), key)


def _loan_of(f: Function) -> None:
    with _integer(f, cpython.array_fields(f.load(f.args[1])).data) as key:
        loan = _loan(f, key)
    f.returns(cpython.new_reference(f, where(loan == 0, f.imported("Py_None"), loan)))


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
        loan = f.call("PyObject_CallOneArg", "int64", f.imported("borrower_lend"), number)
    with f.when(loan == 0):
        _keep_failure(f)
        f.returns(0)
    key = f.call("PyTuple_GetItem", "int64", loan, 0)
    is_kept = f.call("PyDict_SetItem", "int32", f.imported("borrower_loans"), key, loan) == 0
    address = f.call("PyLong_AsSize_t", "int64", key)
    f.call("Py_DecRef", "void", loan)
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
        loan = _loan(f, key)
    with f.when(loan == 0):
        new.set(f.call(handlers.numpys(f).realloc, "int64", context, old, size))
    with f.when(loan != 0):
        new.set(f.call("borrowed_malloc", "int64", context, size))
        with f.when(new.get() != 0):
            held = f.call("PyLong_AsSize_t", "int64", f.call("PyTuple_GetItem", "int64", loan, 1))
            f.copy(new.get(), old, at_most(size, held))
            f.call("borrowed_free", "int64", context, old, size)
    f.call("PyGILState_Release", "void", state)
    f.returns(new.get())


def _free(f: Function) -> None:
    context, address, size = f.args
    with _integer(f, address) as key:
        loan = _loan(f, key)
        with f.when(loan != 0):
            f.call("PyDict_DelItem", "int32", f.imported("borrower_loans"), key)
    with f.when(loan == 0):
        f.call(handlers.numpys(f).free, "void", context, address, size)
