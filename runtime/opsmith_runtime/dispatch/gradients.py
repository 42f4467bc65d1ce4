"""An op's `vjp`: the call itself, and a pullback whose plans are kept like the call's own."""

import operator
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from opsmith_runtime import backends, bridges, dtypes
from opsmith_runtime.backends.protocol import Backend, Function
from opsmith_runtime.dispatch import (
    bodies,
    destinations,
    formulas,
    inference,
    keys,
    labels,
    snapshots,
)
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.fused import shared
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.dispatch.plans import Plans
from opsmith_runtime.dispatch.results import Held, as_result
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import DTypeError, GradientError, KernelError, OpError, ShapeError
from opsmith_runtime.formula.graph import Node, Program, walk
from opsmith_runtime.formula.programs import differentiate
from opsmith_runtime.formula.syntax import FormulaError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Input, Kernel, Schema
from opsmith_runtime.tracebacks import failures

_Orders = Sequence[Sequence[int] | None]


class Gradient:
    """`wanted` says for each input whether it needs a gradient. By default all do.

    `pulled` takes the inputs, the outputs' gradients, the attrs, and the result: for a formula,
    None will do. `orders` may fix, for each input, the order in memory of a formula's gradient.
    """

    def __init__(self, op: Op, wanted: Sequence[bool] | None = None, orders: _Orders = ()) -> None:
        self._orders = orders
        self._wanted = wanted or [True] * len(op.schema.inputs)
        self._op, self._schema = op, op.schema
        schema = op.schema
        seeds = [Input(f"d{spec.name}", spec.list, optional=True) for spec in schema.outputs]
        # The pullback as an op of the inputs and the outputs' gradients. `out` is the result.
        self._backward = schema._replace(inputs=(*schema.inputs, *seeds))
        self._plans = Plans()
        self.pulled = keys.keyed(self._backward, self._plans.get, self._first_call, by_out=False)
        self._snapshots = Plans()
        self._snapshot = keys.keyed(schema, self._snapshots.get, self._first_snapshot, by_out=False)

    def vjp(self, *arguments: Any) -> tuple[Any, Function]:
        """`arguments` are the inputs and the attrs, by position."""
        schema, keyed = self._schema, self.pulled
        if not schema.has_gradient:
            raise GradientError(f"{schema.name}: the op has no gradient")
        result = self._op.call(*arguments, None)
        if type(result) is not np.ndarray and (
            library := bridges.needed_for(arguments[: len(schema.inputs)])
        ):
            hint = "call the op, and use autograd" if library == "torch" else "compute() them first"
            raise GradientError(f"{schema.name}: vjp does not take {library}'s arrays; {hint}")
        kept, inputs, labelled = self._snapshot(*arguments, result)
        attrs = list(map(snapshots.attr, arguments[len(inputs) :]))

        def pullback(*gradients: Any) -> tuple[Any, ...]:
            if len(gradients) != len(schema.outputs):
                names = ", ".join(spec.name for spec in schema.outputs)
                message = f"the pullback takes a gradient, or None, for each output: {names}"
                raise GradientError(f"{schema.name}: {message}")
            if labelled:
                self._check_labels(labelled, gradients)
            return keyed(*inputs, *gradients, *attrs, kept)  # type: ignore[no-any-return]

        return result, pullback

    def _check_labels(self, labelled: Sequence[labels.Labelled], seeds: Sequence[Any]) -> None:
        specs = self._backward.inputs[len(self._schema.inputs) :]
        try:
            labels.check_gradients(labelled, labels.among(specs, seeds))
        except OpError as error:
            error.blame(self._schema.name)
            raise

    def _first_snapshot(self, key: Hashable, *arguments: Any) -> Any:
        schema = self._schema
        inputs = list(map(given.admit, schema.inputs, arguments))
        *attrs, result = arguments[len(inputs) :]
        if not all(map(operator.is_, inputs, arguments)):
            kept, copies, _ = self._snapshot(*inputs, *attrs, result)
            return kept, copies, labels.among(schema.inputs, arguments)
        read: Collection[str] = schema.backward_reads
        if schema.has_formula:
            read = _read_by_formulas(inference.check(schema, inputs, attrs), result)
        plan = snapshots.plan(schema, read, keeps_result=not schema.has_formula)
        self._snapshots.keep(key, plan, inputs)
        return plan(result, *inputs)

    def _first_call(self, key: Hashable, *arguments: Any) -> Any:
        specs = self._backward.inputs
        attrs, result = arguments[len(specs) : -1], arguments[-1]
        try:
            arrays = [
                _admit_seed(spec, value)
                if index >= len(self._schema.inputs)
                else given.admit(spec, value)
                for index, (spec, value) in enumerate(zip(specs, arguments, strict=False))
            ]
            if not all(map(operator.is_, arrays, arguments)):
                labels.check_by_length(labels.among(specs, arguments))
                return self.pulled(*arrays, *attrs, result)
            plan = self._plan(arrays, attrs, result)
            self._plans.keep(key, plan, arrays)
            return plan(result, *arrays)
        except OpError as error:
            error.blame(self._schema.name)
            raise

    def _plan(self, arrays: list[Any], attrs: Sequence[Any], result: Any) -> Function:
        schema, count = self._schema, len(self._schema.inputs)
        call = inference.check(schema, arrays[:count], attrs)
        named = [(spec.name, value) for spec, value in given.each(self._backward, arrays)]
        place = given.place_of(named) or given.Place(backends.named("cpu"))
        call.attrs.update({a.name: place.backend.name for a in schema.attrs if "device" in a.types})
        outputs = (
            inference.outputs(call)
            if result is None
            else inference.per_output(schema, result, schema.name)
        )
        if any(given.dtype_of(array) in dtypes.COMPLEX for array in destinations.arrays(outputs)):
            raise GradientError("complex dtypes have no gradient")
        for spec, seed, output in zip(
            self._backward.inputs[count:], arrays[count:], outputs, strict=True
        ):
            _check_seed(spec.name, seed, output)

        fitting = [k for k in schema.kernels if call.dtype is None or call.dtype in k.dtypes]
        if not any(_is_floating(value) for _, value in given.each(schema, call.inputs)):
            if call.dtype in dtypes.COMPLEX:
                raise GradientError("complex dtypes have no gradient")
            return lambda result, *arrays: _gathered(schema, arrays, {})
        # A formula's gradient compiles for any device, and also stands for a body beside it.
        kernels = [k for k in schema.kernels if k.is_formula] or fitting
        if not kernels:
            raise GradientError(f"there is no gradient for dtype {call.dtype}")
        name, plan = place.backend.name, None
        kernel = max(kernels, key=lambda k: (k in fitting, k.backend == name))
        if kernel.is_formula:
            plan = _formula_plan(call, kernel, place, arrays[count:], self._wanted, self._orders)
        elif kernel.backend == name:
            plan = _body_plan(call, kernel, place.backend, outputs, self._wanted)
        elif name == "cpu" or all(k.backend != "cpu" for k in fitting):
            raise GradientError(f"there is no gradient for dtype {call.dtype} on {name}")
        plan = plan or self._through_the_host(place.backend, attrs)
        size = sum(getattr(value, "nbytes", 0) for _, value in given.each(schema, call.inputs))
        return place.backend.scope(plan, place.device, size)

    def _through_the_host(self, backend: Backend, attrs: Sequence[Any]) -> Function:
        def to_host(array: Any) -> Any:
            return array if given.is_scalar(array) else backend.to_host(array)

        def run(result: Any, *arrays: Any) -> Any:
            self._op.warn_of_fallback(backend.name, f"the gradient of {self._schema.name}")
            *moved, on_host = destinations.nested(to_host, [*arrays, result])
            return tuple(
                destinations.nested(backend.from_host, self.pulled(*moved, *attrs, on_host))
            )

        return run


