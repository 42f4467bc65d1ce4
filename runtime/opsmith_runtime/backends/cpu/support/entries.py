"""The two ways from Python into a kernel.

`launch` runs a planned job on the params and arrays that it gets. `shortcut` is a whole op call,
for C-contiguous arrays of any one shape; it passes other calls on.
"""

from typing import NamedTuple

from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most
from opsmith_runtime.backends.cpu.support import cpython
from opsmith_runtime.backends.cpu.support.cpython import C_CONTIGUOUS, WRITEABLE, array_fields
from opsmith_runtime.schema import MAX_OPERANDS


class Launch(NamedTuple):
    """The head of a job's words. The task's context is their address, then each array's data."""

    task: int
    chunks: int


class Shortcut(NamedTuple):
    """Followed by an `Expected` for each argument but `out`."""

    loop: int
    params: int
    chunk_size: int
    least: int
    most_allocated: int
    descr: int
    itemsize: int
    miss: int


class Expected(NamedTuple):
    """The very object that an argument must be or, if it has an `itemsize`, its dtype must."""

    identity: int
    itemsize: int


_RUN = ("shortcut", "count", "size", "pointers", "itemsizes")


def shared_word(context: Value) -> Value:
    """The address of a word, at first 0, that a launch's chunks may use to tell each other."""
    return context + WORD * (1 + MAX_OPERANDS)


def params_word(context: Value) -> Value:
    """Where a launch's context holds the address of its params."""
    return shared_word(context) + WORD


def emit(module: Module) -> None:
    _launch(module.function("launch", 3))
    _run_chunk(module.function("run_chunk", 2))
    _shortcut(module.function("shortcut", 3))


def _launch(f: Function) -> None:
    self, args, count = f.args
    job = Record(cpython.bound_words(f, self), Launch._fields)
    context = f.stack(WORD * (3 + MAX_OPERANDS))
    f.store(shared_word(context), 0)
    f.store(context, job.end())
    f.store(params_word(context), array_fields(f.load(args)).data)
    with f.loop(1, count) as index:
        f.set_word(context, index, array_fields(f.word(args, index)).data)
    with f.when(f.call("run_job", "int64", job.task, context, job.chunks) != 0):
        f.returns(0)
    f.returns(cpython.new_reference(f, f.imported("Py_None")))


def _run_chunk(f: Function) -> None:
    run, chunk = Record(f.args[0], _RUN), f.args[1]
    shortcut = Record(run.shortcut, Shortcut._fields)
    start = chunk * shortcut.chunk_size
    pointers = f.stack(WORD * MAX_OPERANDS)
    with f.loop(0, run.count) as index:
        offset = start * f.word(run.itemsizes, index)
        f.set_word(pointers, index, f.word(run.pointers, index) + offset)
    size = at_most(run.size - start, shortcut.chunk_size)
    f.call(shortcut.loop, "int64", pointers, 0, shortcut.params, size)


def _shortcut(f: Function) -> None:
    self, args, arg_count = f.args
    shortcut = Record(cpython.bound_words(f, self), Shortcut._fields)
    pointers, itemsizes = f.stack(WORD * MAX_OPERANDS), f.stack(WORD * MAX_OPERANDS)
    first, count = f.variable(0), f.variable(0)

    def require(condition: Value) -> None:
        with f.when(~condition):
            f.returns(f.call("PyObject_Vectorcall", "int64", shortcut.miss, args, arg_count, 0))

    def ndim(array: Value) -> Value:
        return f.load(array_fields(array).at("ndim"), "int32").to("int64")

    def require_array(array: Value, descr: Value, flags: int) -> None:
        require(cpython.is_array(f, array))
        fields = array_fields(array)
        require((fields.descr == descr) & ((f.load(fields.at("flags"), "int32") & flags) == flags))
        with f.when(first.get() == 0):
            first.set(array)
        require(ndim(array) == ndim(first.get()))
        with f.loop(0, ndim(array)) as axis:
            require(f.word(fields.shape, axis) == f.word(array_fields(first.get()).shape, axis))

    def add_operand(array: Value, itemsize: Value) -> None:
        f.set_word(pointers, count.get(), array_fields(array).data)
        f.set_word(itemsizes, count.get(), itemsize)
        count.set(count.get() + 1)

    with f.loop(0, arg_count - 1) as index:
        argument = f.word(args, index)
        expected = Record(shortcut.end() + index * (2 * WORD), Expected._fields)
        with f.when(expected.itemsize == 0):
            require(argument == expected.identity)
        with f.when(expected.itemsize != 0):
            require_array(argument, expected.identity, C_CONTIGUOUS)
            add_operand(argument, expected.itemsize)

    shape, product = array_fields(first.get()).shape, f.variable(1)
    with f.loop(0, ndim(first.get())) as axis:
        product.set(product.get() * f.word(shape, axis))
    size = product.get()
    require(size >= shortcut.least)

    out = f.word(args, arg_count - 1)
    result, allocates = f.variable(out), out == f.imported("Py_None")
    with f.when(~allocates):
        require_array(out, shortcut.descr, C_CONTIGUOUS | WRITEABLE)
        begin = array_fields(out).data
        with f.loop(0, count.get()) as index:
            data, itemsize = f.word(pointers, index), f.word(itemsizes, index)
            apart = (data + size * itemsize <= begin) | (begin + size * shortcut.itemsize <= data)
            require(apart | ((data == begin) & (itemsize == shortcut.itemsize)))
        cpython.new_reference(f, out)
    with f.when(allocates):
        require(size <= shortcut.most_allocated)
        kind, descr = f.imported("PyArray_Type"), cpython.new_reference(f, shortcut.descr)
        rank, no_flags = ndim(first.get()).to("int32"), f.const(0, "int32")
        result.set(
            f.call("PyArray_NewFromDescr", "int64", kind, descr, rank, shape, 0, 0, no_flags, 0)
        )
        with f.when(result.get() == 0):
            f.returns(0)
    add_operand(result.get(), shortcut.itemsize)

    run = f.record(_RUN, shortcut=shortcut.address, count=count.get(), size=size)
    run.set(pointers=pointers, itemsizes=itemsizes)
    chunks = (size + shortcut.chunk_size - 1) / shortcut.chunk_size
    with f.when(f.call("run_job", "int64", f.address_of("run_chunk"), run.address, chunks) != 0):
        f.call("Py_DecRef", "void", result.get())
        f.returns(0)
    f.returns(result.get())
