"""Checks a call's arguments and infers its outputs, without data and without a device."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes, extensions, loading, rules, signatures
from opsmith_runtime.dispatch import attrs as attr_types
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import AttrError, DTypeError, KernelError, ShapeError
from opsmith_runtime.formula.graph import Node, Program, Subscripts, walk
from opsmith_runtime.formula.layouts import Extents
from opsmith_runtime.formula.lowering import has_loop
from opsmith_runtime.formula.programs import specialise
from opsmith_runtime.formula.syntax import FormulaError
from opsmith_runtime.formula.variants import Variant, is_indexed, settings_of, variant_of
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Formula, Input, Kernel, Schema
from opsmith_runtime.tracebacks import failures
from opsmith_runtime.unknowns import Unknown, outcomes


class Checked(NamedTuple):
    """A call's arguments after all checks. `metas` are the inputs, promoted and aligned."""

    schema: Schema
    inputs: Sequence[Any]
    metas: list[Any]
    attrs: dict[str, Any]
    dtype: str | None

    def outlined(self) -> "Checked":
        """Without its arrays' memory, for a plan to keep."""

        def outline(spec: Input, value: Any) -> Any:
            if given.is_scalar(value):
                return value
            return SimpleNamespace(shape=value.shape, dtype=np.empty(0, value.dtype).dtype)

        return self._replace(inputs=given.mapped(self.schema, self.inputs, outline))


def check(schema: Schema, inputs: Sequence[Any], attrs: Sequence[Any]) -> Checked:
    """`inputs` are arrays, scalars or metas."""
    dtype = given.common_dtype(schema, inputs)
    if dtype is not None:
        check_registered(schema, dtype)
    ranks = [len(given.shape_of(value)) for _, value in given.each(schema, inputs)]
    rank = max(ranks, default=0)
    values = {
        spec.name: attr_types.check(spec, value, rank)
        for spec, value in zip(schema.attrs, attrs, strict=True)
    }
    start = values[schema.align] if schema.align else -1
    if start != -1 and not 0 <= start <= _room(ranks):
        raise AttrError(
            f"{schema.align} must be -1, or from 0 to {_room(ranks)} for inputs of ranks"
            f" {' and '.join(map(str, ranks))}, not {start}"
        )

    def meta_of(spec: Input, value: Any) -> Meta:
        shape = given.shape_of(value)
        if start > -1 and 0 < len(shape) < rank:
            shape += (1,) * (rank - start - len(shape))
        return Meta(shape, given.kernel_dtype(schema, spec, value, dtype))

    return Checked(schema, inputs, given.mapped(schema, inputs, meta_of), values, dtype)


def _room(ranks: list[int]) -> int:
    return min((max(ranks) - rank for rank in ranks if rank < max(ranks)), default=0)


def check_registered(schema: Schema, dtype: str) -> None:
    if not any(dtype in kernel.dtypes for kernel in schema.kernels) and not any(
        dtype in kernel.dtypes for kernel in extensions.all_kernels(schema)
    ):
        raise no_kernel(schema, dtype)


def no_kernel(schema: Schema, dtype: str) -> DTypeError:
    kernels = extensions.all_kernels(schema)
    registered = "; ".join(f"{k.backend}: {', '.join(k.dtypes)}" for k in kernels)
    return DTypeError(f"no kernel for dtype {dtype}. Registered are {registered}")


def formula_of(kernel: Kernel) -> Formula:
    formula: Formula = kernel.inline or loading.load(kernel.module)._kernel
    return formula


def stored_dtypes(call: Checked) -> list[str | None]:
    """The dtype in which a formula's kernel finds each input."""
    return [
        None if meta is None else _stored(value, dtypes.name_of(meta.dtype))
        for value, meta in zip(call.inputs, call.metas, strict=True)
    ]


def _stored(value: Any, wanted: str) -> str:
    return given.scalar_dtype(value, wanted) if given.is_scalar(value) else given.dtype_of(value)


def extents(call: Checked) -> Extents:
    shapes = [meta and _with_unknowns(meta).shape for meta in call.metas]
    return Extents(*signatures.bind(call.schema, shapes, call.attrs))


def variant(call: Checked, *, indexed: bool) -> Variant:
    schema, shapes = call.schema, [meta and meta.shape for meta in call.metas]
    settings = settings_of(schema, call.attrs)
    dtype, stored = call.dtype or "float64", stored_dtypes(call)
    return variant_of(
        schema, dtype, stored, settings, shapes if indexed else None, reduced_axes(call)
    )


def reduced_axes(call: Checked) -> tuple[int, ...]:
    """The axes that `reduce` names, in order."""
    named = call.schema.reduce
    if named is None:
        return ()
    rank = max(meta.ndim for meta in call.metas if meta is not None)
    axes = call.attrs.get(named) if isinstance(named, str) else named
    listed = range(rank) if axes is None else [axes] if isinstance(axes, int) else axes
    inside = {axis % rank for axis in listed if -rank <= axis < rank}
    if len(inside) < len(listed):
        raise ShapeError(
            f"the op reduces over axes {list(listed)}, and its inputs have rank {rank}"
        )
    return tuple(sorted(inside))


