"""A node in PyTorch's graph for a call. Whatever has no gradient raises if it is reached."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from opsmith_runtime.bridges.torch.kernels import flat, replaced
from opsmith_runtime.dispatch.destinations import nested
from opsmith_runtime.errors import GradientError

# From the seeds, the outputs, which input tensors want a gradient, and the inputs.
Backward = Callable[[Sequence[Any], Sequence[Any], Sequence[bool], list[Any]], list[Any]]

_HOLE = object()


def node_type(name: str) -> Any:
    """PyTorch names a `grad_fn` after its class."""
    return type(name, (_Node,), {})


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Any) -> Any:
        run, ctx.backward_of, ctx.outline, keeps_outputs, box = call
        box.append(result := run())
        outputs = (result,) if isinstance(result, torch.Tensor) else tuple(flat(result))
        ctx.count = len(tensors)
        ctx.save_for_backward(*tensors, *outputs * keeps_outputs)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> Any:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        tensors = iter(saved)

        def filled(value: Any) -> Any:
            if type(value) is list:
                return [next(tensors) if each is _HOLE else each for each in value]
            return next(tensors) if value is _HOLE else value

        inputs = list(map(filled, ctx.outline))
        gradients = iter(ctx.backward_of(seeds, saved[ctx.count :], wanted, inputs))
        return None, *(next(gradients) if each else None for each in wanted)


def recorded(
    node: Any, run: Callable[[], Any], inputs: Sequence[Any], backward: Backward, keeps: bool
) -> Any:
    """What `run` gives, as a function of the inputs. With `keeps`, `backward` gets the outputs."""
    tensors = flat(inputs)
    if torch._C._are_functorch_transforms_active() or (
        forward_ad._current_level >= 0
        and any(forward_ad.unpack_dual(each).tangent is not None for each in tensors)
    ):
        raise GradientError("forward-mode and torch.func derivatives are not supported")
    if not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
        return run()
    box: list[Any] = []
    outputs = node.apply((run, backward, replaced(inputs, lambda _: _HOLE), keeps, box), *tensors)
    rest = iter(outputs)
    return nested(lambda _: next(rest), box.pop())


def refusing(message: str) -> Backward:
    def backward(*arguments: Any) -> list[Any]:
        raise GradientError(message)

    return backward
