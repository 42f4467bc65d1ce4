"""PyTorch, one op at a time, with autograd for the gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks import machine
from benchmarks.cases import Case
from benchmarks.contestants import Call
from benchmarks.formulas import Axis, Formulas


class Torch(Formulas):
    xp = torch
    erf = staticmethod(torch.erf)
    sigmoid = sigmoid_into = staticmethod(torch.sigmoid)
    softplus = staticmethod(functional.softplus)
    relu = staticmethod(torch.relu)
    silu = staticmethod(functional.silu)
    gelu = staticmethod(functional.gelu)
    less_than = staticmethod(torch.lt)
    less_equal = staticmethod(torch.le)
    greater_than = staticmethod(torch.gt)
    greater_equal = staticmethod(torch.ge)
    equal = staticmethod(torch.eq)
    not_equal = staticmethod(torch.ne)
    equal_all = staticmethod(torch.equal)
    unstack = staticmethod(torch.unbind_copy)
    concat = staticmethod(torch.cat)
    stack = staticmethod(torch.stack)
    arange = staticmethod(torch.arange)

    def permute_dims(self, x: Tensor, axes: tuple[int, ...], copy: bool) -> Tensor:
        return x.permute(axes).contiguous()

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return x.index_select(axis, indices)

    def padded(self, x: Tensor, widths: list[tuple[int, int]], mode: str) -> Tensor:
        flat = [width for pair in reversed(widths) for width in pair]
        return functional.pad(x[None], flat, {"zero": "constant", "clamp": "replicate"}[mode])[0]

    def picked(self, x: Tensor, labels: Tensor) -> Tensor:
        return x.gather(1, labels[:, None])[:, 0]

    def to_int32(self, x: Tensor) -> Tensor:
        return x.to(torch.int32)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels, reduction="none")

    def pairwise_distance(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cdist(a, b)

    def correlate1d(self, x: Tensor, weights: Tensor, mode: str = "zero") -> Tensor:
        wide = self.padded(x, [(len(weights) // 2,) * 2], mode)
        return functional.conv1d(wide.reshape(-1, 1, wide.shape[-1]), weights[None, None]).reshape(
            x.shape
        )

    def to_int8(self, x: Tensor) -> Tensor:
        return x.to(torch.int8)

    def detached(self, x: Tensor) -> Tensor:
        return x.detach()

    def swiglu_into(self, gate: Tensor, up: Tensor, out: Tensor) -> Tensor:
        return torch.ops.aten.silu.out(gate, out=out).mul_(up)

    def split(self, x: Tensor, sections: int | list[int], axis: int) -> tuple[Tensor, ...]:
        if isinstance(sections, int):
            return torch.split_copy(x, x.size(axis) // sections, axis)
        return torch.split_with_sizes_copy(x, sections, axis)

    def var(self, x: Tensor, axis: Axis = None) -> Tensor:
        return torch.var(x, axis, correction=0)

    def logsumexp(self, x: Tensor, axis: Axis = None) -> Tensor:
        return torch.logsumexp(x, tuple(range(x.ndim)) if axis is None else axis)

    def softmax(self, x: Tensor, axis: int = -1) -> Tensor:
        return torch.softmax(x, axis)

    def log_softmax(self, x: Tensor, axis: int = -1) -> Tensor:
        return torch.log_softmax(x, axis)

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias, eps)

    def rms_norm(self, x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, eps)

    def cosine_similarity(self, x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
        return functional.cosine_similarity(x, y, axis)


def prepare(case: Case, data: list[np.ndarray], device: str = "cpu") -> list[Call]:
    functions = Torch().spellings(f"{case.op}_into" if case.into else case.op)
    return calls(case, data, functions, device)


def calls(
    case: Case, data: list[np.ndarray], functions: list[Callable[..., Any]], device: str
) -> list[Call]:
    """The functions, bound to the case's arguments as tensors."""
    torch.set_num_threads(machine.CORES)
    torch.set_grad_enabled(case.gradient)
    tensors = [_tensor(each).to(device) for each in data]
    variables = [x.requires_grad_() for x in tensors if case.gradient and x.is_floating_point()]
    attrs = dict(case.attrs)
    if "dtype" in attrs:
        attrs["dtype"] = getattr(torch, attrs["dtype"])
    if case.into:
        attrs["out"] = torch.ones_like(tensors[0])
    forwards: list[Call] = [partial(each, *case.arguments(tensors), **attrs) for each in functions]
    if not case.gradient:
        return forwards
    cotangents = [_tensor(each).to(device) for each in case.cotangents(forwards[0]())]
    return [partial(_both_ways, forward, variables, cotangents) for forward in forwards]


def to_numpy(result: Tensor | bool) -> np.ndarray:
    tensor = torch.as_tensor(result).detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view("bfloat16")
    return tensor.numpy()


def _both_ways(forward: Call, variables: list[Tensor], cotangents: list[Tensor]) -> tuple[Any, Any]:
    outputs = forward()
    return outputs, torch.autograd.grad(outputs, variables, cotangents)


def _tensor(x: np.ndarray) -> Tensor:
    """A copy, because PyTorch aligns its own memory better than NumPy does."""
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view("int16")).view(torch.bfloat16).clone()
    return torch.from_numpy(x).clone()
