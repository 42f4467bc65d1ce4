"""A stand-in for CuPy, for a process that has its folder first on the path.

Arrays lie in host memory and NumPy computes on them, but they keep CuPy's refusals: no implicit
conversion, no NumPy operands, no strings, no other device's arrays, and few `flags`. Given
`STAND_IN_NAMES`, the names that the real CuPy and its arrays have, it offers no others.
`quirks.py` has the functions whose values differ from NumPy's.
"""

import math
import os
from functools import partial
from types import SimpleNamespace

import numpy as _np

from cupy import cuda, quirks

__version__ = "stand-in"
is_stand_in = True

_NAMES = set(os.environ.get("STAND_IN_NAMES", "").split())
_UNARY = "neg pos abs invert getitem setitem lt le gt ge eq ne"
_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        dtype = _supported(_np.dtype(dtype))
        shape = tuple(shape) if _np.iterable(shape) else (shape,)
        self._take(memptr or cuda.alloc(math.prod(shape) * dtype.itemsize), None)
        memory, start = self.data.owner, self.data.ptr - self.data.owner.ctypes.data
        self._values = _np.ndarray(shape, dtype, memory, start, strides, order)

    def _take(self, data, base):
        self.data, self.base = data, base

    @property
    def device(self):
        return cuda.Device(self.data.device_id)

    @property
    def flags(self):
        flags = self._values.flags
        return SimpleNamespace(
            c_contiguous=flags.c_contiguous,
            f_contiguous=flags.f_contiguous,
            owndata=self.base is None,
        )

    def get(self):
        cuda.events["synchronise"] += 1
        return self._values.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __repr__(self):
        return f"cupy.{self._values!r}"

    def __getattr__(self, name):
        value = getattr(self._values, _offered(name))
        if callable(value):
            return lambda *args, **kwargs: _call(getattr(_np.ndarray, name), self, *args, **kwargs)
        return _wrapped(value, [self])


def _operator(name):
    def method(self, *args):
        if name in ("__getitem__", "__setitem__"):
            # With an ellipsis, an index gives a 0-d view in place of a scalar, as CuPy's does.
            index = args[0] if type(args[0]) is tuple else (args[0],)
            args = (index if any(i is ... for i in index) else (*index, ...), *args[1:])
        return _call(getattr(_np.ndarray, name), self, *args)

    return method


for _name in _UNARY.split() + [side + name for name in _BINARY.split() for side in ("", "r", "i")]:
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))


def _offered(name):
    if name.startswith("_") or (_NAMES and name not in _NAMES):
        raise AttributeError(f"CuPy has no {name!r}")
    return name


def _supported(dtype):
    if not dtype.isnative or (dtype.kind not in "biufc" and dtype.name != "bfloat16"):
        raise ValueError(f"Unsupported dtype {dtype}")
    return dtype


def _call(function, /, *args, **kwargs):
    seen = []

    def unwrapped(value):
        if isinstance(value, _np.ndarray):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        if isinstance(value, ndarray):
            seen.append(value)
            return value._values
        return type(value)(map(unwrapped, value)) if type(value) in (list, tuple) else value

    with _np.errstate(all="ignore"):
        args, kwargs = unwrapped(args), {k: unwrapped(v) for k, v in kwargs.items()}
        result = quirks.call(function, *args, **kwargs)
    return _wrapped(result, seen)


def _wrapped(value, operands):
    if type(value) in (list, tuple):
        return type(value)(_wrapped(each, operands) for each in value)
    if not isinstance(value, _np.ndarray | _np.generic):
        return value
    for operand in operands:
        if value is operand._values:
            return operand
        if isinstance(value, _np.ndarray) and value.base is operand.data.owner:
            view = object.__new__(ndarray)
            moved = operand.data + (value.ctypes.data - operand.data.ptr)
            view._take(moved, operand if operand.base is None else operand.base)
            view._values = value
            return view
    if any(operand.data.device_id != cuda.runtime.getDevice() for operand in operands):
        raise ValueError("The device where the array resides is different from the current device")
    return _new(_np.asarray(value))


def _new(values):
    result = ndarray(values.shape, values.dtype, order="F" if values.flags.fnc else "C")
    result._values[...] = values
    return result


def array(values, dtype=None):
    if isinstance(values, ndarray):
        return values.astype(dtype or values.dtype)
    values = _np.asarray(values, dtype)
    if values.ndim == 0 and values == 0:
        values = _np.zeros_like(values)  # CuPy too loses the sign of this zero.
    return _new(values.astype(values.dtype.newbyteorder("="), copy=False))


def asarray(values, dtype=None):
    if isinstance(values, ndarray):
        return values.astype(dtype or values.dtype, copy=False)
    return array(values, dtype)


def asnumpy(values):
    return values.get() if isinstance(values, ndarray) else _np.asarray(values)


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)


def byte_bounds(a):
    return _np.lib.array_utils.byte_bounds(a._values)


def __getattr__(name):
    value = getattr(_np, _offered(name))
    if isinstance(value, type) or not callable(value):
        return value
    function = partial(_call, value)
    if isinstance(value, _np.ufunc):
        function.at = partial(_call, value.at)
    return function
