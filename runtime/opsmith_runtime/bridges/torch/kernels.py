"""What runs beneath autograd: an op and its gradient on tensors, and the op on fake ones."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from opsmith_runtime import backends, dtypes, unrolling
from opsmith_runtime.bridges.torch import schemas, sizes, tensors
from opsmith_runtime.bridges.torch.tensors import as_array, as_tensor
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.destinations import arrays, nested
from opsmith_runtime.dispatch.gradients import Gradient
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.errors import DeviceError, GradientError, KernelError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Attr

Tensor = torch.Tensor


def flat(values: Sequence[Any]) -> list[Any]:
    """The tensors among some values, and among the items of those that are lists."""
    return [
        each
        for value in values
        for each in (value if isinstance(value, list | tuple) else (value,))
        if isinstance(each, Tensor)
    ]


def replaced(values: Sequence[Any], function: Callable[[Any], Any]) -> list[Any]:
    """The values, with a function applied to each of `flat`."""
    return [
        function(value)
        if isinstance(value, Tensor)
        else [function(each) if isinstance(each, Tensor) else each for each in value]
        if isinstance(value, list | tuple)
        else value
        for value in values
    ]


def _attr(spec: Attr, value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return tensors.name_of(value)
    if "device" in spec.types and value is not None:
        kind = schemas.device_of(value).type
        if kind not in ("cpu", "cuda"):
            raise DeviceError(f"the device is {value}; only cpu and cuda are supported")
        return "gpu" if kind == "cuda" else "cpu"
    return schemas.plain(value)


class Kernels:
    """Each method takes the inputs and the attrs. `numbers` are as in `schemas`."""

    def __init__(self, op: Op) -> None:
        self._op, self._schema, self._count = op, op.schema, len(op.schema.inputs)
        self._gradient = cache(lambda wanted: Gradient(op, wanted))
        self._has_views = any(spec.view_of for spec in op.schema.outputs)
        self.on_the_cpu = self._unrolled()

    def _unrolled(self) -> Callable[..., Any] | None:
        """`forward` for CPU tensors and no `numbers`, where each argument is one plain value."""
        schema = self._schema
        has_device = any("device" in spec.types for spec in schema.attrs)
        if self._has_views or has_device or schema.has_lists or not schema.inputs:
            return None
        inputs, attrs = (
            unrolling.numbered("x", schema.inputs),
            unrolling.numbered("a", schema.attrs),
        )
        passed = [f"as_array({x}) if isinstance({x}, Tensor) else {x}" for x in inputs]
        passed += [f"{a} if type({a}) in plain else convert(s{a}, {a})" for a in attrs]
        finish = "as_tensor(result)" if len(schema.outputs) == 1 else "nested(as_tensor, result)"
        return unrolling.function(
            [*inputs, *attrs],
            [f"result = op.call({', '.join(passed)}, None)", f"return {finish}"],
            **{f"s{a}": spec for a, spec in attrs.items()},
            op=self._op,
            Tensor=Tensor,
            convert=_attr,
            nested=nested,
            as_array=as_array,
            as_tensor=as_tensor,
            plain={bool, int, float, type(None), str},
        )

    def _attrs(self, arguments: Sequence[Any]) -> list[Any]:
        return list(map(_attr, self._schema.attrs, arguments[self._count :]))

    def _device(self, arguments: Sequence[Any]) -> Any:
        """Where the results go."""
        pairs = zip(self._schema.attrs, arguments[self._count :], strict=True)
        named = [schemas.device_of(v) for s, v in pairs if "device" in s.types and v is not None]
        others = [each.device for each in flat(arguments[: self._count]) if not each.is_cpu]
        return [*named, *others, torch.device("cpu")][0]

    def _arrays(self, inputs: Sequence[Any], numbers: Sequence[int], device: Any) -> list[Any]:
        places = itertools.count()

        def array(tensor: Any) -> Any:
            if next(places) in numbers:
                return tensor.item()
            # As in PyTorch, a 0-d tensor on the CPU goes with any device.
            is_scalar = tensor.is_cpu and not tensor.ndim and device.type != "cpu"
            return as_array(tensor)[()] if is_scalar else as_array(tensor)

        return replaced(inputs, array)

    def _there(self, device: Any, arguments: Sequence[Any], run: Callable[[], Any]) -> Any:
        cuda = [d for d in (device, *(t.device for t in flat(arguments))) if d.type == "cuda"]
        if not cuda:
            return run()
        with tensors.on_the_stream_of(cuda[0]):
            return run()

    def forward(self, arguments: Sequence[Any], numbers: Sequence[int] = ()) -> Any:
        """The op's result. No tensor of it shares memory with an input."""
        device = self._device(arguments)

        def run() -> Any:
            inputs = self._arrays(arguments[: self._count], numbers, device)
            result = self._op.call(*inputs, *self._attrs(arguments), None)
            if self._has_views:
                result = nested(lambda array: _unshared(array, inputs), result)
            return nested(as_tensor, result)

        return self._there(device, arguments, run)

    def backward(
        self,
        seeds: Sequence[Any],
        outputs: Sequence[Any],
        wanted: Sequence[bool],
        arguments: Sequence[Any],
        numbers: Sequence[int] = (),
    ) -> list[Any]:
        """The gradient of each input tensor that is `wanted`. A formula needs no `outputs`."""
        schema, own = self._schema, arguments[: self._count]
        marks, device = iter(wanted), self._device(arguments)
        chosen = replaced(own, lambda tensor: _Mark(next(marks)))
        places = tuple(any(map(_is_wanted, arrays(each))) for each in chosen)

        def run() -> list[Any]:
            inputs, attrs = self._arrays(own, numbers, device), self._attrs(arguments)
            given_seeds = self._by_output(replaced(seeds, as_array), inputs, attrs)
            result = (
                self._by_output(replaced(outputs, as_array), inputs, attrs) if outputs else None
            )
            result = result[0] if result and len(result) == 1 else result
            gradients = self._gradient(places).pulled(*inputs, *given_seeds, *attrs, result)
            found = []
            for spec, marked, gradient in zip(schema.inputs, chosen, gradients, strict=True):
                pairs = zip(marked or (), gradient or (), strict=False) if spec.list else None
                for mark, each in pairs or [(marked, gradient)]:
                    if _is_wanted(mark) and each is None:
                        raise GradientError(f"there is no gradient for {spec.name}")
                    found += [as_tensor(each)] if _is_wanted(mark) else []
            return found

        targets = itertools.compress(flat(own), wanted)
        gradients = self._there(device, arguments, run)
        return [each.to(t.device) for each, t in zip(gradients, targets, strict=True)]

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
        try:
            metas = self._inferred(arguments, numbers, sizes.wrapped)
        except KernelError:  # The rule needs real ints, so the graph is for these sizes alone.
            metas = self._inferred(arguments, numbers, int)
        device = self._device(arguments)

        def tensor(meta: Meta) -> Any:
            shape = [
                torch.library.get_ctx().new_dynamic_size() if n is None else sizes.unwrapped(n)
                for n in meta.shape
            ]
            return torch.empty(shape, dtype=tensors.dtype_for(meta.dtype), device=device)

        return nested(tensor, metas)

    def _inferred(
        self, arguments: Sequence[Any], numbers: Sequence[int], size: Callable[[Any], Any]
    ) -> Any:
        schema, places = self._schema, itertools.count()

        def meta(spec: Any, tensor: Any) -> Any:
            tensors.check(tensor)
            name = tensors.name_of(tensor.dtype)
            if next(places) in numbers and not spec.number:
                return dtypes.named(name).type(0).item()
            return Meta(map(size, tensor.shape), name)

        def attr(value: Any) -> Any:
            if isinstance(value, list):
                return [size(each) if isinstance(each, torch.SymInt) else each for each in value]
            is_symbolic = isinstance(value, torch.SymInt | torch.SymFloat)
            return (
                (int if isinstance(value, torch.SymInt) else float)(value) if is_symbolic else value
            )

        inputs = given.mapped(schema, arguments[: self._count], meta)
        pairs = zip(schema.attrs, arguments[self._count :], strict=True)
        attrs = [None if "device" in s.types and v else attr(_attr(s, v)) for s, v in pairs]
        return self._op.infer(*inputs, *attrs)


class _Mark:
    def __init__(self, is_wanted: bool) -> None:
        self.is_wanted = is_wanted


def _is_wanted(value: Any) -> bool:
    return isinstance(value, _Mark) and value.is_wanted


def _unshared(array: Any, inputs: Sequence[Any]) -> Any:
    backend = backends.owner(array)
    assert backend is not None
    held = [each for each in arrays(inputs) if backend.holds(each)]
    is_own = array.size and array.flags.c_contiguous and getattr(array.flags, "writeable", True)
    if is_own and not any(backend.may_overlap(array, each) for each in held):
        return array
    return backend.copy(array, array.dtype)
