"""An op's new arrays as tensors whose storage is PyTorch's own."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import torch

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.cpu.backend import RECYCLED_BYTES
from opsmith_runtime.backends.cpu.support import dlpack
from opsmith_runtime.backends.cpu.support.borrower import LEAST_BYTES
from opsmith_runtime.bridges.torch import cpu
from opsmith_runtime.bridges.torch.tensors import cuda, dtype_for, name_of
from opsmith_runtime.strides import dense_strides

# A dense tensor's axes from slowest to fastest. None is a contiguous one's.
Order: TypeAlias = tuple[int, ...] | None

_writable_view = dlpack.viewer(torch.Tensor, is_writable=True)


def empty(shape: Sequence[Any], order: Order, dtype: Any, device: Any) -> Any:
    """A tensor with the strides that `as_result` gives."""
    return torch.empty_permuted(shape, order or [*range(len(shape))], dtype=dtype, device=device)


@lru_cache(maxsize=1024)
def _model(shape: tuple[int, ...], dtype: Any, order: Order) -> Any:
    """A tensor with no memory, for `empty_like`, which is PyTorch's quickest way to a new one."""
    model = empty(shape, order, dtype_for(dtype), "cpu")
    model.untyped_storage().resize_(0)
    return model


def as_result(array: Any, order: Order = None) -> Any:
    """A new array as a tensor in that order, whose storage is PyTorch's own and can be resized.

    It is copied only if it is small, in another order, or not the whole of a block that was lent.
    """
    if type(array) is not np.ndarray:
        return _on_cuda(array, order)
    size, dtype = array.nbytes, array.dtype
    if size < LEAST_BYTES:
        tensor = torch.empty_like(_model(array.shape, dtype, order))
        if size:
            _writable_view(tensor)[...] = array
        return tensor
    loan, in_order = cpu.loan_of(array), array if order is None else array.transpose(order)
    if not (loan and loan[1] == size and in_order.flags.c_contiguous and dtype.isnative):
        return as_result(_copied(array, order), order)
    owner, lent_like = loan[2]
    if size < RECYCLED_BYTES:
        model = _model(array.shape, dtype, order)
        if model is lent_like:
            return owner
        cpu.expect(model)
    return _on_storage(owner if lent_like is None else owner.untyped_storage(), array, order)


def _on_cuda(array: Any, order: Order) -> Any:
    dtype = dtype_for(array.dtype)
    if not array.size:
        return empty(array.shape, order, dtype, torch.device("cuda", array.device.id))
    storage, in_order = cuda().storage_of(array), array if order is None else array.transpose(order)
    if storage is None or len(storage) != array.nbytes or not in_order.flags.c_contiguous:
        storage = cuda().storage_of(_copied(array, order))
    return _on_storage(storage, array, order)


def _on_storage(storage: Any, array: Any, order: Order) -> Any:
    tensor = torch.empty(0, dtype=dtype_for(array.dtype), device=storage.device)
    return tensor.set_(storage, 0, array.shape, dense_strides(array.shape, 1, order))


def _copied(array: Any, order: Order) -> Any:
    """A copy in that order, which is the whole of a block that was lent."""
    backend, dtype = backends.owner(array), dtypes.named(name_of(dtype_for(array.dtype)))
    assert backend is not None
    strides = dense_strides(array.shape, dtype.itemsize, order)
    copy = cpu.lending(backend.allocator(array.shape, dtype, strides))
    backend.assign(copy, array)
    return copy
