"""The backend protocol for CuPy, and the checks that there is a GPU to use."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from opsmith_runtime import dtypes, loading, strings
from opsmith_runtime.backends.gpu import occupancy
from opsmith_runtime.backends.protocol import Array, Backend, Elementwise, Function, Nested, Rowwise
from opsmith_runtime.errors import DeviceError, DTypeError
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import param_order
from opsmith_runtime.meta import Meta
from opsmith_runtime.strides import dense_strides
from opsmith_runtime.strings import StringArray

# CuPy's own conversions between these flush subnormals.
_FLUSHED_CONVERSIONS = ({"float32", "float64"}, {"bfloat16", "float64"})


class GpuBackend(Backend):
    name = "gpu"
    has_rows = has_complex = has_strings = True

    def __init__(self, cupy: ModuleType, device_count: int) -> None:
        self.xp, self.array_type = cupy, cupy.ndarray
        self._device_count = device_count
        self._launches = loading.load("opsmith_runtime.backends.gpu.launches")
        captures = loading.load("opsmith_runtime.backends.gpu.captures")
        self._keeping_memory: Callable[[Function], Function] = captures.keeping_memory

    def device_of(self, array: Array) -> Hashable:
        return _buffers(array)[0].data.device_id  # type: ignore[no-any-return]

    def device_number(self, device: Any) -> Hashable:
        return device.id if isinstance(device, self.xp.cuda.Device) else None

    def scope(self, run: Function, device: Hashable, output_bytes: int) -> Function:
        run = self._keeping_memory(run)
        if device is None or self._device_count == 1:
            return run
        current_device, wanted = self.xp.cuda.runtime.getDevice, self.xp.cuda.Device(device)

        def run_there(*arguments: Any) -> Any:
            if current_device() == device:
                return run(*arguments)
            with wanted:
                return run(*arguments)

        return run_there

    def allocator(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]
    ) -> Callable[[], Array]:
        ndarray, alloc = self.xp.ndarray, self.xp.cuda.alloc
        if 0 in shape or strides == dense_strides(shape, dtype.itemsize):
            return partial(ndarray, shape, dtype)
        size = math.prod(shape) * dtype.itemsize
        return lambda: ndarray(shape, dtype, alloc(size), strides)

    def from_host(self, array: np.ndarray[Any, Any]) -> Array:
        name = dtypes.name_of(array.dtype)
        if name == "string":
            offsets, data = map(self.from_host, strings.encode(array))
            return StringArray(offsets, data, array.shape)
        if name not in dtypes.GROUPS["all"]:
            raise DTypeError(f"the gpu has no arrays of dtype {name}")
        array = array.astype(dtypes.named(name), copy=False)
        if array.ndim == 0 and array == 0 and any(array.tobytes()):
            # CuPy fills a 0-d array that equals 0 with zero bytes, which would lose the sign.
            return self._filled(array)
        return self.xp.array(array)

    def _filled(self, scalar: np.ndarray[Any, Any]) -> Array:
        """Its very bits, sent as launch parameters: a CUDA graph cannot capture an upload."""
        words = scalar.reshape(1).view(f"u{min(scalar.itemsize, 8)}")
        result = self.xp.ndarray(words.shape, words.dtype)
        for at, word in enumerate(words):
            result[at : at + 1].fill(word)
        return result.view(scalar.dtype).reshape(())

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        if type(array) is StringArray:
            return strings.decode(
                self.to_host(array.offsets), self.to_host(array.data), array.shape
            )
        # `get` uses the current device's stream, which need not be the one that wrote the array.
        with array.device:
            return array.get()  # type: ignore[no-any-return]

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def counting(self, size: int) -> Array:
        return self.xp.arange(size)  # An upload could not be captured in a CUDA graph.

    def runs(self, program: Program, device: Hashable) -> bool:
        return True  # A complex one runs in its plain form.

    def pack(self, program: Program, values: Sequence[np.generic]) -> Any:
        return tuple(values[at] for at in param_order(program, "c"))

    def prepare(self, job: Elementwise) -> Function:
        return self._launches.elementwise(job)  # type: ignore[no-any-return]

    def prepare_rows(self, job: Rowwise) -> Function:
        return self._launches.rowwise(job)  # type: ignore[no-any-return]

    def prepare_nest(self, job: Nested) -> Function:
        return loading.load("opsmith_runtime.backends.gpu.nests").launch(job)  # type: ignore[no-any-return]

    def prepare_sort(self, keys: int, bins: int) -> Function:
        return loading.load("opsmith_runtime.backends.gpu.nests").sort  # type: ignore[no-any-return]

    def segments(self, rows: int, length: int, across: bool) -> int:
        return occupancy.segments(rows, length, across)

    def groups(self, rows: int, length: int, across: bool) -> int:
        return occupancy.groups(rows, length, across)

    def cut(self, x: Array, axis: int, pieces: Sequence[Meta]) -> list[Array]:
        return list(loading.load("opsmith_runtime.backends.gpu.pieces").cut(x, axis, pieces))

    def join(self, xs: Sequence[Array], axis: int, whole: Meta) -> Array:
        return loading.load("opsmith_runtime.backends.gpu.pieces").join(xs, axis, whole)

    def may_overlap(self, a: Array, b: Array) -> bool:
        if StringArray in (type(a), type(b)):
            return any(self.may_overlap(x, y) for x in _buffers(a) for y in _buffers(b))
        return super().may_overlap(a, b)

    def copy(self, array: Array, dtype: np.dtype[Any]) -> Array:
        name = dtypes.name_of(array.dtype)
        if name == "string":
            return array.copy()
        new = dtypes.name_of(dtype)
        old_part, new_part = (dtypes.REAL_PART.get(each, each) for each in (name, new))
        if {old_part, new_part} not in _FLUSHED_CONVERSIONS or not array.size:
            return super().copy(array, dtype)
        result = (self.xp.zeros if dtype.kind == "c" else self.xp.empty)(array.shape, dtype)
        for x, y in zip(_parts(array), _parts(result), strict=False):
            self._launches.conversion(x.shape, old_part, x.strides, new_part, y.strides)(x, y)
        return result

    def assign(self, destination: Array, source: Array) -> None:
        if type(destination) is StringArray:
            # The lengths may differ, so it takes over the source's memory.
            destination.offsets, destination.data = source.offsets, source.data
        else:
            super().assign(destination, source)


def _buffers(array: Array) -> list[Array]:
    return [array.offsets, array.data] if type(array) is StringArray else [array]


def _parts(array: Array) -> list[Array]:
    return [array.real, array.imag] if array.dtype.kind == "c" else [array]


def load() -> Backend:
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"the gpu needs CuPy, which did not import ({error});"
            " install it with `pip install cupy-cuda13x`"
        ) from error
    try:
        device_count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(
            f"CuPy finds no usable GPU ({error});"
            " install an NVIDIA driver as new as CuPy's CUDA, and check CUDA_VISIBLE_DEVICES"
        ) from error
    try:
        cupy.cuda.nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            f"CuPy finds no CUDA compiler ({error});"
            " install the CUDA toolkit, as with `pip install 'cupy-cuda13x[ctk]'`"
        ) from error
    return GpuBackend(cupy, device_count)
