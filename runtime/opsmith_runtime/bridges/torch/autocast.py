"""Under autocast, an op that reduces takes float32, as PyTorch's losses and sums do.

A sum of many half floats needs more digits than one has, and a reduction's output is small. Other
ops compute in float32 too, but keep their inputs' dtype, and so the memory that autocast saves.
"""

from collections.abc import Sequence
from typing import Any

import torch

from opsmith_runtime import dtypes, signatures
from opsmith_runtime.bridges.torch import outlines
from opsmith_runtime.dispatch import inference
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.formula.graph import AXIS
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Input, Schema

_HALVES = (torch.float16, torch.bfloat16)


def may_reduce(schema: Schema) -> bool:
    """False if no call of the op is ever cast."""
    has_float32 = any("float32" in kernel.dtypes for kernel in schema.kernels)
    has_views = any(spec.view_of for spec in schema.outputs)
    if not schema.inputs or not has_float32 or has_views or schema.has_lists:
        return False
    if schema.signature is None:
        return schema.reduce is not None or schema.rule is not None
    inputs, outputs = signatures.of(schema)
    return any(_names(core) - _names(other) for core in inputs for other in outputs)


def _names(core: Sequence[str]) -> set[str]:
    """Of a signature's sizes, with a plain number for a name."""
    return {name for size in core for name in signatures.names_in(size) or [size]}


def _is_floating(meta: Meta) -> bool:
    return dtypes.KIND.get(dtypes.name_of(meta.dtype)) == "f"


def _reduces(call: Checked, arguments: Sequence[Any]) -> bool:
    """Whether a floating output lacks a dimension that a floating input has."""
    schema, outputs = call.schema, inference.outputs(call)
    sources = [at for at, meta in enumerate(call.metas) if meta and _is_floating(meta)]
    results = [at for at, meta in enumerate(outputs) if _is_floating(meta)]
    if schema.signature is not None:
        cores = signatures.of(schema)
        return any(
            _names(cores.inputs[a]) - _names(cores.outputs[b]) for a in sources for b in results
        )
    if schema.reduce is not None and schema.has_formula:
        # With no size of 1, so that a batch of one has the dtype of any other.
        metas = [meta and Meta([2] * meta.ndim, meta.dtype) for meta in call.metas]
        kernel = next(kernel for kernel in schema.kernels if kernel.is_formula)
        subscripts = inference.program_of(call._replace(metas=metas), kernel).subscripts or ()
        axes = inference.reduced_axes(call)
        return any((AXIS, axis) not in subscripts[at] for at in results for axis in axes)
    rank = max((call.metas[at].ndim for at in sources), default=0)
    return any(outputs[at].ndim < rank for at in results)


def _is_cast(spec: Input, value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.dtype in _HALVES
        and (value.is_cpu or value.is_cuda)
        and torch.is_autocast_enabled("cpu" if value.is_cpu else "cuda")
        and (spec.dtypes is None or "float32" in spec.dtypes)
    )


class Autocast:
    """For an op that `may_reduce`."""

    def __init__(self, schema: Schema) -> None:
        # It is asked before the cast, and may itself take no half float.
        kernels = tuple(k._replace(dtypes=(*k.dtypes, *dtypes.HALVES)) for k in schema.kernels)
        inputs = tuple(
            spec._replace(dtypes=(*spec.dtypes, *dtypes.HALVES))
            if spec.dtypes and "float32" in spec.dtypes
            else spec
            for spec in schema.inputs
        )
        self._inputs = schema.inputs
        self._reduces = outlines.Answers(schema._replace(inputs=inputs, kernels=kernels), _reduces)

    def inputs(self, arguments: Sequence[Any], numbers: Sequence[int] = ()) -> Sequence[Any]:
        """The inputs among the arguments, as the op is to get them."""
        inputs = arguments[: len(self._inputs)]
        marks = list(map(_is_cast, self._inputs, inputs))
        if not (any(marks) and self._reduces.to(arguments, numbers)):
            return inputs
        return [each.float() if mark else each for each, mark in zip(inputs, marks, strict=True)]
