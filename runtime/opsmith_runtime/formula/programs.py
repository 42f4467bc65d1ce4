"""From a formula and the dtypes of a call to a program, and from there to what a target spells."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from opsmith_runtime import dtypes
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import DTypeError
from opsmith_runtime.formula.graph import Graph, Node, Program
from opsmith_runtime.formula.primitives import PRIMITIVES, TargetName
from opsmith_runtime.formula.syntax import FormulaError, parse
from opsmith_runtime.formula.terms import Algebra, Term, TermError, register
from opsmith_runtime.formula.tracing import Binding, trace
from opsmith_runtime.schema import Formula, Schema


class Operand(NamedTuple):
    """An input as a kernel gets it. `stored` is None for an absent one."""

    name: str
    stored: str | None
    promoted: bool = True


class Variant(NamedTuple):
    """All of a call that a program depends on."""

    dtype: str
    operands: tuple[Operand, ...]
    # A number that is passed at run time stands here as its Python type.
    attrs: tuple[tuple[str, Any], ...]
    outputs: tuple[tuple[str, str | None], ...]


def variant_of(
    schema: Schema, dtype: str, stored: list[str | None], attrs: Mapping[str, Any]
) -> Variant:
    operands = tuple(
        Operand(spec.name, name, promoted=spec.dtypes is None)
        for spec, name in zip(schema.inputs, stored, strict=True)
    )
    settings = tuple(
        (spec.name, _setting(attrs[spec.name])) for spec in schema.attrs if spec.in_formulas
    )
    return Variant(dtype, operands, settings, tuple((o.name, o.dtype) for o in schema.outputs))


def _setting(value: Any) -> Any:
    if hasattr(value, "kind"):
        return dtypes.name_of(value)
    value = value.item() if hasattr(value, "item") else value
    return type(value) if type(value) in (int, float, complex) else value


@lru_cache(maxsize=4096)
def specialise(formula: Formula, variant: Variant) -> Program:
    """Raises FormulaError if the formula does not type-check for these dtypes."""
    algebra = Algebra(Graph(), variant.dtype, trace)
    scope = _inputs(algebra, variant)
    for name, setting in variant.attrs:
        if isinstance(setting, type):
            scope[name] = algebra.attr(name, dtypes.PYTHON_DEFAULT[setting])
        else:
            scope[name] = algebra.number(setting) if isinstance(setting, bool) else setting
    terms = trace(algebra, formula.source, scope, [name for name, _ in variant.outputs])
    try:
        outputs = tuple(
            algebra.to_storage(term, dtype or algebra.output_dtype(term))
            for term, (_, dtype) in zip(terms, variant.outputs, strict=True)
        )
    except TermError as error:
        raise FormulaError(str(error), parse(formula.source)[-1]) from None
    inputs = tuple(operand.stored for operand in variant.operands if operand.stored)
    program = Program(algebra.graph, inputs, outputs)
    for node in program.nodes():
        if node.op == "unfit":
            raise DTypeError(f"the Python integer given as {node.value} does not fit {node.dtype}")
    return program


def _inputs(algebra: Algebra, variant: Variant) -> dict[str, Binding]:
    scope: dict[str, Binding] = {operand.name: None for operand in variant.operands}
    present = [(o.name, o.stored, o.promoted) for o in variant.operands if o.stored]
    common = variant.dtype
    integers = KIND[common] in "iu" or all(KIND[s] in "iu" for _, s, joins in present if joins)
    for index, (name, stored, promoted) in enumerate(present):
        term = algebra.stored(algebra.graph.node("input", stored, value=index))
        if promoted and stored != common:
            if dtypes.promote([stored, common]) == common:
                node = algebra.coerce(term, register(common))
            else:  # A Python integer out of range, which only a comparison can use.
                node = algebra.graph.node("unfit", common, value=name)
            term = Term(node, common, exact=term if integers else None)
        scope[name] = term
    return scope


def operand_kind(node: Node) -> str:
    """The kind that chooses among the spellings of a primitive's node."""
    return KIND[node.args[-1].dtype]


@lru_cache(maxsize=4096)
def lower(program: Program, target: TargetName) -> Program:
    """The same program, with each primitive that the target cannot spell put as its definition."""
    graph = program.graph
    rebuilt: dict[Node, Node] = {}

    def rebuild(roots: Program) -> tuple[Node, ...]:
        for node in roots.nodes():
            if node not in rebuilt:
                args = [rebuilt[arg] for arg in node.args]
                rebuilt[node] = spelled(graph.node(node.op, node.dtype, *args, value=node.value))
                rebuilt[rebuilt[node]] = rebuilt[node]
        return tuple(rebuilt[node] for node in roots.outputs)

    def spelled(node: Node) -> Node:
        primitive = PRIMITIVES.get(node.op)
        if primitive is None or primitive.spelling(target, operand_kind(node)):
            return node
        definition = primitive.spelling("definition", operand_kind(node))
        if definition is None:
            return node
        algebra = Algebra(graph, node.args[-1].dtype, trace)
        terms = [Term(arg, arg.dtype) for arg in node.args]
        defined = algebra.coerce(algebra.define(primitive, definition, terms), node.dtype)
        return rebuild(program._replace(outputs=(defined,)))[0]

    return program._replace(outputs=rebuild(program))


def is_complex(program: Program) -> bool:
    """Whether only the plain form can run it."""
    used = [*program.inputs, *(node.dtype for node in program.nodes())]
    return any(KIND[dtype] == "c" for dtype in used)
