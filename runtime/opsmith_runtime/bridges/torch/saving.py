"""Which tensors a backward pass reads. The others are not kept, and may change in place."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch

from opsmith_runtime import dtypes
from opsmith_runtime.bridges.torch import outlines
from opsmith_runtime.bridges.torch.tensors import ORDINARY, flat
from opsmith_runtime.dispatch import gradients, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.errors import OpError
from opsmith_runtime.schema import Schema

# From a call's arguments, its `numbers` and its result, a mark for each input tensor and, if the
# backward takes them, for each output.
Reads = Callable[[Sequence[Any], Sequence[int], Any], Sequence[bool]]


def reader(schema: Schema) -> Reads:
    if schema.has_gradient and schema.has_formula:
        answers = outlines.Answers(schema, _read_by_formulas)
        return lambda arguments, numbers, result: answers.to(arguments, numbers)
    names = [spec.name for spec in schema.inputs]
    names += [spec.name for spec in schema.outputs if schema.has_gradient]
    marks = [name in schema.backward_reads for name in names]
    count, is_single = len(schema.inputs), len(schema.outputs) == 1

    def reads(arguments: Sequence[Any], numbers: Sequence[int], result: Any) -> list[bool]:
        found: list[bool] = []
        values = *arguments[:count], *([result] if is_single else result)
        for mark, value in zip(marks, values, strict=False):
            found += [mark] if isinstance(value, torch.Tensor) else [mark] * len(flat([value]))
        for at in numbers:  # The rule may need the value.
            found[at] = True
        return found

    return reads


def _read_by_formulas(call: Checked, arguments: Sequence[Any]) -> list[bool]:
    """Only the gradients of the tensors that require one count."""
    schema, slots = call.schema, set[int]()
    present = [value for _, value in given.each(schema, arguments[: len(schema.inputs)])]
    outputs = [dtypes.name_of(meta.dtype) for meta in inference.outputs(call)]
    seeds = tuple(name if dtypes.KIND[name] == "f" else None for name in outputs)
    for kernel in (kernel for kernel in schema.kernels if kernel.is_formula):
        with suppress(OpError):  # The backward pass will say so.
            program = gradients.gradient_program(call, kernel, seeds)
            stored = zip(present, program.inputs, strict=False)
            floating = [value for value, dtype in stored if dtypes.KIND[dtype] == "f"]
            pairs = zip(floating, program.outputs, strict=True)
            roots = [node for value, node in pairs if getattr(value, "requires_grad", False)]
            slots |= gradients.slots_read(program, roots)
    return [slot in slots for slot, value in enumerate(present) if isinstance(value, torch.Tensor)]


def placeholder(tensor: Any) -> Any:
    """A tensor's shape, dtype and device, in the memory of one element."""
    if type(tensor) in ORDINARY and tensor.is_cpu:
        return _on_the_cpu(tensor.shape, tensor.dtype)
    return tensor.new_empty_strided(tensor.shape, [0] * tensor.ndim)


@lru_cache(maxsize=1024)
def _on_the_cpu(shape: Sequence[int], dtype: Any) -> Any:
    return torch.zeros((), dtype=dtype, device="cpu").expand(shape)
