"""The ways to call a formula that make its program differ, and what those programs tell."""

import ast
from collections.abc import Iterator
from typing import Any

from opsmith_codegen.spec.declarations import Declaration
from opsmith_runtime import dtypes, signatures
from opsmith_runtime.attr_types import TYPES
from opsmith_runtime.formula.programs import specialise
from opsmith_runtime.formula.syntax import parse
from opsmith_runtime.formula.variants import Listed, Variant, is_indexed, variant_of
from opsmith_runtime.schema import Attr, Formula, Schema


def telling(names: tuple[str, ...]) -> list[str]:
    """What checks for the narrowest dtype of a kind checks for the others. uint64 has no wider."""
    first = {dtypes.KIND[name]: name for name in reversed(names)}
    return [name for name in reversed(names) if name in (*first.values(), "uint64")]


def variants(schema: Schema, dtype: str, formula: Formula) -> Iterator[Variant]:
    """A first way to call the op, then each change of one argument, then the last of all."""
    options: dict[str, list[Any]] = {}
    for spec in schema.inputs:
        own = [dtype] if spec.dtypes is None else telling(spec.dtypes)
        options[spec.name] = own + [None] * spec.optional
    attrs = [attr for attr in schema.attrs if attr.in_formulas]
    options |= {attr.name: _settings(attr, formula) for attr in attrs}
    first = {name: values[0] for name, values in options.items()}
    declared = {spec.name: spec.dtypes for spec in schema.inputs if spec.dtypes}

    def changed(name: str, value: Any) -> dict[str, Any]:
        # Inputs that are declared alike, such as `start` and `stop`, come in one dtype.
        alike = [other for other, own in declared.items() if own == declared.get(name)]
        return dict.fromkeys(alike if alike and value is not None else [name], value)

    changes = [changed(name, value) for name, values in options.items() for value in values[1:]]
    if len(changes) > 1:
        changes.append({name: values[-1] for name, values in options.items()})
    shapes = [(2,) * (2 + len(core)) for core in signatures.of(schema).inputs]
    sources = [formula.source, *(callee.source for callee in formula.calls)]
    indexed = is_indexed(schema) or bool(formula.backward) or any("for" in s for s in sources)
    for chosen in (first | change for change in [{}, *changes]):
        stored = [chosen[spec.name] for spec in schema.inputs]
        settings = {attr.name: chosen[attr.name] for attr in attrs}
        axes = (1,) * (schema.reduce is not None)
        yield variant_of(schema, dtype, stored, settings, shapes if indexed else None, axes)


def _settings(attr: Attr, formula: Formula) -> list[Any]:
    """The values of an attr that can make a formula differ."""
    settings: list[Any] = []
    for kind in (TYPES[name] for name in attr.types if TYPES[name].kinds):
        held = [kind.held] if kind.held else [float, int]
        settings += (
            [False, True]
            if kind.held is bool
            else [Listed(h, 2) if kind.depth else h for h in held]
        )
    if "dtype" in attr.types and (attr.choices or attr.default is not None):
        # Which other dtypes go with an input's shows only in a call.
        settings += attr.choices or [attr.default if isinstance(attr.default, str) else "float64"]
    if "str" in attr.types:
        nodes = [node for statement in parse(formula.source) for node in ast.walk(statement)]
        constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
        mentioned = [text for text in (attr.default, *constants) if isinstance(text, str)]
        settings += attr.choices or mentioned or [""]
    return settings + [None] * attr.takes_none


def gradient_of(declaration: Declaration) -> str | None:
    """Where a checked op's gradient comes from, in words, or None if it has none."""
    op, schema = declaration.op, declaration.schema("")
    if op.backward is False:
        return None
    written = f"written in the spec for {', '.join(declaration.backward)}" if op.backward else None
    if not declaration.has_formula or op.inputs.keys() <= declaration.backward.keys():
        return written
    for kernel in (kernel for kernel in declaration.kernels if kernel.formula):
        formula = declaration.formula(kernel)
        for dtype in telling(kernel.dtypes):
            for variant in variants(schema, dtype, formula):
                program = specialise(formula, variant)
                sides = (program.inputs, [node.dtype for node in program.outputs])
                if all(any(name in dtypes.FLOATING for name in side) for side in sides):
                    return f"{written}, and else derived" if written else "derived from the formula"
    return written


def backward_reads(declaration: Declaration) -> tuple[str, ...]:
    """See `Schema`."""
    snippets = () if declaration.has_formula else declaration.backward.values()
    names = [*declaration.op.inputs, *declaration.op.outputs]
    return tuple(name for name in names if any(_reads(code.module, name) for code in snippets))


def _reads(tree: ast.AST, name: str) -> bool:
    harmless: set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in ("shape", "ndim", "size", "dtype"):
            harmless.add(node.value)
        elif isinstance(node, ast.ListComp):  # As in `[x.shape for x in xs]`.
            match node.generators:
                case [ast.comprehension(target=ast.Name(id=item), iter=source, ifs=[])]:
                    harmless |= set() if _reads(node.elt, item) else {source}
    return any(
        isinstance(n, ast.Name) and n.id == name and n not in harmless for n in ast.walk(tree)
    )
