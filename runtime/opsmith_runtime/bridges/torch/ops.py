"""An op as `torch.ops.PACKAGE.OP`, and the way to it, or past it, from a caller's arguments."""

import itertools
import sys
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad

from opsmith_runtime import bridges, loading
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.bridges.torch import autocast, autograd, caches, saving, schemas, threads
from opsmith_runtime.bridges.torch.frames import never_entered
from opsmith_runtime.bridges.torch.kernels import Kernels
from opsmith_runtime.bridges.torch.results import empty
from opsmith_runtime.bridges.torch.tensors import ORDINARY, flat, items
from opsmith_runtime.dispatch import destinations, labels
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.errors import DTypeError, GradientError, OpError, ShapeError, blaming
from opsmith_runtime.registry import Registry, op_named

_AUTOGRAD_ON_CPU = _C.DispatchKeySet(_C.DispatchKey.CPU).add(_C.DispatchKey.AutogradCPU)
_LAST_KEYS = {
    keys.raw_repr()
    for keys in (_AUTOGRAD_ON_CPU, _AUTOGRAD_ON_CPU.add(_C.DispatchKey.BackendSelect))
}
_AUTOCAST = _C.DispatchKeySet(_C.DispatchKey.AutocastCPU).add(_C.DispatchKey.AutocastCUDA)
# The digest is for the key of a backward graph, which PyTorch may compile on a thread of its own.
# The orders are those of the wanted gradients, end to end.
_BACKWARD_PARAMETERS = (
    "str _digest, Tensor?[] _seeds, Tensor[] _outputs, bool[] _wanted, int[] _orders"
)
_TWICE = "a second derivative is not supported"
# The order of a result follows from the strides of the inputs, so a compiler must keep those.
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
# For real tensors, for fake ones, and for autograd.
_Kernels = tuple[Function, Function, Function]
_is_compiling = torch.compiler.is_dynamo_compiling

threads.share()


def register(package: str) -> None:
    """Make all of a package's ops known to PyTorch."""
    for name in Registry(package):
        op_named(package, name).bridge("torch")


@cache
def _library(package: str) -> Any:
    return torch.library.Library(package, "FRAGMENT")


def _is_watched() -> bool:
    """Whether something, such as a tracer, must see each op that runs."""
    return bool(
        _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._are_functorch_transforms_active()
        or _C._get_tracing_state()
        or forward_ad._current_level >= 0
    )


