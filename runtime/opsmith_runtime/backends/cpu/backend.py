"""The backend protocol for NumPy. The compiler is loaded only when something needs it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith_runtime import loading
from opsmith_runtime.backends.protocol import Array, Backend, Elementwise, Function

# From this size on, the C allocator hands freed memory back, and fresh pages cost a fault each.
RECYCLED_BYTES = 1 << 21


class CpuBackend(Backend):
    name = "cpu"
    array_type = np.ndarray
    xp = np

    def scope(self, run: Function, device: Hashable, output_bytes: int) -> Function:
        return _launches().recycling(run) if output_bytes >= RECYCLED_BYTES else run  # type: ignore[no-any-return]

    def allocator(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]
    ) -> Callable[[], Array]:
        if 0 in shape or list(strides) == sorted(strides, reverse=True):
            return partial(np.empty, shape, dtype)
        return partial(np.ndarray, shape, dtype, None, 0, strides)

    def from_host(self, array: np.ndarray[Any, Any]) -> Array:
        return array

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        return np.asarray(array)

    def address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])

    def prepare(self, job: Elementwise) -> Function:
        return _launches().elementwise(job)  # type: ignore[no-any-return]

    def shortcut(self, job: Elementwise, arguments: Sequence[Any], miss: Function) -> Function:
        return _launches().shortcut(job, arguments, miss, RECYCLED_BYTES)  # type: ignore[no-any-return]


def _launches() -> Any:
    return loading.load("opsmith_runtime.backends.cpu.launches")


def load() -> Backend:
    return CpuBackend()
