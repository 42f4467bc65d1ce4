"""What runs beneath autograd: an op and its gradient on tensors, and the op on fake ones."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any, NoReturn

import numpy as np
import torch

from opsmith_runtime import backends, bridges, unrolling
from opsmith_runtime.bridges.torch import cpu, orders, outlines, schemas, sizes, tensors
from opsmith_runtime.bridges.torch.cpu import lending
from opsmith_runtime.bridges.torch.results import Order, as_result, empty
from opsmith_runtime.bridges.torch.schemas import as_attr
from opsmith_runtime.bridges.torch.tensors import as_array, flat, items
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.destinations import arrays, nested
from opsmith_runtime.dispatch.gradients import Gradient
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.errors import AttrError, DeviceError, GradientError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Attr

Tensor = torch.Tensor


def _place(device: Any, arguments: Sequence[Any]) -> Any:
    """The context in which to run a call whose results go to a device."""
    cuda = [each for each in (device, *(t.device for t in flat(arguments))) if each.type == "cuda"]
    return tensors.cuda().working_on(cuda[0]) if cuda else nullcontext()


class Kernels:
    """`arguments` are the inputs and the attrs. `numbers` are as in `schemas`.

    `on_the_cpu` and `back_on_the_cpu` are `forward` and `backward` for CPU tensors and no
    `numbers`, with the arguments by position. An op with lists, views or a device has neither.
    """

    def __init__(self, op: Op) -> None:
        schema = op.schema
        self._op, self._schema, self._count = op, schema, len(schema.inputs)
        self._gradient = cache(self._pulled)
        self._has_views = any(spec.view_of for spec in schema.outputs)
        self._orders = orders.Known(schema).of if schema.has_formula else None
        self.on_the_cpu: Callable[..., Any] | None = None
        self.back_on_the_cpu: Callable[..., list[Any]] | None = None
        has_device = any("device" in spec.types for spec in schema.attrs)
        if schema.inputs and not (self._has_views or has_device or schema.has_lists):
            self._unroll()

    def _unroll(self) -> None:
        schema = self._schema
        inputs = unrolling.numbered("x", schema.inputs)
        attrs = unrolling.numbered("a", schema.attrs)
        names = {
            **{f"s{name}": spec for name, spec in (inputs | attrs).items()},
            **{each.__name__: each for each in (Tensor, as_array, as_result, nested, as_attr)},
            **cpu.NAMES,
            "ndarray": np.ndarray,
            "orders_of": self._orders,
            "other": schemas.as_input,
            "plain": bridges.PLAIN,
            "op": self._op,
            "pullback": cache(self._pullback),
            "refuse": self._refuse,
        }
        converted = [
            f"{x} = as_array({x}) if isinstance({x}, Tensor) else"
            f" {x} if type({x}) in plain else other(s{x}.name, {x})"
            for x in inputs
        ]
        converted += [f"if type({a}) not in plain: {a} = as_attr(s{a}, {a})" for a in attrs]
        passed, is_single = ", ".join([*inputs, *attrs]), len(schema.outputs) == 1
        lines = [*converted, *cpu.lines(f"result = op.call({passed}, None)")]
        if schema.has_formula:
            strided = [f"type({x}) is ndarray and not {x}.flags.c_contiguous" for x in inputs]
            each = "result._make(map(as_result, result, orders))"
            lines += [
                f"if {' or '.join(strided) if orders.keeps_contiguous(schema) else True}:",
                f" orders = orders_of({passed}, None)",
                f" return {'as_result(result, *orders)' if is_single else each}",
            ]
        lines += ["return as_result(result)" if is_single else "return nested(as_result, result)"]
        self.on_the_cpu = unrolling.function([*inputs, *attrs], lines, **names)
        seeds = unrolling.numbered("d", schema.outputs)
        result = "as_array(outputs[0])" if is_single else "nested(as_array, outputs)"
        lines = [
            f"{', '.join(seeds)}, = seeds",
            *(f"{d} = None if {d} is None else as_array({d})" for d in seeds),
            f"result = {result} if outputs else None",
            f"pulled, places = pullback(wanted, orders, {', '.join(f'type({x})' for x in inputs)})",
            *converted,
            *cpu.lines(f"all = pulled({', '.join([*inputs, *seeds, *attrs])}, result)"),
            "found = []",
            "for at, order in zip(places, orders):",
            " found.append(refuse(at) if all[at] is None else as_result(all[at], order))",
            "return found",
        ]
        parameters = ["seeds", "outputs", "wanted", "orders", *inputs, *attrs]
        if schema.has_gradient:
            self.back_on_the_cpu = unrolling.function(parameters, lines, **names)

    def _pullback(
        self, wanted: Sequence[bool], orders: Sequence[Order], *types: type
    ) -> tuple[Any, list[int]]:
        """For inputs of these types, and the places of those that are `wanted`."""
        held = [at for at, each in enumerate(types) if issubclass(each, Tensor)]
        places = list(itertools.compress(held, wanted))
        return self._gradient(*zip(places, orders, strict=True)), places

    def _pulled(self, *targets: tuple[int, Order]) -> Any:
        """From the place of each input that wants a gradient, and the order to write that in."""
        chosen, places = dict(targets), range(self._count)
        return Gradient(
            self._op, [at in chosen for at in places], [*map(chosen.get, places)]
        ).pulled

    def _refuse(self, place: int) -> NoReturn:
        raise GradientError(f"there is no gradient for {self._schema.inputs[place].name}")

    def _attrs(self, arguments: Sequence[Any]) -> list[Any]:
        return list(map(as_attr, self._schema.attrs, arguments[self._count :]))

    def _device(self, arguments: Sequence[Any]) -> Any:
        """Where the results go."""
        pairs = zip(self._schema.attrs, arguments[self._count :], strict=True)
        named = [schemas.device_of(v) for s, v in pairs if "device" in s.types and v is not None]
        others = {each.device for each in flat(arguments[: self._count]) if not each.is_cpu}
        if len(others) > 1 and not named:
            raise DeviceError(f"the tensors are on {' and '.join(sorted(map(str, others)))}")
        if named and torch.device("meta") in others:
            raise DeviceError(f"a meta tensor has no data to move to {named[0]}")
        return [*named, *others, torch.device("cpu")][0]

    def _arrays(self, arguments: Sequence[Any], numbers: Sequence[int], device: Any) -> list[Any]:
        """The inputs, as the op takes them."""
        places = itertools.count()

        def array(name: str, value: Any) -> Any:
            if not isinstance(value, Tensor):
                return schemas.as_input(name, value)
            if next(places) in numbers:
                return value.item()
            # As in PyTorch, a 0-d tensor on the CPU goes with any device.
            if value.is_cpu and not value.ndim and device.type != "cpu":
                return as_array(value)[()]
            # To the op, every CUDA device is "gpu", so it would not move a tensor between two.
            return as_array(value.to(device) if value.is_cuda and device.type == "cuda" else value)

        pairs = zip(self._schema.inputs, arguments, strict=False)
        return [given.admit(spec, value, array) for spec, value in pairs]

    def forward(self, arguments: Sequence[Any], numbers: Sequence[int] = ()) -> Any:
        """The op's result. No tensor of it shares memory with an input."""
        device = self._device(arguments)
        with _place(device, arguments):
            inputs = self._arrays(arguments, numbers, device)
            attrs = self._attrs(arguments)
            result = lending(self._op.call, *inputs, *attrs, None)
            if self._has_views:
                pairs = zip(self._schema.attrs, attrs, strict=True)
                may_copy = not any(_forbids_a_copy(*pair) for pair in pairs)
                result = lending(nested, lambda array: _unshared(array, inputs, may_copy), result)
            found = self._orders(*inputs, *attrs, None) if self._orders else None
            return _in_order(as_result, result, found)

    def backward(
        self,
        seeds: Sequence[Any],
        outputs: Sequence[Any],
        wanted: Sequence[bool],
        orders: Sequence[Order],
        arguments: Sequence[Any],
        numbers: Sequence[int] = (),
    ) -> list[Any]:
        """The gradient of each input tensor that is `wanted`, in its one of `orders`.

        A formula needs no `outputs`.
        """
        if not self._schema.has_gradient:
            raise GradientError("the op has no gradient")
        # Each tensor, with the place of its input and its place in that, which may be a list.
        held = [
            (tensor, at, item)
            for at, value in enumerate(arguments[: self._count])
            for item, tensor in enumerate(items(value))
            if isinstance(tensor, Tensor)
        ]
        targets = list(itertools.compress(held, wanted))
        chosen = {at: order for (_, at, _), order in zip(targets, orders, strict=True)}
        pulled = self._gradient(*chosen.items())
        device = self._device(arguments)
        with _place(device, arguments):
            inputs, attrs = self._arrays(arguments, numbers, device), self._attrs(arguments)
            given_seeds = self._by_output(nested(as_array, list(seeds)), inputs, attrs)
            result = None
            if outputs:
                results = self._by_output(list(map(as_array, outputs)), inputs, attrs)
                result = results[0] if len(results) == 1 else results
            gradients = lending(pulled, *inputs, *given_seeds, *attrs, result)
            found = []
            for (tensor, at, item), order in zip(targets, orders, strict=True):
                if (gradient := items(gradients[at])[item]) is None:
                    self._refuse(at)
                found.append(as_result(gradient, order).to(tensor.device))
            return found

    def _by_output(self, values: list[Any], inputs: list[Any], attrs: list[Any]) -> list[Any]:
        """From a value for each array of the result, one or a list for each output."""
        outputs = self._schema.outputs
        if not any(spec.list for spec in outputs):
            return values
        if len(outputs) == 1:
            return [values]
        rest, metas = iter(values), self._op.infer(*inputs, *attrs)
        return [nested(lambda meta: next(rest), each) for each in metas]

    def fake(self, arguments: Sequence[Any], numbers: Sequence[int]) -> Any:
        schema = self._schema

        def inferred(inputs: list[Any], attrs: list[Any]) -> tuple[Any, list[Order] | None]:
            metas = self._op.infer(*inputs, *attrs)
            if not schema.has_formula:
                return metas, None
            strides = list(map(orders.example_strides, flat(arguments[: self._count])))
            return metas, orders.of_results(schema, inputs, attrs, strides)

        metas, found = outlines.asked(inferred, schema, arguments, numbers)
        device = self._device(arguments)

        def tensor(meta: Meta, order: Order = None) -> Any:
            shape = [
                torch.library.get_ctx().new_dynamic_size() if n is None else sizes.unwrapped(n)
                for n in meta.shape
            ]
            return empty(shape, order, tensors.dtype_for(meta.dtype), device)

        return _in_order(tensor, metas, found)


def _in_order(make: Callable[..., Any], result: Any, orders: Sequence[Order] | None) -> Any:
    """A result with `make` applied to each array and, if it is a formula's, to its order."""
    if orders is None:
        return nested(make, result)
    rest = iter(orders)
    return nested(lambda array: make(array, next(rest)), result)


def _forbids_a_copy(spec: Attr, value: Any) -> bool:
    return spec.name == "copy" and value is False and spec.default is not False


def _unshared(array: Any, inputs: Sequence[Any], may_copy: bool) -> Any:
    backend = backends.owner(array)
    assert backend is not None
    held = [each for each in arrays(inputs) if backend.holds(each)]
    is_own = array.size and array.flags.c_contiguous and getattr(array.flags, "writeable", True)
    is_shared = any(backend.may_overlap(array, each) for each in held)
    if is_shared and not may_copy:
        raise AttrError("copy is False, but for tensors a result is never a view")
    if is_own and not is_shared:
        return array
    return backend.copy(array, array.dtype)
