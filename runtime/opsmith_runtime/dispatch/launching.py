"""From a program and the layout of its operands to one function that runs all of its kernels."""

import math
import operator
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Elementwise, Function
from opsmith_runtime.dispatch.stages import Staged
from opsmith_runtime.dispatch.tasks import Launch, Task, nothing
from opsmith_runtime.formula.hoisting import hoisted
from opsmith_runtime.formula.layouts import Layout
from opsmith_runtime.strides import (
    Strides,
    broadcast_strides,
    dense_strides,
    memory_order,
)

# With fewer elements, a second launch costs more than it saves. So it does with fewer repeats.
_LEAST_HOISTED, _FEWEST_REPEATS = 1 << 15, 16


def new_layouts(task: Task, orders: Sequence[Sequence[int] | None] = ()) -> list[Layout]:
    """The layout for each output in new memory: dense, and in the inputs' order.

    `orders` may instead give each output's, as `dense_strides` takes it.
    """
    program, layouts = task.program, []
    for number, node in enumerate(program.outputs):
        if program.subscripts is None:
            shape, models = task.extents.leading, _broadcast(task)
        else:
            own = program.subscripts[number]
            shape = task.extents.shape(own)
            models = [task.inputs[a or 0].along(subscripts, own) for a, subscripts in task.loads()]
        order = orders[number] if orders else memory_order(shape, models)
        strides = dense_strides(shape, dtypes.itemsize(node.dtype), order)
        layouts.append(Layout(shape, strides))
    return layouts


def prepare(task: Task, outputs: list[Layout], *, apart: bool) -> Launch:
    """`apart` promises that no output is an input."""
    if task.program.subscripts is not None:
        return Staged(task, outputs, apart).launch()
    shape, inputs = task.extents.leading, _broadcast(task)
    strides = [broadcast_strides(shape, each.strides or (), shape) for each in outputs]
    job = Elementwise(task.program, shape, [*inputs, *strides])
    replaces = [[own == other for other in inputs] for own in strides]
    if split := _hoisting(task, job):
        return Launch(*split, replaces)
    run = nothing if 0 in shape else task.backend.prepare(job)
    return Launch(run, partial(task.packed, task.program), replaces, job)


def _hoisting(task: Task, job: Elementwise) -> tuple[Function, Function] | None:
    """The `run` and `pack` of two kernels, if the first spares the second costly repeats."""
    backend, count, size = task.backend, len(task.inputs), math.prod(job.shape)
    if size < _LEAST_HOISTED:
        return None

    def spanned(slots: Collection[int]) -> tuple[int, ...]:
        steps = [job.strides[slot] or (0,) * len(job.shape) for slot in slots]
        return tuple(
            n if any(each[axis] for each in steps) else 1 for axis, n in enumerate(job.shape)
        )

    small: list[int] = []
    for slot in range(count):
        small += [slot] * (math.prod(spanned([*small, slot])) * _FEWEST_REPEATS <= size)
    if not small or not (found := hoisted(job.program, frozenset(small))):
        return None
    early, slots, rest = found
    shape, names = spanned(slots), [node.dtype for node in early.outputs]
    dense = [dense_strides(shape, dtypes.itemsize(name)) for name in names]
    makers = [
        backend.allocator(shape, dtypes.named(n), s) for n, s in zip(names, dense, strict=True)
    ]
    first = backend.prepare(Elementwise(early, shape, [*(job.strides[at] for at in slots), *dense]))
    spread = [broadcast_strides(shape, each, job.shape) for each in dense]
    second = backend.prepare(
        Elementwise(rest, job.shape, [*job.strides[:count], *spread, *job.strides[count:]])
    )

    def run(params: Any, *operands: Any) -> None:
        values = list(map(operator.call, makers))
        first(params[0], *(operands[slot] for slot in slots), *values)
        second(params[1], *operands[:count], *values, *operands[count:])

    return run, lambda attrs: (task.packed(early, attrs), task.packed(rest, attrs))


def _broadcast(task: Task) -> list[Strides | None]:
    shape = task.extents.leading
    return [None if s is None else broadcast_strides(own, s, shape) for own, s in task.inputs]
