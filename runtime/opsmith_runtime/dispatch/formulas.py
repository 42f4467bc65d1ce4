"""The plan for a formula: lay out its operands, and have the backend compile and launch it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Backend, Elementwise, Function
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.formula import host, plain
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.programs import is_complex, lower
from opsmith_runtime.meta import Meta
from opsmith_runtime.strides import broadcast_strides, dense_strides, memory_order


def plan(
    call: Checked,
    program: Program,
    backend: Backend,
    metas: list[Meta],
    out: Any,
    pack: Function,
) -> tuple[Function, Elementwise | None]:
    """The plan, and its job if that takes the inputs as they are given."""
    schema = call.schema
    outs = [None] * len(metas) if out is None else destinations.per_output(schema, out)
    if is_complex(program):
        run = _plain_plan(call, program, backend, metas, pack)
        return (run if out is None else destinations.copying(schema, backend, run)), None
    if not all(each is None or each.dtype.isnative for each in outs):
        run, _ = plan(call, program, backend, metas, None, pack)
        return destinations.copying(schema, backend, run), None

    shape = metas[0].shape
    steps, strides = _operands(call, backend, shape)
    order = memory_order(shape, strides)
    dense = [dense_strides(shape, meta.dtype.itemsize, order) for meta in metas]
    makers = [backend.allocator(shape, m.dtype, s) for m, s in zip(metas, dense, strict=True)]
    layouts = [new if o is None else o.strides for o, new in zip(outs, dense, strict=True)]
    job = Elementwise(program, _params(call, program), shape, [*strides, *layouts])
    launch = _prepare(backend, job)

    if out is not None:

        @cache
        def afresh() -> Function:
            launch = _prepare(backend, job._replace(strides=[*strides, *dense]))
            return destinations.copying(schema, backend, _allocating(launch, makers, pack))

        run = _writing(call, backend, job, launch, makers, pack, afresh)
    else:
        run = _allocating(launch, makers, pack)
    as_given = not any(step for _, step in steps)
    return _taking_inputs(run, steps, len(call.inputs)), job if as_given else None


def _prepare(backend: Backend, job: Elementwise) -> Function:
    return backend.prepare(job) if 0 not in job.shape else lambda *operands: None


def _allocating(launch: Function, makers: Sequence[Callable[[], Any]], pack: Function) -> Function:
    if len(makers) == 1:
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

    return run


def _params(call: Checked, program: Program) -> list[Any]:
    numbers = {k: v.item() if hasattr(v, "item") else v for k, v in call.attrs.items()}
    return host.param_values(program, numbers)


Steps = list[tuple[int, Function | None]]


def _operands(
    call: Checked, backend: Backend, shape: tuple[int, ...]
) -> tuple[Steps, list[tuple[int, ...] | None]]:
    """For each input that is there: its position, what makes it an operand, and its strides."""
    steps: Steps = []
    strides: list[tuple[int, ...] | None] = []
    for position, stored in enumerate(inference.stored_dtypes(call)):
        value = call.inputs[position]
        if stored is None:
            continue
        if given.is_scalar(value):
            wanted = dtypes.name_of(call.metas[position].dtype)
            steps.append((position, given.scalar_maker(value, wanted)))
            strides.append(None)
            continue
        own, step = value.strides, None
        if not value.dtype.isnative:
            own, step = dense_strides(value.shape, value.dtype.itemsize), _copier(backend, stored)
        steps.append((position, step))
        # An aligned input has further dimensions of size 1.
        padded = call.metas[position].shape
        strides.append(broadcast_strides(padded, own + (0,) * (len(padded) - len(own)), shape))
    return steps, strides


def _copier(backend: Backend, dtype: str) -> Function:
    return lambda array: backend.copy(array, dtypes.named(dtype))


def _taking_inputs(run: Function, steps: Steps, count: int) -> Function:
    if len(steps) == count and not any(step for _, step in steps):
        return run
    return lambda out, *inputs: run(
        out, *[inputs[at] if step is None else step(inputs[at]) for at, step in steps]
    )


def _writing(
    call: Checked,
    backend: Backend,
    job: Elementwise,
    launch: Function,
    makers: Sequence[Callable[[], Any]],
    pack: Function,
    afresh: Callable[[], Function],
) -> Function:
    """Launches straight into `out`, or `afresh` if that would overwrite an input too early."""
    schema, count = call.schema, len(job.program.inputs)
    moving = [
        strides and [stride for stride, size in zip(strides, job.shape, strict=True) if size > 1]
        for strides in job.strides
    ]
    # For each output, the inputs that it may replace element for element.
    pairs = [
        [(i, moving[i] == moving[count + o]) for i in range(count) if moving[i] is not None]
        for o in range(len(makers))
    ]

    def clobbers(out: Any, operand: Any, alike: bool) -> bool:
        if out is operand:
            return not alike
        if not backend.may_overlap(out, operand):
            return False
        same_size = out.dtype.itemsize == operand.dtype.itemsize
        return not (alike and same_size and backend.address(out) == backend.address(operand))

    def run(out: Any, *operands: Any) -> Any:
        outs = destinations.per_output(schema, out)
        destinations.check_writable(backend, [each for each in outs if each is not None])
        for each, candidates in zip(outs, pairs, strict=True):
            for index, alike in candidates if each is not None else ():
                if clobbers(each, operands[index], alike):
                    return afresh()(out, *operands)
        results = [make() if o is None else o for o, make in zip(outs, makers, strict=True)]
        launch(*operands, *results)
        return pack(results)

    return run


def _plain_plan(
    call: Checked, program: Program, backend: Backend, metas: list[Meta], pack: Function
) -> Function:
    from opsmith_runtime.dispatch.fused import primitive

    program = lower(program, "xp")
    params = _params(call, program)
    steps, _ = _operands(call, backend, metas[0].shape)
    shapes = [call.metas[position].shape for position, _ in steps]

    def run(out: None, *operands: Any) -> Any:
        aligned = [operand.reshape(s) for operand, s in zip(operands, shapes, strict=True)]
        values = plain.evaluate(program, backend.xp, aligned, params, primitive)
        results: list[Any] = []
        for node, value, meta in zip(program.outputs, values, metas, strict=True):
            shared = node.op in ("input", "param") or any(value is other for other in results)
            if shared or value.shape != meta.shape or value.base is not None:
                value = backend.copy(backend.xp.broadcast_to(value, meta.shape), meta.dtype)
            results.append(value)
        return pack(results)

    return _taking_inputs(run, steps, len(call.inputs))
