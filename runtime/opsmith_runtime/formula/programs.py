"""From a formula and a variant to its program, or to the program of its gradients."""

import ast
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from opsmith_runtime import dtypes
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import DTypeError, GradientError
from opsmith_runtime.formula import derivatives
from opsmith_runtime.formula.expressions import varies
from opsmith_runtime.formula.faults import checks
from opsmith_runtime.formula.frames import Binding, Frame, Indexed, Numbers, term_of
from opsmith_runtime.formula.graph import Graph, Item, Program, Subscripts, distinct_indices, walk
from opsmith_runtime.formula.rewriting import rewritten
from opsmith_runtime.formula.scatters import Scatters, summed
from opsmith_runtime.formula.syntax import FormulaError, parse, walked
from opsmith_runtime.formula.terms import Algebra, Term, TermError, register
from opsmith_runtime.formula.tracing import expand, trace
from opsmith_runtime.formula.variants import Listed, Operand, Variant
from opsmith_runtime.schema import Formula


class _Forward(NamedTuple):
    algebra: Algebra
    scope: dict[str, Binding]
    frame: Frame
    program: Program


def specialise(formula: Formula, variant: Variant) -> Program:
    """Raises FormulaError if the formula does not type-check for these dtypes."""
    return _values_only(_forward(formula, variant).program)


@lru_cache(maxsize=4096)
def _values_only(program: Program) -> Program:
    """Without what only says where gradients flow."""
    markers = ("stop_gradient", "with_gradient_of")
    if not any(node.op in markers for node in program.nodes()) and not program.groupings:
        return program
    return rewritten(program, lambda node: node.args[0] if node.op in markers else node)


@lru_cache(maxsize=4096)
def _forward(formula: Formula, variant: Variant) -> _Forward:
    algebra = Algebra(Graph(), variant.dtype, expand)
    scope = _inputs(algebra, variant)
    for name, setting in variant.attrs:
        if isinstance(setting, type):
            scope[name] = algebra.attr(name, dtypes.PYTHON_DEFAULT[setting])
        elif isinstance(setting, Listed):
            dtype, places = dtypes.PYTHON_DEFAULT[setting.kind], range(setting.length)
            scope[name] = Numbers(tuple(algebra.attr(Item(name, at), dtype) for at in places))
        else:
            scope[name] = algebra.number(setting) if isinstance(setting, bool) else setting
    space = variant.space
    arrays = [each.sizes for each in variant.operands if each.stored] + [
        r.sizes for r in variant.outputs
    ]
    frame = Frame(
        space and space.over(),
        space and space.reduce,
        {size: size for sizes in arrays for size in sizes},
        {
            name: callee
            for callee in formula.calls
            for name in (callee.schema.name, *callee.schema.aliases)
        },
        boundary=variant.boundary,
    )
    values = trace(
        algebra, formula.source, scope, {r.name: r.sizes for r in variant.outputs}, frame
    )

    nodes, subscripts = [], []
    for result, value in zip(variant.outputs, values, strict=True):
        term, formals = _in_own_indices(algebra, value)
        try:
            nodes.append(algebra.to_storage(term, result.dtype or algebra.output_dtype(term)))
        except TermError as error:
            raise FormulaError(str(error), parse(formula.source)[-1]) from None
        subscripts.append((*_leading(variant, term), *formals))
    inputs = tuple(operand.stored for operand in variant.operands if operand.stored)
    program = Program(algebra.graph, inputs, tuple(nodes), space and tuple(subscripts))
    for node in program.nodes():
        if node.op == "unfit":
            raise DTypeError(f"the Python integer given as {node.value} does not fit {node.dtype}")
    is_unchecked = len(checks(_values_only(program).outputs)) < len(checks(program.outputs))
    if is_unchecked and variant.boundary == "raise":
        raise FormulaError(
            "only the gradient of `with_gradient_of` reads at some subscript, so no call would"
            " check it; give the op a `boundary`",
            parse(formula.source)[-1],
        )
    return _Forward(algebra, scope, frame, program)


def _in_own_indices(algebra: Algebra, value: Term | Indexed) -> tuple[Term, Subscripts]:
    """An array in the indices that any array of its sizes has."""
    if isinstance(value, Term):
        return value, ()
    formals = distinct_indices(value.sizes)
    return algebra.renamed(value.term, dict(zip(value.formals, formals, strict=True))), formals


def _leading(variant: Variant, term: Term) -> Subscripts:
    space = variant.space
    if space is None or space.reduce is None or varies(term):
        return space.leading if space else ()
    marked = [(index, axis in space.axes) for axis, index in enumerate(space.leading)]
    return tuple(None if gone else index for index, gone in marked if space.keepdims or not gone)


def _array(term: Term, sizes: Sequence[str]) -> Term | Indexed:
    return Indexed(term, distinct_indices(sizes)) if sizes else term


