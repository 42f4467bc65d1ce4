"""The plan for a formula or its gradient: make operands of the inputs, find the outputs, launch."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from opsmith_runtime import dtypes, rules, unrolling
from opsmith_runtime.backends.protocol import Backend, Elementwise, Function
from opsmith_runtime.dispatch import bounds, destinations, inference, launching
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.dispatch.params import late_attrs
from opsmith_runtime.dispatch.tasks import Launch, Task
from opsmith_runtime.formula import plain, second_routes
from opsmith_runtime.formula.complex_parts import in_parts
from opsmith_runtime.formula.graph import LOOP, Program
from opsmith_runtime.formula.layouts import Layout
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

    `job` is its only one, if that takes the inputs as they are given. `is_plain` says that the job
    runs in its plain form, and is not compiled.
    """

    run: Function
    pack: Function
    job: Elementwise | None = None
    is_plain: bool = False
    # The formula's own program, if the job has it in complex parts.
    source: Program | None = None


def task_of(call: Checked, backend: Backend, program: Program, operands: Sequence[Operand]) -> Task:
    layouts, late = [each.layout for each in operands], [a.name for a in late_attrs(call.schema)]
    return Task(backend, program, inference.extents(call), layouts, late)


def plan(call: Checked, program: Program, backend: Backend, out: Any, gather: Function) -> Plan:
    """`gather` makes the op's result from a list of its outputs."""
    schema, operands = call.schema, operands_of(call, backend)
    task = task_of(call, backend, program, operands)
    outs = [] if out is None else destinations.per_output(schema, out)
    parts = in_parts(program) if backend.has_complex and is_complex(program) else None
    is_plain = _is_small(schema, task) or (is_complex(program) and parts is None)
    whole, task = task, task if is_plain or parts is None else task._replace(program=parts)
    if is_plain:
        made = _plain(task, gather, call)
        made = made if out is None else _copying(schema, backend, made)
    elif out is None:
        made = allocating(task, gather)
    elif not all(each is None or each.dtype.isnative for each in outs):
        made = _copying(schema, backend, allocating(task, gather))
    else:
        made = _writing(schema, task, outs, gather)
    made = made._replace(source=parts and program)
    return taking_arguments(checking(call, whole, made), operands, len(call.inputs))


def on_part(
    call: Checked, program: Program, backend: Backend, values: Sequence[Any], metas: Sequence[Meta]
) -> list[Any]:
    """A program's outputs for blocks of a call's arrays. Sizes, as numbers, are the call's."""
    operands = [
        operand(backend, at, *pair) for at, pair in enumerate(zip(values, metas, strict=True))
    ]
    whole = inference.extents(call)
    part = whole._replace(leading=rules.broadcast_shapes([meta.shape for meta in metas]))
    task = Task(backend, program, part, [each.layout for each in operands], whole=whole)
    made = (
        _plain(task, list, call._replace(inputs=values))
        if is_complex(program)
        else allocating(task, list)
    )
    run, pack, *_ = taking_arguments(made, operands, len(values))
    return run(pack(call.attrs), None, *values)  # type: ignore[no-any-return]


def checking(call: Checked, task: Task, made: Plan) -> Plan:
    """A plan that first refuses any subscript that is out of range and must not be."""
    if task.program.subscripts is None:
        return made
    call = call.outlined()

    def planner(program: Program) -> tuple[Function, Function]:
        asking = task._replace(program=program)
        is_plain = is_complex(program) or (
            _size(asking) <= task.backend.small_size and plain.needs_no_compile(program)
        )
        return (
            _plain(asking, destinations.only, call)
            if is_plain
            else allocating(asking, destinations.only)
        )[:2]

    run, pack = bounds.guarded(task, call.attrs, planner, made.run, made.pack)
    return made._replace(run=run, pack=pack)