def _admit_seed(spec: Input, value: Any) -> Any:
    if spec.list and isinstance(value, list | tuple) and not value:
        return None
    return given.admit(
        spec, value, lambda name, each: each if each is None else given.as_array(name, each)
    )


def _check_seed(name: str, seed: Any, output: Any) -> None:
    if seed is None:
        return
    if isinstance(output, list):
        if len(seed) != len(output):
            raise ShapeError(f"{name} has {len(seed)} gradients, for {len(output)} arrays")
        for index, pair in enumerate(zip(seed, output, strict=True)):
            _check_seed(f"{name}[{index}]", *pair)
    elif given.shape_of(seed) != output.shape:
        raise ShapeError(f"{name} has shape {given.shape_of(seed)}, and its output {output.shape}")
    elif KIND.get(given.dtype_of(seed), "?") not in "biuf":
        raise DTypeError(f"{name} is {given.dtype_of(seed)}, and a gradient must be real")


def _is_floating(value: Any) -> bool:
    return value is not None and KIND.get(given.dtype_of(value)) == "f"


def _gathered(schema: Schema, inputs: Sequence[Any], gradients: dict[int, Any]) -> tuple[Any, ...]:
    """A gradient for each input, from those of some by position."""
    return tuple(
        gradients.get(position, [None] * len(value) if spec.list and value is not None else None)
        for position, (spec, value) in enumerate(zip(schema.inputs, inputs, strict=False))
    )


