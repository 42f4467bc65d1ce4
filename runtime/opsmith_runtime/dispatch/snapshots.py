"""Copies of what a pullback will read, since the caller may change the arrays before then."""

import math
from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np

from opsmith_runtime import backends, unrolling
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch.fused import shared
from opsmith_runtime.schema import Input, Schema
from opsmith_runtime.strides import broadcast_strides

_copy = shared("x", "x", compile="large")
_SMALL = 1 << 16
_FIXED = {bool, int, float, complex, str, type(None)}


def _array(value: Any) -> Any:
    """A copy. Even a read-only array needs one: a view or a file may still write to its memory."""
    if type(value) is np.ndarray:
        if value.size <= _SMALL or value.dtype.kind in "TU":
            return value.copy("K")
        return _copy(value) if value.flags.forc else _compact(np, _copy, value)
    backend = backends.owner(value)
    if backend is None:
        return value
    copy = backend.scope(backend.copy, backend.device_of(value), 0)
    # A library without NumPy's `lib` cannot make views whose elements overlap.
    if value.size <= _SMALL or value.dtype.kind in "TU" or not hasattr(backend.xp, "lib"):
        return copy(value, value.dtype)
    return _compact(backend.xp, lambda array: copy(array, array.dtype), value)


def _compact(xp: ModuleType, copy: Function, array: Any) -> Any:
    """A copy in which elements that share memory, as in a broadcast or in windows, still do."""
    if not destinations.overlaps_itself(array):
        return copy(array)
    as_strided = xp.lib.stride_tricks.as_strided
    steps = broadcast_strides(array.shape, array.strides, array.shape)
    forwards = tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)
    # Every element lies on a line from the lowest address to the highest, with this step.
    unit = math.gcd(*steps) or array.itemsize
    hops = [abs(step) // unit for step in steps]
    length = 1 + sum(hop * (size - 1) for hop, size in zip(hops, array.shape, strict=True))
    unrepeated = array[tuple(slice(None if step else 1) for step in steps)]
    if unrepeated.size <= length:
        return xp.broadcast_to(copy(unrepeated), array.shape)
    line = copy(as_strided(array[forwards], (length,), (unit,)))
    return as_strided(line, array.shape, [hop * array.itemsize for hop in hops])[forwards]


def _arrays(value: Any) -> Any:
    return destinations.nested(_array, value)


def attr(value: Any) -> Any:
    return value if type(value) in _FIXED else _arrays(value)


def _kept(name: str, spec: Input, is_read: bool) -> str:
    if is_read:
        return f"arrays({name})" if spec.list else f"array({name})"
    return f"{name} and list({name})" if spec.list else name


def plan(schema: Schema, read: Collection[str], keeps_result: bool) -> Function:
    """From the result and the inputs, those for the pullback. `read` names the ones to copy.

    The third value is the inputs' labels, of which plain arrays have none.
    """

    def outputs(result: Any) -> Any:
        pairs = zip(schema.outputs, inference.per_output(schema, result, schema.name), strict=True)
        kept = [_arrays(value) if spec.name in read else value for spec, value in pairs]
        return kept if len(kept) > 1 else kept[0]

    inputs = unrolling.numbered("x", schema.inputs)
    kept = "".join(_kept(x, spec, spec.name in read) + ", " for x, spec in inputs.items())
    line = f"return {'outputs(result)' if keeps_result else None}, ({kept}), ()"
    return unrolling.function(
        ["result", *inputs], [line], array=_array, arrays=_arrays, outputs=outputs
    )
