"""The backend protocol for `pyopencl.array`."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from opsmith_opencl import copies, devices, elementwise, launches, nests
from opsmith_opencl.devices import Device
from opsmith_runtime import DeviceError, DTypeError, backends, dtypes
from opsmith_runtime.backends.protocol import Array, Backend, Elementwise, Function, Nested, parts
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import lower, param_order
from opsmith_runtime.meta import Meta

# A reduction is cut into segments until it has this many threads, or they this few terms.
_WANTED_THREADS, _FEWEST_TERMS = 16384, 256


class OpenClBackend(Backend):
    name, array_type, xp = "opencl", pyopencl.array.Array, pyopencl.array

    def device_of(self, array: Array) -> Hashable:
        return devices.of(array.queue)

    def device_number(self, device: Any) -> Hashable:
        return Device(device) if isinstance(device, cl.CommandQueue) else None

    def scope(self, run: Function, device: Any, output_bytes: int) -> Function:
        @devices.checked
        def run_there(*arguments: Any) -> Any:
            token = devices.chosen.set(device or devices.chosen.get())
            try:
                return run(*arguments)
            finally:
                devices.chosen.reset(token)

        return run_there

    def allocator(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]
    ) -> Callable[[], Array]:
        return partial(devices.empty, shape, dtype, strides if all(shape) else None)

    def from_host(self, array: np.ndarray[Any, Any]) -> Array:
        name = dtypes.name_of(array.dtype)
        if name not in dtypes.GROUPS["all"]:
            raise DTypeError(f"opencl has no arrays of dtype {name}")
        array = array.astype(dtypes.named(name), order="C", copy=False)
        result = devices.empty(array.shape, array.dtype)
        if array.size:
            cl.enqueue_copy(result.queue, result.base_data, _bytes(array))
        return result

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        def fetch(array: Array) -> None:
            # pyopencl copies shared virtual memory only as a whole.
            if not array.flags.c_contiguous or isinstance(array.base_data, cl.SVMPointer):
                array = self.copy(array, array.dtype)
            options = {"src_offset": array.offset, "wait_for": array.events}
            cl.enqueue_copy(array.queue, _bytes(result), array.base_data, **options)

        result = np.empty(array.shape, array.dtype)
        if result.size:
            self.scope(fetch, self.device_of(array), 0)(array)
        return result

    def address(self, array: Array) -> int:
        """A buffer has no address, so each gets a range of its own, by its handle."""
        buffer, offset = array.base_data, array.offset
        if isinstance(buffer, cl.SVMPointer):
            return int(buffer.svm_ptr + offset)
        if buffer is not None and (whole := buffer.associated_memobject) is not None:
            buffer, offset = whole, offset + buffer.offset
        return 0 if buffer is None else int((buffer.int_ptr << 64) + offset)

    def runs(self, program: Program, device: Any) -> bool:
        if not super().runs(program, device):
            return False
        used = [*program.inputs, *(node.dtype for node in lower(program, "c").nodes())]
        return "float64" not in used or has_float64(device or devices.default())

    def pack(self, program: Program, values: Sequence[np.generic]) -> Any:
        return [launches.bits(values[at]) for at in param_order(program, "c")]

    def prepare(self, job: Elementwise) -> Function:
        return elementwise.launch(job)

    def prepare_nest(self, job: Nested) -> Function:
        return nests.launch(job)

    def prepare_sort(self, keys: int, bins: int) -> Function:
        return nests.sorter(keys, bins)

    def segments(self, rows: int, length: int, across: bool) -> int:
        return max(1, min(_WANTED_THREADS // max(rows, 1), length // _FEWEST_TERMS))

    def copy(self, array: Array, dtype: np.dtype[Any]) -> Array:
        if dtype != array.dtype:
            return self.from_host(self.to_host(array).astype(dtype))
        result = devices.empty(array.shape, dtype)
        copies.assign(result, array)
        return result

    def assign(self, destination: Array, source: Array) -> None:
        if source.dtype != destination.dtype:
            raise DTypeError(f"out has dtype {destination.dtype}, and the result {source.dtype}")
        if self.may_overlap(destination, source):
            source = self.copy(source, source.dtype)
        copies.assign(destination, source)

    def join(self, xs: Sequence[Array], axis: int, whole: Meta) -> Array:
        result = devices.empty(whole.shape, whole.dtype)
        for part, x in zip(parts(result, axis, xs), xs, strict=True):
            copies.assign(part, x)
        return result

    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        return self.from_host(_cpu().gather(self.to_host(x), self.to_host(indices), axis))

    def gather_along(self, x: Array, indices: Array, axis: int) -> Array:
        return self.from_host(_cpu().gather_along(self.to_host(x), self.to_host(indices), axis))

    def scan(self, name: str, x: Array, axis: int, has_initial: bool) -> Array:
        return self.from_host(_cpu().scan(name, self.to_host(x), axis, has_initial))


def _cpu() -> Backend:
    """For the blocks that pyopencl has no function for."""
    return backends.named("cpu")


def has_float64(device: Device) -> bool:
    return "cl_khr_fp64" in device.queue.device.extensions.split()


def _bytes(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array.reshape(-1).view(np.uint8)


def load() -> Backend:
    try:
        queue = devices.default().queue
    except (cl.Error, RuntimeError) as error:
        raise DeviceError(
            f"OpenCL finds no device ({error}); install your GPU's driver, or PoCL for the CPU,"
            " and check PYOPENCL_CTX"
        ) from error
    try:
        launches.compiled(launches.source_of("", [], ""), queue.context, queue.device, True)
    except cl.Error as error:
        raise DeviceError(
            f"OpenCL cannot compile for {queue.device.name}; install a newer driver, or choose"
            f" another device with PYOPENCL_CTX. {devices.describe(error)}"
        ) from error
    return OpenClBackend()