def _inputs(algebra: Algebra, variant: Variant) -> dict[str, Binding]:
    scope: dict[str, Binding] = {operand.name: None for operand in variant.operands}
    present = [(operand, operand.stored) for operand in variant.operands if operand.stored]
    graph, common = algebra.graph, variant.dtype
    integers = KIND[common] in "iu" or all(KIND[s] in "iu" for o, s in present if o.promoted)
    for slot, (operand, stored) in enumerate(present):
        if variant.space is None:
            term = algebra.stored(graph.node("input", stored, value=slot))
        else:
            term = algebra.stored(graph.node("load", stored, value=(slot, operand.subscripts())))
        if operand.promoted and stored != common:
            if dtypes.promote([stored, common]) == common:
                node = algebra.coerce(term, register(common))
            else:  # A Python integer out of range, which only a comparison can use.
                node = graph.node("unfit", common, term.node, value=operand.name)
            term = Term(node, common, exact=term if integers else None)
        scope[operand.name] = _array(term, operand.sizes)
    return scope


@lru_cache(maxsize=4096)
def differentiate(
    formula: Formula, variant: Variant, seeds: tuple[str | None, ...], longest: tuple[str, ...] = ()
) -> Program:
    """The gradient of each floating input, for an indexed variant.

    `seeds` has the dtype of each output's gradient, or None. Those that are there follow the
    inputs among the program's operands. `longest` has the sizes' names, from the greatest down.
    """
    algebra, scope, frame, forward = _forward(formula, variant)
    assert forward.subscripts is not None
    if any(KIND[node.dtype] == "c" for node in walk(forward.outputs)):
        raise GradientError("complex dtypes have no gradient")
    scope, inputs, flows = dict(scope), list(forward.inputs), []
    for result, node, subscripts, seed in zip(
        variant.outputs, forward.outputs, forward.subscripts, seeds, strict=True
    ):
        dtype = (
            node.dtype if KIND[node.dtype] == "f" else dtypes.promote([variant.dtype], ["float64"])
        )
        gradient = algebra.number(0.0)
        if seed is not None:
            load = algebra.graph.node("load", seed, value=(len(inputs), subscripts))
            gradient = algebra.stored(load)
            inputs.append(seed)
        gradient = Term(algebra.coerce(gradient, register(dtype)), dtype)
        flows += [(node, gradient.node)] * (seed is not None)
        scope[result.name] = _array(algebra.stored(node), result.sizes)
        scope[f"d{result.name}"] = _array(gradient, result.sizes)

    present = [operand for operand in variant.operands if operand.stored]
    wanted = {slot: o for slot, o in enumerate(present) if KIND[forward.inputs[slot]] == "f"}
    written = dict(formula.backward)
    derived = {slot: o.subscripts() for slot, o in wanted.items() if o.name not in written}
    scatters = Scatters(algebra, longest)
    try:
        gradients = derivatives.backpropagate(algebra, flows, derived, scatters)
    except derivatives.Underivable as reason:
        statements = parse(formula.source)
        place = next((n for n in walked(statements) if isinstance(n, ast.For)), statements[-1])
        message = f"the gradient of this loop cannot be derived, since {reason}"
        raise FormulaError(f"{message}; write a `backward`, or `backward: none`", place) from None
    for slot, operand in wanted.items():
        if operand.name in written:
            gradients[slot] = _written(algebra, written[operand.name], scope, frame, operand)
    outputs = tuple(algebra.to_storage(gradients[slot], forward.inputs[slot]) for slot in wanted)
    subscripts_of = tuple(operand.subscripts() for operand in wanted.values())
    # The call itself has checked the subscripts of what is derived from it.
    trusted = tuple(node for slot, node in zip(wanted, outputs, strict=True) if slot in derived)
    groupings = tuple(scatters.groupings)
    program = Program(algebra.graph, tuple(inputs), outputs, subscripts_of, groupings, trusted)
    return derivatives.sharing_tails(algebra, _values_only(program))


def _written(
    algebra: Algebra, source: str, scope: dict[str, Binding], frame: Frame, operand: Operand
) -> Term:
    """A gradient from `backward`, summed over the dimensions along which its input repeats."""
    name = f"d{operand.name}"
    try:
        (value,) = trace(
            algebra, source, scope, {name: operand.sizes}, frame._replace(checked=False)
        )
        if KIND[term_of(value).dtype] == "c":
            raise FormulaError("a gradient cannot be complex", None)
    except FormulaError as error:
        error.backward = operand.name
        raise
    term, _ = _in_own_indices(algebra, value)
    # Each repeat along a reduced axis counts, even if the gradient is the same for all.
    repeats = term.node.indices.union(frame.over or ()).difference(operand.subscripts())
    return summed(algebra, term, repeats)
