"""The command queue on which a call runs, its memory, and OpenCL's errors as ours."""

from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from functools import cache, lru_cache, wraps
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array
from pyopencl.tools import ImmediateAllocator, MemoryPool

from opsmith_runtime import DeviceError, KernelError

# The most freed memory that a queue keeps for its next results, and the most queues that do.
_KEPT_BYTES, _KEPT_QUEUES = 256 << 20, 16


class Device(NamedTuple):
    queue: Any

    def __str__(self) -> str:
        return f"{self.queue.device.name} (queue {self.queue.int_ptr:#x})"


chosen: ContextVar[Device | None] = ContextVar("chosen", default=None)


@cache
def default() -> Device:
    """The device that `PYOPENCL_CTX` names, or else the first."""
    return Device(cl.CommandQueue(cl.create_some_context(interactive=False)))


def queue() -> Any:
    return (chosen.get() or default()).queue


def of(own: Any) -> Device:
    if own is None:
        raise DeviceError("an OpenCL array has no queue; give it one with `with_queue`")
    return Device(own)


def check_order(own: Any) -> None:
    """Nothing else makes a write to `out`, or to a reused buffer, wait for those who read it."""
    if own.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        raise DeviceError("an OpenCL queue must run its commands in order")


@lru_cache(maxsize=_KEPT_QUEUES)
def _pool(own: Any) -> Any:
    check_order(own)
    return MemoryPool(ImmediateAllocator(own))


@lru_cache(maxsize=1024)
def _model(own: Any, shape: tuple[int, ...], dtype: np.dtype[Any], strides: Any) -> Any:
    """An array with no memory. To copy one is much quicker than the constructor's checks."""
    model = Array(own, shape, dtype, allocator=_pool(own), strides=strides)
    # With its pool, it would keep the memory of a queue that is long out of use.
    model.base_data = model.allocator = None
    return model


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], strides: Any = None) -> Any:
    own = queue()
    array, pool = copy(_model(own, shape, dtype, strides)), _pool(own)
    array.allocator, array.events = pool, []
    array.base_data = pool(array.nbytes) if array.size else None
    if pool.managed_bytes - pool.active_bytes > _KEPT_BYTES:
        pool.free_held()
    return array


def describe(error: Any) -> str:
    """The failing call and its status, then what else OpenCL said."""
    status = cl.status_code.to_string(error.code, "status %d")
    return f"{error.routine} failed with {status} ({error.code}): {error}"


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def run(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except cl.Error as error:
            raise KernelError(describe(error)) from error

    return run
