"""A node in PyTorch's graph for a call. Whatever has no gradient raises if it is reached."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch.autograd import forward_ad

from opsmith_runtime import backends, bridges
from opsmith_runtime.bridges.torch import orders, saving
from opsmith_runtime.bridges.torch.frames import never_entered
from opsmith_runtime.bridges.torch.schemas import plain
from opsmith_runtime.bridges.torch.tensors import ORDINARY, flat
from opsmith_runtime.dispatch.destinations import nested
from opsmith_runtime.errors import GradientError

# From the seeds, the outputs, which input tensors want a gradient, the order of each such gradient,
# the arguments and `numbers`.
Backward = Callable[..., list[Any]]

Tensor = torch.Tensor
_HOLE = object()


class _Node(torch.autograd.Function):  # type: ignore[misc]
    """Its first argument is what runs, what is kept, `reads`, the arguments, and a result's box."""

    @staticmethod
    @never_entered
    def forward(ctx: Any, call: Any, *tensors: Any) -> Any:
        run, ctx.kept, reads, arguments, box = call
        result = run()
        marks = reads(arguments, ctx.kept[-1], result)
        is_one = isinstance(result, Tensor)
        if not is_one:
            box.append(result)
            result = tuple(flat(result))
        ctx.orders = [orders.of_gradient(each) if each.requires_grad else None for each in tensors]
        if len(marks) > len(tensors):
            tensors += (result,) if is_one else result
        ctx.unread = None
        if not all(marks):
            ctx.unread = list(map(_unless_read, tensors, marks))
            tensors = tuple(itertools.compress(tensors, marks))
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    @never_entered
    def backward(ctx: Any, *seeds: Any) -> Any:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if ctx.unread is not None:
            saved = _filled(ctx.unread, iter(saved))
        backward, outline, numbers = ctx.kept
        arguments = _filled(outline, iter(saved))
        asked = tuple(itertools.compress(ctx.orders, wanted))
        gradients = backward(seeds, saved[len(wanted) :], wanted, asked, arguments, numbers)
        if len(gradients) == len(wanted):
            return None, *gradients
        rest = iter(gradients)
        return None, *[next(rest) if each else None for each in wanted]


class Recorder:
    """`backward` gets a placeholder for each tensor that it never `reads`.

    The first `count` arguments of a call are inputs.
    """

    def __init__(self, name: str, backward: Backward, reads: saving.Reads) -> None:
        # PyTorch names a `grad_fn` after its class. Its own `apply` only adds torch.func.
        node: Any = type(name, (_Node,), {})
        self._apply = super(torch.autograd.Function, node).apply  # type: ignore[misc]
        self._backward, self._reads = backward, reads

    def follow(
        self, run: Callable[[], Any], arguments: Sequence[Any], count: int, numbers: Any
    ) -> Any:
        """What `run` gives, recorded if an input needs that."""
        tensors = flat(arguments[:count])
        if torch._C._are_functorch_transforms_active() or (
            forward_ad._current_level >= 0
            and any(forward_ad.unpack_dual(each).tangent is not None for each in tensors)
        ):
            raise GradientError("forward-mode and torch.func derivatives are not supported")
        if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
            return self.record(run, arguments, count, numbers)
        return run()

    def record(
        self, run: Callable[[], Any], arguments: Sequence[Any], count: int, numbers: Any
    ) -> Any:
        tensors: list[Any] = []
        outline = list(arguments)
        for at, value in enumerate(arguments):
            if at < count and isinstance(value, Tensor):
                tensors.append(value)
                outline[at] = _HOLE
            elif type(value) in bridges.PLAIN:
                continue
            elif at < count:
                tensors += flat([value])
                outline[at] = _outlined(value)
            elif isinstance(value, Tensor) and type(value) not in ORDINARY:
                continue  # It is being traced, and has no value yet.
            else:
                outline[at] = plain(value)
        box: list[Any] = []
        kept = self._backward, outline, numbers
        outputs = self._apply((run, kept, self._reads, arguments, box), *tensors)
        if not box:
            return outputs
        rest = iter(outputs)
        return nested(lambda _: next(rest), box.pop())


def _unless_read(tensor: Any, is_read: bool) -> Any:
    return _HOLE if is_read else saving.placeholder(tensor)


def _outlined(value: Any) -> Any:
    """An input without its tensors."""
    if not isinstance(value, list | tuple):
        return _kept(value)
    return [_HOLE if isinstance(each, Tensor) else _kept(each) for each in value]


def _kept(value: Any) -> Any:
    """A copy of an array or a list, since PyTorch cannot tell if one changes before `backward`."""
    return deepcopy(value) if isinstance(value, list) or backends.owner(value) else value


def _filled(outline: list[Any], tensors: Iterator[Any]) -> list[Any]:
    return [
        next(tensors) if each is _HOLE else _filled(each, tensors) if type(each) is list else each
        for each in outline
    ]


def refusing(name: str, message: str) -> Recorder:
    """For an op whose arguments are all inputs, and that has no gradient."""

    def backward(*arguments: Any) -> list[Any]:
        raise GradientError(message)

    return Recorder(name, backward, lambda arguments, *_: [False] * len(flat(arguments)))
