"""Building blocks for bodies, fast on every backend: import them in `setup`."""

from collections.abc import Sequence
from typing import Any

from opsmith_runtime import backends
from opsmith_runtime.dispatch.fused import fused
from opsmith_runtime.meta import Meta

__all__ = ["cut", "fused", "join"]

_cpu = backends.named("cpu")


def cut(x: Any, axis: int, pieces: Sequence[Meta]) -> list[Any]:
    """Consecutive parts of `x` along an axis, as new C-contiguous arrays.

    The pieces cover the axis. If they have one dimension less than `x`, each is one slice.
    """
    backend = _cpu if type(x) is _cpu.array_type else backends.owner(x) or _cpu
    return backend.cut(x, axis + x.ndim if axis < 0 else axis, pieces)


def join(xs: Sequence[Any], axis: int, whole: Meta) -> Any:
    """The reverse of `cut`, for arrays of the dtype of `whole`."""
    backend = _cpu if type(xs[0]) is _cpu.array_type else backends.owner(xs[0]) or _cpu
    return backend.join(xs, axis + whole.ndim if axis < 0 else axis, whole)