def small_size(schema: Schema, backend: Backend, program: Program) -> int:
    """The most elements for which a program runs in its plain form."""
    is_late = schema.compile == "large" and plain.needs_no_compile(program)
    return backend.small_size if is_late else -1


def _is_small(schema: Schema, task: Task) -> bool:
    return schema.compile == "large" and _size(task) <= small_size(
        schema, task.backend, task.program
    )


def _size(task: Task) -> int:
    """The most elements in any value of the plain form."""
    if task.program.subscripts is None:
        return math.prod(task.extents.leading)
    spaces = {node.indices.union(node.bound) for node in task.program.nodes()}
    spaces |= {frozenset(filter(None, own)) for own in task.program.subscripts}
    return max(math.prod(task.extents.of(i) for i in space if i[0] != LOOP) for space in spaces)


def taking_arguments(made: Plan, operands: Sequence[Operand], count: int) -> Plan:
    """From a plan for the operands, one for all `count` arguments as they are given."""
    converts = any(each.convert for each in operands)
    if len(operands) == count and not converts:
        return made
    arguments = [f"x{at}" for at in range(count)]
    steps = {f"f{each.position}": each.convert for each in operands if each.convert}
    passed = [f"f{o.position}(x{o.position})" if o.convert else f"x{o.position}" for o in operands]
    line = f"return inner(params, out, {', '.join(passed)})"
    run = unrolling.function(["params", "out", *arguments], [line], inner=made.run, **steps)
    return made._replace(run=run, job=None if converts else made.job)


def _makers(task: Task, layouts: Sequence[Layout]) -> list[Callable[[], Any]]:
    return [
        task.backend.allocator(shape, dtypes.named(node.dtype), strides or ())
        for node, (shape, strides) in zip(task.program.outputs, layouts, strict=True)
    ]


def allocating(task: Task, gather: Function, orders: Sequence[Sequence[int] | None] = ()) -> Plan:
    """A plan that gives `gather` of a list of new arrays. `orders` is as for `new_layouts`."""
    layouts = launching.new_layouts(task, orders)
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


def _copying(schema: Schema, backend: Backend, made: Plan) -> Plan:
    """Computes new arrays, and copies them to `out`."""
    write = destinations.copying(schema, backend, made.run)
    return made._replace(
        run=lambda params, out, *operands: write(out, *operands, first=(params,)), job=None
    )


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
        return _copying(schema, backend, allocating(task, gather)).run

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


def _plain(task: Task, gather: Function, call: Checked) -> Plan:
    # What NumPy lacks is an op of its own, which comes back here through the dispatcher.
    from opsmith_runtime.dispatch.fused import shared

    program, extents = task.program, task.extents
    shapes = [layout.shape for layout in task.inputs]
    own = [given.shape_of(value) for value in call.inputs if value is not None]
    own += shapes[len(own) :]
    outputs = list(map(extents.shape, program.subscripts or ()))
    setting = plain.Setting(
        task.backend.xp,
        extents.leading,
        extents.of,
        shapes,
        list(map(operator.ne, shapes, own)),
        outputs or [extents.leading] * len(program.outputs),
        shared,
        None if gather is destinations.only else gather,
    )
    job = None if program.subscripts else Elementwise(task.program, extents.leading, ())
    compiled = in_parts(program) if is_complex(program) else program
    usual = program if compiled is None else second_routes.usual(program)
    if compiled is None or usual == program:
        program = lower(program, "xp")
        return Plan(plain.function(program, setting), partial(task.params, program), job, True)

    # NumPy tells at no cost when a value goes out of range. Then the kernel runs after all.
    usual = lower(usual, "xp")
    second = cache(partial(allocating, task._replace(program=compiled), gather))

    def retry(params: list[Any], *operands: Any) -> Any:
        return second().run(second().pack(params[-1]), *operands)

    run = plain.function(usual, setting._replace(retry=retry))
    return Plan(run, lambda attrs: [*task.params(usual, attrs), attrs], job, True)