def program_of(call: Checked, kernel: Kernel) -> Program:
    try:
        program = specialise(formula_of(kernel), variant(call, indexed=is_indexed(call.schema)))
        if program.subscripts is None and has_loop(program):
            return specialise(formula_of(kernel), variant(call, indexed=True))
        return program
    except FormulaError as error:
        raise DTypeError(f"line {error.line} of the formula: {error}") from None


def formula_outputs(call: Checked, kernel: Kernel) -> list[Meta]:
    sizes = extents(call)
    program = program_of(call, kernel)
    if program.subscripts is None:
        return [_public(Meta(sizes.leading, node.dtype)) for node in program.outputs]
    pairs = zip(program.outputs, program.subscripts, strict=True)
    for output, subscripts in pairs if any(0 in meta.shape for meta in call.metas if meta) else ():
        _refuse_empty_extreme(call, output, subscripts, sizes)
    shapes = map(sizes.shape, program.subscripts)
    return [_public(Meta(s, node.dtype)) for s, node in zip(shapes, program.outputs, strict=True)]


def _refuse_empty_extreme(call: Checked, output: Node, own: Subscripts, sizes: Extents) -> None:
    """No elements have no maximum, which matters unless the output is empty along them too."""
    for node in walk([output]):
        for index in node.value.indices if node.reduces and node.value.needs_elements else ():
            if rules.known(size := sizes.of(index)) and size == 0 and index not in own:
                shapes = " and ".join(str(meta.shape) for meta in call.metas if meta is not None)
                raise ShapeError(f"the {node.op} of no elements is not defined, as for {shapes}")


def _signature_outputs(call: Checked) -> list[Meta]:
    leading, sizes = extents(call)
    dtype = call.dtype or rules.result_type(*call.metas)
    return [
        _public(Meta((*leading, *map(sizes.__getitem__, core)), spec.dtype or dtype))
        for spec, core in zip(call.schema.outputs, signatures.of(call.schema).outputs, strict=True)
    ]


def outputs(call: Checked) -> list[Any]:
    """A meta, or a list of them, for each output."""
    schema = call.schema
    if schema.rule is None:
        formulas = [kernel for kernel in schema.kernels if kernel.is_formula]
        if not formulas:
            return _signature_outputs(call)
        return formula_outputs(call, max(formulas, key=lambda kernel: call.dtype in kernel.dtypes))
    if schema.signature is not None:
        extents(call)
    metas = given.mapped(schema, call.metas, lambda spec, meta: _with_unknowns(meta))
    for at, (spec, value) in enumerate(zip(schema.inputs, call.inputs, strict=True)):
        metas[at] = value if given.stays_number(spec, value) else metas[at]
    results = outcomes(lambda: _run_rule(schema, metas, call.attrs))
    return [_merged(alternatives) for alternatives in zip(*results, strict=True)]


def _run_rule(schema: Schema, metas: list[Any], attrs: dict[str, Any]) -> list[Any]:
    assert schema.rule is not None
    with failures("infer_meta"):
        result = loading.load(schema.rule)._infer_meta(*metas, *attrs.values())
    results = per_output(schema, result, "infer_meta")
    for spec, value in zip(schema.outputs, results, strict=True):
        if not all(isinstance(meta, Meta) for meta in (value if spec.list else [value])):
            raise KernelError(f"infer_meta gave {value!r} for {spec.name}, not a Meta")
    return results


def per_output(schema: Schema, result: Any, source: str) -> list[Any]:
    """What a rule or a body returned, as one item for each output."""
    count = len(schema.outputs)
    if count > 1 and not (isinstance(result, list | tuple) and len(result) == count):
        raise KernelError(f"{source} must return {count} outputs, as a tuple")
    results = list(result) if count > 1 else [result]
    for index, spec in enumerate(schema.outputs):
        if spec.list:
            if not isinstance(results[index], list | tuple):
                raise KernelError(f"{source} must return a list for {spec.name}")
            results[index] = list(results[index])
    return results


def _with_unknowns(meta: Meta) -> Meta:
    if all(map(rules.known, meta.shape)):
        return meta
    return Meta([n if rules.known(n) else Unknown(n) for n in meta.shape], meta.dtype)


def _public(meta: Meta) -> Meta:
    if all(map(rules.known, meta.shape)):
        return meta
    return Meta([n.name if isinstance(n, Unknown) else n for n in meta.shape], meta.dtype)


def _merged(alternatives: Sequence[Any]) -> Any:
    """What holds of an output on every path through its rule."""
    first = alternatives[0]
    if isinstance(first, list):
        if len({len(each) for each in alternatives}) == 1:
            return [_merged(each) for each in zip(*alternatives, strict=True)]
    elif len(alternatives) == 1:
        return _public(first)
    elif len({(each.ndim, each.dtype) for each in alternatives}) == 1:
        sizes = zip(*(each.shape for each in alternatives), strict=True)
        return _public(Meta(map(rules.common_size, sizes), first.dtype))
    raise ShapeError("the result's rank, dtype or length depends on a size that is not known")