class Bridge:
    def __init__(self, op: Op) -> None:
        schema = self._schema = op.schema
        self._gather, self._count, self._kernels = op.gather, len(schema.inputs), Kernels(op)
        self._changing = schemas.changing(schema)
        self._autocast = autocast.Autocast(schema) if autocast.may_reduce(schema) else None
        # An op with no gradient fails only in its backward kernel, which may never be reached.
        self._node = autograd.Recorder(schema.name, self._backward, saving.reader(schema))
        self._forward_op: Any = None
        self._backward_op: Any = None
        if schema.package:
            self._register()

    def call(self, *arguments: Any) -> Any:
        """Takes the inputs and the attrs. Where no one can tell, it skips PyTorch's dispatcher."""
        if _is_compiling():
            return self._dispatched(arguments)
        try:
            result = self._directly(arguments)
            return self._dispatched(arguments) if result is None else result
        except OpError as error:
            error.blame(self._schema.name)
            raise

    @never_entered
    def _directly(self, arguments: Sequence[Any]) -> Any:
        """The result, or None if the dispatcher must see the call."""
        inputs, quick, has_gradient = arguments[: self._count], self._kernels.on_the_cpu, False
        is_watched, others = _is_watched(), 0
        for each in inputs if quick else [item for value in inputs for item in items(value)]:
            if type(each) in ORDINARY:
                has_gradient = has_gradient or each.requires_grad
                if not each.is_cpu:
                    quick, is_watched = None, is_watched or not each.is_cuda
            elif isinstance(each, torch.Tensor):
                is_watched = True
            elif type(each) not in bridges.PLAIN:
                others += 1
        if others > 1:
            labels.check(self._schema, inputs, arguments[self._count :])
        if is_watched and self._forward_op:
            return None
        if self._autocast and _C._is_any_autocast_enabled():
            arguments = *self._autocast.inputs(arguments), *arguments[self._count :]
        if not (has_gradient and torch.is_grad_enabled()):
            return quick(*arguments) if quick else self._kernels.forward(arguments)
        run = partial(quick, *arguments) if quick else partial(self._kernels.forward, arguments)
        return self._node.record(run, arguments, self._count, ())

    def write(self, result: Any, out: Any) -> Any:
        """For `out=`. PyTorch records the copy."""
        outs = destinations.per_output(self._schema, out)
        results = [result] if len(self._schema.outputs) == 1 else result
        pairs = [(o, r) for o, r in zip(outs, results, strict=True) if o is not None]
        targets, sources = (
            list(destinations.arrays([pair[at] for pair in pairs])) for at in (0, 1)
        )
        if len(targets) != len(sources):
            raise ShapeError(f"out has {len(targets)} tensor(s), and the result {len(sources)}")
        for target, source in zip(targets, sources, strict=True):
            if not isinstance(target, torch.Tensor) or target.dtype != source.dtype:
                raise DTypeError(f"out must be a tensor of dtype {source.dtype}")
            if target.shape != source.shape:
                raise ShapeError(f"out has shape {target.shape}, and the result {source.shape}")
        for target, source in zip(targets, sources, strict=True):
            target.copy_(source)
        return destinations.restored(result, out)

    def _dispatched(self, arguments: Sequence[Any]) -> Any:
        result = self._forward_op(*schemas.encoded(self._schema, arguments, self._changing))
        return self._gather(list(result) if len(self._schema.outputs) > 1 else [result])

    def _backward(
        self, seeds: Any, outputs: Any, wanted: Any, orders: Any, arguments: Any, numbers: Any
    ) -> list[Any]:
        inputs, quick = arguments[: self._count], self._kernels.back_on_the_cpu
        is_watched = torch.is_grad_enabled() or _is_watched()
        for each in (*inputs, *seeds) if quick else flat([*inputs, seeds]):
            if type(each) in ORDINARY:
                if not each.is_cpu:
                    quick, is_watched = None, is_watched or not each.is_cuda
            elif isinstance(each, torch.Tensor):
                is_watched = True
        try:
            if is_watched and self._backward_op:
                return self._dispatched_backward(seeds, outputs, wanted, orders, arguments, numbers)
            if torch.is_grad_enabled():  # An op that is made at run time has no node to refuse it.
                raise GradientError(_TWICE)
            if quick and not numbers:
                return quick(seeds, outputs, wanted, orders, *arguments)
            return self._kernels.backward(seeds, outputs, wanted, orders, arguments, numbers)
        except OpError as error:
            error.blame(self._schema.name)
            raise

    def _dispatched_backward(
        self, seeds: Any, outputs: Any, wanted: Any, orders: Any, arguments: Any, numbers: Any
    ) -> list[Any]:
        values = schemas.encoded(self._schema, arguments, self._changing)
        values[-1 - len(self._changing)] += numbers
        # Numbers and NumPy arrays have now become tensors too.
        marks = iter(wanted)
        items = given.each(self._schema, arguments[: self._count])
        wanted = [isinstance(each, torch.Tensor) and next(marks) for _, each in items]
        targets = itertools.compress(flat(values[: self._count]), wanted)
        axes = [a for t, order in zip(targets, orders, strict=True) for a in order or range(t.ndim)]
        return self._backward_op(self._digest, list(seeds), list(outputs), wanted, axes, *values)  # type: ignore[no-any-return]

    def _register(self) -> None:
        name, parameters = schemas.op_name(self._schema), schemas.parameters(self._schema)
        signature = f"({parameters}) -> {schemas.results(self._schema)}"
        arguments = _C.parse_schema(name + signature).arguments
        decoded = schemas.decoder(self._schema, [each.default_value for each in arguments])
        self._forward_op = self._define(name, signature, *self._forward_kernels(decoded))
        self._backward_op = self._define(
            f"_{self._schema.name}_backward",
            f"({_BACKWARD_PARAMETERS}, {parameters}) -> Tensor[]",
            *self._backward_kernels(decoded),
        )
        if self._autocast:
            self._register_autocast(name, self._autocast, decoded)

    def _register_autocast(self, name: str, policy: autocast.Autocast, decoded: Function) -> None:
        def cast(*values: Any) -> Any:
            inputs = policy.inputs(*decoded(values))
            with _C._ExcludeDispatchKeyGuard(_AUTOCAST):
                return self._forward_op(*inputs, *values[self._count :])

        kernel = self._kernel(cast)
        with loading.lock:
            for key in ("AutocastCPU", "AutocastCUDA"):
                _library(self._schema.package).impl(name, kernel, key)

    @cached_property
    def _digest(self) -> str:
        return caches.digest(self._schema)

    def _declare(self) -> None:
        """`torch.compile` imports its caches before it traces. Meta tensors alone need none."""
        if "torch._dynamo" in sys.modules:
            caches.declare(f"torch.ops.{self._schema.package}.{self._schema.name}", self._digest)

    def _forward_kernels(self, decoded: Function) -> _Kernels:
        schema, kernels = self._schema, self._kernels
        is_single = len(schema.outputs) == 1 and not schema.outputs[0].list

        def for_dispatcher(result: Any) -> Any:
            if is_single:
                return result
            results = result if len(schema.outputs) > 1 else [result]
            pairs = zip(schema.outputs, results, strict=True)
            lists = [list(each) if spec.list else each for spec, each in pairs]
            return tuple(lists) if len(lists) > 1 else lists[0]

        def real(*values: Any) -> Any:
            return for_dispatcher(kernels.forward(*decoded(values)))

        def fake(*values: Any) -> Any:
            self._declare()
            return for_dispatcher(kernels.fake(*decoded(values)))

        def recorded(run: Any, keys: Any, *values: Any) -> Any:
            arguments, numbers = decoded(values)
            # With nothing else to do on the way, a second trip through the dispatcher is spared.
            is_last = keys.raw_repr() in _LAST_KEYS and not numbers
            if is_last and (result := self._directly(arguments)) is not None:
                return for_dispatcher(result)
            return self._node.follow(run, arguments, self._count, numbers)

        return real, fake, recorded

    def _backward_kernels(self, decoded: Function) -> _Kernels:
        name = self._schema.name
        node = autograd.refusing(f"{name}_backward", f"{name}: {_TWICE}")

        def targets(wanted: Any, axes: Any, values: Any) -> list[tuple[Any, tuple[int, ...]]]:
            """Each tensor that wants a gradient, and the order of that."""
            tensors, rest = itertools.compress(flat(values[: self._count]), wanted), iter(axes)
            return [(each, tuple(itertools.islice(rest, each.ndim))) for each in tensors]

        def real(_: str, seeds: Any, outputs: Any, wanted: Any, axes: Any, *values: Any) -> Any:
            listed = [order for _, order in targets(wanted, axes, values)]
            orders = [None if list(order) == sorted(order) else order for order in listed]
            return self._kernels.backward(seeds, outputs, wanted, orders, *decoded(values))

        def fake(_: str, seeds: Any, outputs: Any, wanted: Any, axes: Any, *values: Any) -> Any:
            pairs = targets(wanted, axes, values)
            return [empty(each.shape, order, each.dtype, each.device) for each, order in pairs]

        def recorded(run: Any, keys: Any, *values: Any) -> Any:
            return node.follow(run, values, len(values), ())

        return real, fake, recorded

    def _kernel(self, function: Function) -> Function:
        """For PyTorch's dispatcher to call."""
        return never_entered(blaming(function, self._schema.name))

    def _define(self, name: str, signature: str, real: Any, fake: Any, recorded: Any) -> Any:
        package = self._schema.package
        library = _library(package)

        def with_autograd(keys: Any, *values: Any) -> Any:
            def run() -> Any:
                with _C._AutoDispatchBelowAutograd():
                    return overload.redispatch(keys & _C._after_autograd_keyset, *values)

            return recorded(run, keys, *values)

        with loading.lock:
            library.define(name + signature, tags=_TAGS)
            library.impl(name, self._kernel(real), "CompositeExplicitAutograd")
            library.impl(name, self._kernel(with_autograd), "Autograd", with_keyset=True)
            torch.library.register_fake(f"{package}::{name}", self._kernel(fake), lib=library)
        overload = getattr(getattr(torch.ops, package), name).default
        return overload
