"""CUDA tensors as CuPy arrays, and CuPy's work on PyTorch's stream and in PyTorch's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from opsmith_runtime import backends

cupy = backends.named("gpu").xp

# To CuPy, the stream 0 may mean the thread's own. This is `cudaStreamLegacy`, which is PyTorch's 0.
_LEGACY_STREAM = 1


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _Lent(cupy.cuda.UnownedMemory):  # type: ignore[misc, name-defined]
    """A block that CuPy asked for. PyTorch has it back when no array or tensor is left on it."""

    storage: Any


def as_array(tensor: Any, dtype: Any) -> Any:
    """DLPack would have the two libraries agree on a stream, and they already use the same."""
    storage, shape = tensor.untyped_storage(), tuple(tensor.shape)
    memory = cupy.cuda.UnownedMemory(
        storage.data_ptr(), storage.nbytes(), tensor, tensor.device.index
    )
    start = cupy.cuda.MemoryPointer(memory, tensor.storage_offset() * dtype.itemsize)
    return cupy.ndarray(shape, dtype, start, tuple(s * dtype.itemsize for s in tensor.stride()))


def storage_of(array: Any) -> Any:
    """The storage that was lent to an array and at whose start it lies, or None."""
    memory = array.data.mem
    return memory.storage if type(memory) is _Lent and memory.ptr == array.data.ptr else None


def _allocate(size: int) -> Any:
    index = cupy.cuda.runtime.getDevice()
    storage = torch.UntypedStorage(size, device=torch.device("cuda", index))
    memory = _Lent(storage.data_ptr(), size, storage, index)
    memory.storage = storage
    return cupy.cuda.MemoryPointer(memory, 0)


@contextmanager
def working_on(device: Any) -> Iterator[None]:
    """CuPy takes PyTorch's current stream and allocator, and so a graph's pool during a capture."""
    stream, cuda = torch.cuda.current_stream(device), cupy.cuda
    index = stream.device.index
    with (
        torch.cuda.device(index),
        cuda.Device(index),
        cuda.Stream.from_external(_Stream(stream.cuda_stream or _LEGACY_STREAM)),
        cuda.using_allocator(_allocate),
    ):
        yield
