"""An op's new arrays as tensors whose storage is PyTorch's own."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import torch

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.cpu.support import dlpack
from opsmith_runtime.backends.cpu.support.borrower import LEAST_BYTES
from opsmith_runtime.bridges.torch import cpu
from opsmith_runtime.bridges.torch.tensors import as_tensor, cuda, dtype_for, name_of
from opsmith_runtime.strides import dense_strides

# A dense tensor's axes from slowest to fastest. None is a contiguous one's.
Order: TypeAlias = tuple[int, ...] | None

_writable_view = dlpack.viewer(torch.Tensor, is_writable=True)


def empty(shape: Sequence[Any], order: Order, dtype: Any, device: Any) -> Any:
    """A tensor with the strides that `as_result` gives."""
    return torch.empty_permuted(shape, order or [*range(len(shape))], dtype=dtype, device=device)


@lru_cache(maxsize=256)
def _model(shape: tuple[int, ...], dtype: Any, order: Order) -> Any:
    """`empty_like` is PyTorch's quickest way to a new tensor."""
    return empty(shape, order, dtype_for(dtype), "cpu")


def as_result(array: Any, order: Order = None) -> Any:
    """A new array as a tensor in that order, whose storage is PyTorch's own and can be resized.

    It is copied only if it is tiny, in another order, or not the whole of a block that was lent.
    """
    if type(array) is not np.ndarray:
        dtype_for(array.dtype)  # A device's array of strings has no flags to look at.
    elif array.nbytes < LEAST_BYTES:
        tensor = torch.empty_like(_model(array.shape, array.dtype, order))
        if array.size:
            _writable_view(tensor)[...] = array
        return tensor
    in_order = array if order is None else array.transpose(order)
    tensor = _adopted(array, order) if in_order.flags.c_contiguous else None
    return _copied(array, order) if tensor is None else tensor


def _adopted(array: Any, order: Order) -> Any:
    """A tensor on the storage that was lent to an array, or None if it is not the whole of one."""
    if type(array) is np.ndarray:
        tensor = as_tensor(array) if array.dtype.kind in "VT" else torch.from_numpy(array)
        storage = cpu.storage_at(tensor.data_ptr())
    else:
        device = torch.device("cuda", array.device.id)
        tensor = torch.empty(0, dtype=dtype_for(array.dtype), device=device)
        storage = cuda().storage_of(array)
    if storage is None or len(storage) != array.nbytes:
        return None
    if order is None:
        return tensor.set_(storage, 0, array.shape)
    return tensor.set_(storage, 0, array.shape, dense_strides(array.shape, 1, order))


def _copied(array: Any, order: Order) -> Any:
    backend, dtype = backends.owner(array), dtype_for(array.dtype)
    assert backend is not None
    if not array.size:
        return empty(array.shape, order, dtype, torch.device("cuda", array.device.id))
    native = dtypes.named(name_of(dtype))
    strides = dense_strides(array.shape, native.itemsize, order)
    copy = cpu.lending(backend.allocator(array.shape, native, strides))
    backend.assign(copy, array)
    return _adopted(copy, order)