def gradient_program(call: Checked, kernel: Kernel, seeds: tuple[str | None, ...]) -> Program:
    try:
        sizes = inference.extents(call).sizes
        longest = tuple(sorted(sizes, key=sizes.__getitem__, reverse=True))
        return differentiate(
            inference.formula_of(kernel), inference.variant(call, indexed=True), seeds, longest
        )
    except FormulaError as error:
        raise DTypeError(f"line {error.line} of the backward formula: {error}") from None


def slots_read(program: Program, outputs: Sequence[Node]) -> set[int]:
    """The operands whose values some of a gradient's outputs need."""
    nodes = walk([*outputs, *(each.key for each in program.groupings)])
    return {node.value[0] for node in nodes if node.op in ("load", "fetch")}


def _read_by_formulas(call: Checked, result: Any) -> set[str]:
    """The inputs whose values the gradient needs."""
    schema, slots = call.schema, set[int]()
    outputs = inference.per_output(schema, result, schema.name)
    seeds = tuple(given.dtype_of(each) if _is_floating(each) else "float64" for each in outputs)
    for kernel in (kernel for kernel in schema.kernels if kernel.is_formula):
        with suppress(OpError):  # The pullback will say so.
            program = gradient_program(call, kernel, seeds)
            slots |= slots_read(program, program.outputs)
    present = [spec.name for spec, _ in given.each(schema, call.inputs)]
    return {name for slot, name in enumerate(present) if slot in slots}


def _formula_plan(
    call: Checked,
    kernel: Kernel,
    place: given.Place,
    seeds: list[Any],
    wanted: Sequence[bool],
    orders: _Orders,
) -> Function | None:
    """None if the device cannot run it."""
    count, backend = len(call.inputs), place.backend
    stored = tuple(None if seed is None else given.dtype_of(seed) for seed in seeds)
    program = gradient_program(call, kernel, stored)
    if not backend.runs(program, place.device):
        return None
    operands = formulas.operands_of(call, backend)
    positions = [
        o.position for o, d in zip(operands, program.inputs, strict=False) if KIND[d] == "f"
    ]
    # An aligned input has no dimensions for its padding, and a Python integer no gradient.
    shapes = [given.shape_of(call.inputs[position]) for position in positions]
    kept = [
        at
        for at, position in enumerate(positions)
        if wanted[position] and _is_floating(call.inputs[position])
    ]
    program = program._replace(
        outputs=tuple(program.outputs[at] for at in kept),
        subscripts=tuple((program.subscripts or ())[at][: len(shapes[at])] for at in kept),
    )
    operands += [
        formulas.operand(backend, position, seed, Meta(given.shape_of(seed), dtype))
        for position, (seed, dtype) in enumerate(zip(seeds, stored, strict=True), count)
        if dtype is not None
    ]
    places = [positions[at] for at in kept]

    def gather(results: list[Any]) -> tuple[Any, ...]:
        return tuple(map(dict(zip(places, results, strict=True)).get, range(count)))

    task = formulas.task_of(call, backend, program, operands)
    chosen = [orders[place] for place in places] if orders else []
    made = formulas.allocating(task, tuple if len(places) == count else gather, chosen)
    run, pack, *_ = formulas.taking_arguments(
        formulas.checking(call, task, made), operands, count + len(seeds)
    )
    return partial(run, pack(call.attrs))


