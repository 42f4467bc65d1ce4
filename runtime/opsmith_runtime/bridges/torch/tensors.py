"""Tensors as NumPy or CuPy arrays and back, without a copy."""

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import torch

from opsmith_runtime import backends, dtypes, loading
from opsmith_runtime.backends.cpu.support import dlpack
from opsmith_runtime.errors import DeviceError, DTypeError, GradientError, ShapeError

ORDINARY = (torch.Tensor, torch.nn.Parameter)
DTYPES: dict[str, Any] = {name: getattr(torch, name) for name in dtypes.GROUPS["all"]}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_REAL = {dtype for dtype in _NAMES if not dtype.is_complex}

# `Tensor.numpy` would forbid resizing the tensor ever after.
_view = dlpack.viewer(torch.Tensor, is_writable=False)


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


def items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value,)


def flat(values: Sequence[Any]) -> list[Any]:
    """The tensors among some values, and among the items of those that are lists."""
    return [each for value in values for each in items(value) if isinstance(each, torch.Tensor)]


@cache
def cuda() -> ModuleType:
    """The module for CUDA tensors, which needs CuPy."""
    return loading.load(f"{__package__}.cuda")


def _in_memory(tensor: Any) -> Any:
    """PyTorch may keep a sign, a conjugate, or that a gradient is all zeros, as a mere flag."""
    check(tensor)
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return tensor.detach().resolve_conj().resolve_neg()


def as_array(tensor: Any) -> Any:
    if tensor.is_neg() or tensor._is_zerotensor() or tensor.dtype not in _REAL:
        tensor = _in_memory(tensor)
    try:
        array = _view(tensor)
    except (RuntimeError, BufferError) as error:
        check(tensor)
        if torch._C._functorch.is_legacy_batchedtensor(tensor):
            message = "batched gradients (`vectorize`, `is_grads_batched`) are not supported"
            raise GradientError(message) from error
        if tensor.is_cpu:
            raise
        array = None
    return _other_array(tensor) if array is None else array


def _other_array(tensor: Any) -> Any:
    """For a tensor that has no memory on the CPU."""
    dtype = dtypes.named(name_of(tensor.dtype))
    if not (tensor.is_cpu or tensor.is_cuda):
        raise DeviceError(f"a tensor is on {tensor.device}; only cpu and cuda are supported")
    if not tensor.numel():
        return backends.named("cpu" if tensor.is_cpu else "gpu").xp.empty(tensor.shape, dtype)
    if not tensor.untyped_storage().nbytes():
        raise DeviceError("a tensor has no memory: its storage was resized to 0")
    if tensor.is_cpu:
        raise ShapeError(f"a tensor has {tensor.ndim} dimensions, and an array has at most 64")
    return cuda().as_array(tensor, dtype)


def as_tensor(array: Any) -> Any:
    """A tensor on a NumPy array's own memory."""
    if array.dtype.kind in "VT":
        dtype = dtype_for(array.dtype)
        return as_tensor(array.view(np.int16)).view(dtype)
    if array.ndim and min(array.strides) < 0:  # No tensor can have such a stride.
        array = array.copy()
    return torch.from_numpy(array)
