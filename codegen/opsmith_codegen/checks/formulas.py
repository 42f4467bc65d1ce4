"""A formula must type-check for each of its dtypes and for each way that it can be called."""

import ast
from collections.abc import Iterator
from typing import Any

from opsmith_codegen.problems import Problem, SpecError, suggestion
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.snippets import Snippet
from opsmith_runtime import dtypes
from opsmith_runtime.formula import syntax
from opsmith_runtime.formula.programs import Operand, Variant, specialise
from opsmith_runtime.formula.syntax import FormulaError
from opsmith_runtime.schema import Attr, Formula, Schema

_NUMBER_TYPES: dict[str, list[Any]] = {
    "bool": [False, True],
    "int": [int],
    "float": [float],
    "scalar": [float, int],
}


def check(declaration: Declaration) -> Iterator[Problem]:
    schema = declaration.schema("")
    used: dict[int, tuple[Snippet, set[str]]] = {}
    for kernel in declaration.kernels:
        if kernel.formula:
            used.setdefault(id(kernel.formula), (kernel.formula, set()))[1].update(kernel.dtypes)
    for snippet, names in used.values():
        try:
            yield from _formula(schema, snippet, dtypes.expand(names))
        except SpecError as error:
            yield from error.problems


def _formula(schema: Schema, snippet: Snippet, names: tuple[str, ...]) -> Iterator[Problem]:
    unusable = {attr.name: attr for attr in schema.attrs if not attr.in_formulas}
    for node in ast.walk(snippet.module):
        if isinstance(node, ast.Name) and node.id in unusable:
            kind = " or ".join(unusable[node.id].types)
            yield snippet.problem(f"a formula cannot use an attr of type {kind}", node)
            return
    ending = ""
    try:
        syntax.check(snippet.module.body, schema.parameters())
        for dtype in _telling(names):
            ending = f" (for dtype {dtype})" if dtype != _telling(names)[0] else ""
            for variant in _variants(schema, dtype, snippet):
                specialise(Formula(snippet.text), variant)
    except FormulaError as error:
        near = suggestion(error.word, error.known) if error.word else ""
        yield Problem(snippet.position(error.line, error.column), f"{error}{ending}{near}")


def _telling(names: tuple[str, ...]) -> list[str]:
    """What checks for the narrowest dtype of a kind checks for the others. uint64 has no wider."""
    first = {dtypes.KIND[name]: name for name in reversed(names)}
    return [name for name in reversed(names) if name in (*first.values(), "uint64")]


def _variants(schema: Schema, dtype: str, snippet: Snippet) -> Iterator[Variant]:
    """A first way to call the op, then each change of one argument, then the last of all."""
    options: dict[str, list[Any]] = {}
    for spec in schema.inputs:
        own = [dtype] if spec.dtypes is None else _telling(spec.dtypes)
        options[spec.name] = own + [None] * spec.optional
    attrs = [attr for attr in schema.attrs if attr.in_formulas]
    options |= {attr.name: _settings(attr, snippet) for attr in attrs}
    first = {name: values[0] for name, values in options.items()}
    changes = [{name: value} for name, values in options.items() for value in values[1:]]
    if len(changes) > 1:
        changes.append({name: values[-1] for name, values in options.items()})
    for change in [{}, *changes]:
        chosen = first | change
        yield Variant(
            dtype,
            tuple(Operand(i.name, chosen[i.name], i.dtypes is None) for i in schema.inputs),
            tuple((attr.name, chosen[attr.name]) for attr in attrs),
            tuple((output.name, output.dtype) for output in schema.outputs),
        )


def _settings(attr: Attr, snippet: Snippet) -> list[Any]:
    """The values of an attr that can make a formula differ."""
    settings = [setting for name in attr.types for setting in _NUMBER_TYPES.get(name, [])]
    if "dtype" in attr.types:
        settings += attr.choices or [attr.default if isinstance(attr.default, str) else "float32"]
    if "str" in attr.types:
        constants = [n.value for n in ast.walk(snippet.module) if isinstance(n, ast.Constant)]
        mentioned = [text for text in (attr.default, *constants) if isinstance(text, str)]
        settings += attr.choices or mentioned or [""]
    return settings + [None] * (attr.default is None)
