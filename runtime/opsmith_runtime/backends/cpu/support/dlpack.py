"""Another library's tensor as a NumPy array, through DLPack's C exchange API.

`np.from_dlpack` would take longer than a small op's kernel, and knows no bfloat16.
"""

from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module, Record
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.support import cpython

# `DLPackExchangeAPI` and `DLTensor` in dlpack.h, by word.
_API = ("version", "previous", "allocate", "export", "import", "describe")
_TENSOR = ("data", "device", "ndim_and_dtype", "shape", "strides", "byte_offset")
_CPU = 1
# `DLDataTypeCode`, by NumPy's kind. That of bfloat16 is "V".
_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}
_MOST_DIMENSIONS = 64

# Followed by a dtype's address for each code and each size in bytes, or 0.
_VIEWER = ("api", "flags")
_SIZES = 17


def viewer(tensor_type: type, *, is_writable: bool) -> Any:
    """A function from a tensor to an array on its memory, which keeps it alive.

    It gives None if the tensor has no memory on the CPU, or a dtype that no op takes.
    """
    capsule = tensor_type.__dlpack_c_exchange_api__  # type: ignore[attr-defined]
    known = list(map(dtypes.named, dtypes.GROUPS["all"]))
    table = [0] * (_SIZES * (max(_CODES.values()) + 1))
    for dtype in known:
        table[_CODES[dtype.kind] * _SIZES + dtype.itemsize] = id(dtype)
    api = cpython.capsule_pointer(capsule, b"dlpack_exchange_api")
    address = link("dlpack", _emit, ["view"], cpython.IMPORTS)["view"]
    return cpython.builtin(address, [api, cpython.WRITEABLE * is_writable, *table], *known)


def _emit(module: Module) -> None:
    _view(module.function("view", 3))


def _view(f: Function) -> None:
    own, thing = Record(cpython.bound_words(f, f.args[0]), _VIEWER), f.load(f.args[1])
    tensor = f.record(_TENSOR)
    with f.when(f.call(Record(own.api, _API).describe, "int32", thing, tensor.address) != 0):
        f.returns(0)
    packed = tensor.at("ndim_and_dtype")
    ndim, device = f.load(packed, "int32"), f.load(tensor.at("device"), "int32")
    code, bits = (f.load(packed + offset, "uint8").to("int64") for offset in (4, 5))
    itemsize, descr = bits >> 3, f.variable(0)
    with f.when((code <= max(_CODES.values())) & (itemsize < _SIZES)):
        descr.set(f.word(own.end(), code * _SIZES + itemsize))
    is_absent = (device != _CPU) | (tensor.data == 0)
    with f.when(is_absent | (descr.get() == 0) | (ndim > _MOST_DIMENSIONS)):
        f.returns(cpython.new_reference(f, f.imported("Py_None")))
    strides = f.stack(WORD * _MOST_DIMENSIONS)
    with f.loop(0, ndim.to("int64")) as axis:
        f.set_word(strides, axis, f.word(tensor.strides, axis) * itemsize)
    kind, dtype = f.imported("PyArray_Type"), cpython.new_reference(f, descr.get())
    layout = ndim, tensor.shape, strides, tensor.data + tensor.byte_offset
    array = f.call("PyArray_NewFromDescr", "int64", kind, dtype, *layout, own.flags.to("int32"), 0)
    with f.when(array != 0):
        cpython.array_fields(array).set(base=cpython.new_reference(f, thing))
    f.returns(array)
