"""The order in memory of results and gradients: one rule, for real tensors and for fake ones.

A formula's result has the order in which its compiled kernel writes, which follows the inputs'.
A body's is contiguous, since nothing can foretell the order of what a body returns. A gradient has
the order of its input.
"""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from torch.fx.experimental.symbolic_shapes import guard_or_false, optimization_hint

from opsmith_runtime import backends, signatures
from opsmith_runtime.bridges.torch import sizes
from opsmith_runtime.bridges.torch.results import Order
from opsmith_runtime.bridges.torch.tensors import ORDINARY
from opsmith_runtime.dispatch import inference, keys, launching
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.params import late_attrs
from opsmith_runtime.dispatch.plans import Plans
from opsmith_runtime.dispatch.tasks import Task
from opsmith_runtime.formula.layouts import Extents, Layout
from opsmith_runtime.schema import Schema
from opsmith_runtime.strides import Strides, memory_order

# What a size that depends on data counts as. It is neither 0 nor 1, which have no order.
_SOME = 1 << 10


def _example(size: Any) -> int:
    size = sizes.unwrapped(size)
    return size if isinstance(size, int) else int(optimization_hint(size, _SOME))


def example_strides(tensor: Any) -> Strides:
    """Plain ints for a tensor's strides. Guards keep a graph to strides that compare likewise."""
    strides = tensor.stride()
    for a, b in itertools.pairwise(sorted([0, *strides], key=_example)):
        guard_or_false(a == b if _example(a) == _example(b) else a < b)
    return tuple(map(_example, strides))


def _order(shape: Sequence[int], strides: Strides | None) -> Order:
    order = memory_order(shape, [strides])
    return None if 0 in shape or order == sorted(order) else tuple(order)


def of_gradient(tensor: Any) -> Order:
    if type(tensor) in ORDINARY and tensor.is_contiguous():
        return None
    return _order(list(map(_example, tensor.shape)), example_strides(tensor))


def of_results(
    schema: Schema, inputs: Sequence[Any], attrs: Sequence[Any], strides: Sequence[Strides]
) -> list[Order]:
    """For a formula. `strides` has those of each input that is there."""
    call = inference.check(schema, inputs, attrs)
    kernels = [kernel for kernel in schema.kernels if kernel.is_formula]
    program = inference.program_of(call, max(kernels, key=lambda k: call.dtype in k.dtypes))
    layouts = [
        Layout(tuple(map(_example, meta.shape)), (*own, *[0] * (meta.ndim - len(own))))
        for (_, meta), own in zip(given.each(schema, call.metas), strides, strict=True)
    ]
    if any(0 in layout.shape for layout in layouts):
        return [None] * len(schema.outputs)
    leading, named = inference.extents(call)
    extents = Extents(tuple(map(_example, leading)), {k: _example(v) for k, v in named.items()})
    task = Task(backends.named("cpu"), program, extents, layouts)
    return [_order(*layout) for layout in launching.new_layouts(task)]


def keeps_contiguous(schema: Schema) -> bool:
    """Whether contiguous inputs give contiguous results. A formula may transpose a matrix."""
    return not schema.has_formula or all(len(core) < 2 for core in signatures.of(schema).outputs)


class Known:
    """`of` takes a formula's arrays, its attrs and None, and gives `of_results`."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._plans = schema, Plans()
        late = late_attrs(schema)
        self.of = keys.keyed(schema, self._plans.get, self._first_call, late, by_out=False)

    def _first_call(self, key: Hashable, *arguments: Any) -> list[Order]:
        count = len(self._schema.inputs)
        inputs, attrs = arguments[:count], arguments[count:-1]
        strides = [getattr(each, "strides", ()) for each in inputs if each is not None]
        orders = of_results(self._schema, inputs, attrs, strides)
        self._plans.keep(key, lambda *arguments: orders, [])
        return orders
