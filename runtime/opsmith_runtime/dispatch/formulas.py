"""The plan for a formula or its gradient: make operands of the inputs, find the outputs, launch."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Backend, Elementwise, Function
from opsmith_runtime.dispatch import destinations, inference, launching
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.dispatch.launching import Launch, Task
from opsmith_runtime.dispatch.layouts import Layout
from opsmith_runtime.formula import plain
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import is_complex, lower
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Schema
from opsmith_runtime.strides import dense_strides


class Operand(NamedTuple):
    """One of the arguments that are there: its place among them all, and what converts it."""

    position: int
    convert: Function | None
    layout: Layout


def operand(backend: Backend, position: int, value: Any, meta: Meta) -> Operand:
    """`meta` has further dimensions of size 1 if the value is aligned."""
    if given.is_scalar(value):
        return Operand(
            position, given.scalar_maker(value, dtypes.name_of(meta.dtype)), Layout((), None)
        )
    strides, convert, extra = value.strides, None, meta.ndim - value.ndim
    if not value.dtype.isnative:
        strides = dense_strides(value.shape, value.dtype.itemsize)
        convert = partial(backend.copy, dtype=dtypes.named(given.dtype_of(value)))
    return Operand(position, convert, Layout(value.shape + (1,) * extra, strides + (0,) * extra))


def operands_of(call: Checked, backend: Backend) -> list[Operand]:
    return [
        operand(backend, position, value, meta)
        for position, (value, meta) in enumerate(zip(call.inputs, call.metas, strict=True))
        if value is not None
    ]


class Plan(NamedTuple):
    """`run` takes what `pack` makes of the attrs, then `out`, then the arrays.

    `job` is its only one, if that takes the inputs as they are given.
    """

    run: Function
    pack: Function
    job: Elementwise | None = None


def task_of(call: Checked, backend: Backend, program: Program, operands: Sequence[Operand]) -> Task:
    return Task(backend, program, inference.extents(call), [each.layout for each in operands])


def plan(call: Checked, program: Program, backend: Backend, out: Any, gather: Function) -> Plan:
    """`gather` makes the op's result from a list of its outputs."""
    schema, operands = call.schema, operands_of(call, backend)
    task = task_of(call, backend, program, operands)
    outs = [] if out is None else destinations.per_output(schema, out)
    if out is None:
        made = allocating(task, gather)
    elif is_complex(program) or not all(each is None or each.dtype.isnative for each in outs):
        made = _copying(schema, task, gather)
    else:
        made = _writing(schema, task, outs, gather)
    return taking_arguments(made, operands, len(call.inputs))


def taking_arguments(made: Plan, operands: Sequence[Operand], count: int) -> Plan:
    """From a plan for the operands, one for all `count` arguments as they are given."""
    converts = any(each.convert for each in operands)
    if len(operands) == count and not converts:
        return made
    steps, inner = [(each.position, each.convert) for each in operands], made.run

    def run(params: Any, out: Any, *arguments: Any) -> Any:
        return inner(params, out, *[f(arguments[at]) if f else arguments[at] for at, f in steps])

    return Plan(run, made.pack, None if converts else made.job)


def _makers(task: Task, layouts: Sequence[Layout]) -> list[Callable[[], Any]]:
    return [
        task.backend.allocator(shape, dtypes.named(node.dtype), strides or ())
        for node, (shape, strides) in zip(task.program.outputs, layouts, strict=True)
    ]


def allocating(task: Task, gather: Function) -> Plan:
    """A plan that gives `gather` of a list of new arrays."""
    layouts = launching.new_layouts(task)
    if is_complex(task.program):
        return _plain(task, layouts, gather)
    makers = _makers(task, layouts)
    launch, pack, _, job = launching.prepare(task, layouts, apart=True)
    if gather is destinations.only:
        (make,) = makers

        def run(params: Any, out: None, *operands: Any) -> Any:
            result = make()
            launch(params, *operands, result)
            return result
    else:

        def run(params: Any, out: None, *operands: Any) -> Any:
            results = list(map(operator.call, makers))
            launch(params, *operands, *results)
            return gather(results)

    return Plan(run, pack, job)


def _copying(schema: Schema, task: Task, gather: Function) -> Plan:
    """Computes new arrays, and copies them to `out`."""
    inner, pack, _ = allocating(task, gather)

    def run(params: Any, *arguments: Any) -> Any:
        return destinations.copying(schema, task.backend, partial(inner, params))(*arguments)

    return Plan(run, pack)


def _writing(schema: Schema, task: Task, outs: Sequence[Any], gather: Function) -> Plan:
    """Launches straight into `out`, unless that would overwrite an input before it is read."""
    backend, new = task.backend, launching.new_layouts(task)
    makers = _makers(task, new)
    layouts = [
        n if o is None else Layout(o.shape, o.strides) for o, n in zip(outs, new, strict=True)
    ]
    launch: Launch = launching.prepare(task, layouts, apart=False)
    risks = [
        (output, index, replaces)
        for output, row in enumerate(launch.replaces)
        for index, replaces in enumerate(row)
        if outs[output] is not None and task.inputs[index].strides is not None
    ]

    @cache
    def afresh() -> Function:
        return _copying(schema, task, gather).run

    def is_same(a: Any, b: Any) -> bool:
        return a.dtype.itemsize == b.dtype.itemsize and backend.address(a) == backend.address(b)

    def run(params: Any, out: Any, *operands: Any) -> Any:
        outs = destinations.per_output(schema, out)
        destinations.check_writable(backend, [each for each in outs if each is not None])
        for output, index, replaces in risks:
            a, b = outs[output], operands[index]
            if (a is b and not replaces) or (
                a is not b and backend.may_overlap(a, b) and not (replaces and is_same(a, b))
            ):
                return afresh()(params, out, *operands)
        results = [make() if o is None else o for o, make in zip(outs, makers, strict=True)]
        launch.run(params, *operands, *results)
        return gather(results)

    return Plan(run, launch.pack, launch.job)


def _plain(task: Task, layouts: Sequence[Layout], gather: Function) -> Plan:
    from opsmith_runtime.dispatch.fused import shared as compiled

    backend, program = task.backend, lower(task.program, "xp")

    def run(params: Any, out: None, *operands: Any) -> Any:
        aligned = [a.reshape(layout.shape) for a, layout in zip(operands, task.inputs, strict=True)]
        values = plain.evaluate(program, backend.xp, aligned, params, task.extents.of, compiled)
        results: list[Any] = []
        for node, value, (shape, _) in zip(program.outputs, values, layouts, strict=True):
            shared = node.op in ("input", "param") or any(value is other for other in results)
            if shared or value.shape != shape or value.base is not None:
                value = backend.copy(backend.xp.broadcast_to(value, shape), value.dtype)
            results.append(value)
        return gather(results)

    return Plan(run, partial(task.params, program))
