"""Tensors as NumPy or CuPy arrays and back, without a copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack

from opsmith_runtime import backends, dtypes
from opsmith_runtime.errors import DeviceError, DTypeError, GradientError

ORDINARY = (torch.Tensor, torch.nn.Parameter)
DTYPES: dict[str, Any] = {name: getattr(torch, name) for name in dtypes.GROUPS["all"]}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
# NumPy has these, and no tensor of one is a lazy conjugate.
_SIMPLE = {dtype for dtype in _NAMES if not dtype.is_complex and dtype is not torch.bfloat16}


def name_of(dtype: Any) -> str:
    if dtype not in _NAMES:
        raise DTypeError(f"no op takes {dtype}")
    return _NAMES[dtype]


def dtype_for(dtype: Any) -> Any:
    if (name := dtypes.name_of(dtype)) not in DTYPES:
        raise DTypeError(f"PyTorch has no tensors of dtype {name}")
    return DTYPES[name]


def check(tensor: Any) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise DTypeError("a sparse or nested tensor is not supported; make it dense first")
    name_of(tensor.dtype)


class _Exported:
    """`Tensor.numpy` would forbid resizing the tensor ever after, and `__dlpack__` is slow."""

    __slots__ = ("tensor",)
    tensor: Any

    def __dlpack__(self, **options: Any) -> Any:
        return to_dlpack(self.tensor)


def _in_memory(tensor: Any) -> Any:
    """PyTorch may keep a sign, a conjugate, or that a gradient is all zeros, as a mere flag."""
    name_of(tensor.dtype)
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return tensor.detach().resolve_conj().resolve_neg()


def as_array(tensor: Any) -> Any:
    if tensor.layout is not torch.strided or tensor.is_nested:
        check(tensor)
    if tensor.is_neg() or tensor._is_zerotensor() or tensor.dtype not in _SIMPLE:
        tensor = _in_memory(tensor)
        if tensor.dtype is torch.bfloat16:
            return as_array(tensor.view(torch.int16)).view(dtypes.named("bfloat16"))
    if tensor.is_cpu:
        exported = _Exported()
        exported.tensor = tensor
        try:
            return np.from_dlpack(exported)
        except RuntimeError as error:
            if torch._C._functorch.is_legacy_batchedtensor(tensor):
                message = "batched gradients (`vectorize`, `is_grads_batched`) are not supported"
                raise GradientError(message) from error
            raise
    if not tensor.is_cuda:
        raise DeviceError(f"a tensor is on {tensor.device}; only cpu and cuda are supported")
    return backends.named("gpu").xp.from_dlpack(tensor.detach())


def as_tensor(array: Any) -> Any:
    if array.dtype.kind in "VT":
        dtype = dtype_for(array.dtype)
        return as_tensor(array.view(np.int16)).view(dtype)
    if array.ndim and min(array.strides) < 0:  # No tensor can have such a stride.
        array = array.copy()
    return torch.from_numpy(array) if type(array) is np.ndarray else torch.from_dlpack(array)


@contextmanager
def on_the_stream_of(device: Any) -> Iterator[None]:
    """CuPy's work and memory go to PyTorch's current stream on a CUDA device."""
    cuda = backends.named("gpu").xp.cuda
    stream = torch.cuda.current_stream(device)
    index = stream.device.index
    with torch.cuda.device(index), cuda.Device(index), cuda.Stream.from_external(stream):
        yield
