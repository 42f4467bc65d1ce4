"""The plan for a formula or its gradient: make operands of the inputs, find the outputs, launch."""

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


def task_of(call: Checked, backend: Backend, program: Program, operands: Sequence[Operand]) -> Task:
    numbers = {k: v.item() if hasattr(v, "item") else v for k, v in call.attrs.items()}
    return Task(backend, program, numbers, inference.extents(call), [o.layout for o in operands])


def plan(
    call: Checked, program: Program, backend: Backend, out: Any, pack: Function
) -> tuple[Function, Elementwise | None]:
    """The plan, and its one job if that takes the inputs as they are given."""
    schema, operands = call.schema, operands_of(call, backend)
    task = task_of(call, backend, program, operands)
    outs = [] if out is None else destinations.per_output(schema, out)
    if is_complex(program) or not all(each is None or each.dtype.isnative for each in outs):
        run, job = allocating(task, pack)[0], None
        run = run if out is None else destinations.copying(schema, backend, run)
    elif out is None:
        run, job = allocating(task, pack)
    else:
        run, job = _writing(schema, task, outs, pack)
    as_given = not any(each.convert for each in operands)
    return taking_arguments(run, operands, len(call.inputs)), job if as_given else None


def taking_arguments(run: Function, operands: Sequence[Operand], count: int) -> Function:
    """From a function of `out` and the operands, one of `out` and all `count` arguments."""
    if len(operands) == count and not any(each.convert for each in operands):
        return run
    steps = [(each.position, each.convert) for each in operands]
    return lambda out, *inputs: run(
        out, *[inputs[at] if convert is None else convert(inputs[at]) for at, convert in steps]
    )


def _makers(task: Task, layouts: Sequence[Layout]) -> list[Callable[[], Any]]:
    return [
        task.backend.allocator(shape, dtypes.named(node.dtype), strides or ())
        for node, (shape, strides) in zip(task.program.outputs, layouts, strict=True)
    ]


def allocating(task: Task, pack: Function) -> tuple[Function, Elementwise | None]:
    """A function of None and the operands, which gives `pack` of a list of new arrays."""
    layouts = launching.new_layouts(task)
    if is_complex(task.program):
        return _plain(task, layouts, pack), None
    makers = _makers(task, layouts)
    launch, _, job = launching.prepare(task, layouts)
    if len(makers) == 1 and pack is destinations.only:
        make = makers[0]

        def run(out: None, *operands: Any) -> Any:
            result = make()
            launch(*operands, result)
            return result
    else:

        def run(out: None, *operands: Any) -> Any:
            results = [make() for make in makers]
            launch(*operands, *results)
            return pack(results)

    return run, job


def _writing(
    schema: Schema, task: Task, outs: Sequence[Any], pack: Function
) -> tuple[Function, Elementwise | None]:
    """Launches straight into `out`, unless that would overwrite an input before it is read."""
    backend, new = task.backend, launching.new_layouts(task)
    makers = _makers(task, new)
    layouts = [
        n if o is None else Layout(o.shape, o.strides) for o, n in zip(outs, new, strict=True)
    ]
    launch: Launch = launching.prepare(task, layouts)
    risks = [
        (output, index, replaces)
        for output, row in enumerate(launch.replaces)
        for index, replaces in enumerate(row)
        if outs[output] is not None and task.inputs[index].strides is not None
    ]

    @cache
    def afresh() -> Function:
        return destinations.copying(schema, backend, allocating(task, pack)[0])

    def is_same(a: Any, b: Any) -> bool:
        return a.dtype.itemsize == b.dtype.itemsize and backend.address(a) == backend.address(b)

    def run(out: Any, *operands: Any) -> Any:
        outs = destinations.per_output(schema, out)
        destinations.check_writable(backend, [each for each in outs if each is not None])
        for output, index, replaces in risks:
            a, b = outs[output], operands[index]
            if (a is b and not replaces) or (
                a is not b and backend.may_overlap(a, b) and not (replaces and is_same(a, b))
            ):
                return afresh()(out, *operands)
        results = [make() if o is None else o for o, make in zip(outs, makers, strict=True)]
        launch.run(*operands, *results)
        return pack(results)

    return run, launch.job


def _plain(task: Task, layouts: Sequence[Layout], pack: Function) -> Function:
    from opsmith_runtime.dispatch.fused import primitive

    backend, program = task.backend, lower(task.program, "xp")
    params = task.params(program)

    def run(out: None, *operands: Any) -> Any:
        aligned = [a.reshape(layout.shape) for a, layout in zip(operands, task.inputs, strict=True)]
        values = plain.evaluate(program, backend.xp, aligned, params, task.extents.of, primitive)
        results: list[Any] = []
        for node, value, (shape, _) in zip(program.outputs, values, layouts, strict=True):
            shared = node.op in ("input", "param") or any(value is other for other in results)
            if shared or value.shape != shape or value.base is not None:
                value = backend.copy(backend.xp.broadcast_to(value, shape), value.dtype)
            results.append(value)
        return pack(results)

    return run
