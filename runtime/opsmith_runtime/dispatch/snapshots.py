"""Copies of what a pullback will read, since the caller may change the arrays before then."""

from collections.abc import Collection
from typing import Any

import numpy as np

from opsmith_runtime import backends, unrolling
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch.fused import shared
from opsmith_runtime.schema import Input, Schema

_copy = shared("x", "x", compile="large")
_FIXED = {bool, int, float, complex, str, type(None)}


def _array(value: Any) -> Any:
    """A copy, on the CPU in the same memory order, unless nothing can write to the array."""
    if type(value) is not np.ndarray:
        backend = backends.owner(value)
        if backend is None:
            return value
        return backend.scope(backend.copy, backend.device_of(value), 0)(value, value.dtype)
    owner: Any = value
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        if (owner := owner.base) is None:
            return value
    return value.copy("K") if value.size <= 1 << 16 or value.dtype.kind in "TU" else _copy(value)


def _arrays(value: Any) -> Any:
    return destinations.nested(_array, value)


def attr(value: Any) -> Any:
    return value if type(value) in _FIXED else _arrays(value)


def _kept(name: str, spec: Input, is_read: bool) -> str:
    if is_read:
        return f"arrays({name})" if spec.list else f"array({name})"
    return f"{name} and list({name})" if spec.list else name


def plan(schema: Schema, read: Collection[str], keeps_result: bool) -> Function:
    """From the result and the inputs, those for the pullback. `read` names the ones to copy."""

    def outputs(result: Any) -> Any:
        pairs = zip(schema.outputs, inference.per_output(schema, result, schema.name), strict=True)
        kept = [_arrays(value) if spec.name in read else value for spec, value in pairs]
        return kept if len(kept) > 1 else kept[0]

    inputs = unrolling.numbered("x", schema.inputs)
    kept = "".join(_kept(x, spec, spec.name in read) + ", " for x, spec in inputs.items())
    line = f"return {'outputs(result)' if keeps_result else None}, ({kept})"
    return unrolling.function(
        ["result", *inputs], [line], array=_array, arrays=_arrays, outputs=outputs
    )