def _body_plan(
    call: Checked, kernel: Kernel, backend: Backend, outputs: list[Any], wanted: Sequence[bool]
) -> Function:
    schema, count, xp = call.schema, len(call.inputs), backend.xp
    # The plan is kept, so it must not hold `call`, which has the first call's arrays.
    attrs, input_metas = tuple(call.attrs.values()), call.metas
    functions = bodies.module_of(kernel)._backward
    prepare = bodies.preparer(call, kernel, backend) or list
    metas = destinations.nested(lambda array: Meta(array.shape, array.dtype), outputs)
    meta = metas[0] if len(metas) == 1 else tuple(metas)
    jobs = [
        (position, spec, functions[spec.name])
        for position, spec in enumerate(schema.inputs)
        if spec.name in functions
        and wanted[position]
        and any(map(_is_floating, destinations.arrays(call.inputs[position])))
    ]

    def filled(seed: Any, output: Any) -> Any:
        if isinstance(output, list):
            return list(map(filled, seed or [None] * len(output), output))
        dtype = output.dtype if _is_floating(output) else dtypes.named("float64")
        if seed is None:
            return xp.zeros(output.shape, dtype)
        return (
            seed if getattr(seed, "dtype", None) is dtype and seed.ndim else xp.asarray(seed, dtype)
        )

    def run(result: Any, *arrays: Any) -> tuple[Any, ...]:
        outputs = inference.per_output(schema, result, schema.name)
        seeds = list(map(filled, arrays[count:], outputs))
        scope = (meta, *attrs, *prepare(arrays[:count]), *outputs, *seeds)
        held = Held(backend, [arrays, outputs])
        gradients = {}
        for position, spec, function in jobs:
            with failures(f"the {backend.name} backward of {spec.name}"):
                value = function(*scope)
            gradients[position] = _fitted(
                held, spec.name, value, arrays[position], input_metas[position]
            )
        return _gathered(schema, arrays, gradients)

    return run


def _fitted(held: Held, name: str, value: Any, array: Any, meta: Any) -> Any:
    """What a `backward` gave, in the shape and the dtype of its input, as a new array."""
    backend = held.backend
    if isinstance(meta, list):
        if not isinstance(value, list | tuple) or len(value) != len(meta):
            raise KernelError(f"the backward of {name} must give a list of {len(meta)} arrays")
        return [_fitted(held, name, *each) for each in zip(value, array, meta, strict=True)]
    if not _is_floating(array):
        return None
    value = as_result(backend, f"the backward of {name}", value)
    dtype = meta.dtype if given.is_weak(array) else dtypes.named(given.dtype_of(array))
    if value.shape != meta.shape:
        try:
            whole = backend.xp.broadcast_to(
                value, backend.xp.broadcast_shapes(value.shape, meta.shape)
            )
        except ValueError:
            message = f"the backward of {name} has shape {value.shape}, and its input {meta.shape}"
            raise KernelError(message) from None
        padded = (1,) * (whole.ndim - meta.ndim) + meta.shape
        axes = tuple(axis for axis, size in enumerate(padded) if size != whole.shape[axis])
        value = shared("sum(x)", "x", reduce=axes)(whole)
    shape = given.shape_of(array)
    value = value if value.shape == shape else value.reshape(shape)
    return held.detached(value) if value.dtype == dtype else backend.copy(value, dtype)
