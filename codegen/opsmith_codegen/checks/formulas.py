"""A formula must type-check for each of its dtypes and for each way that it can be called."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from opsmith_codegen.problems import Problem, SpecError, suggestion
from opsmith_codegen.spec import programs
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.snippets import Snippet
from opsmith_runtime import dtypes, signatures
from opsmith_runtime.errors import GradientError
from opsmith_runtime.formula import syntax
from opsmith_runtime.formula.lowering import has_loop, is_complex
from opsmith_runtime.formula.programs import differentiate, specialise
from opsmith_runtime.formula.syntax import FormulaError


def check_syntax(declaration: Declaration) -> Iterator[Problem]:
    if not declaration.has_formula:
        return
    schema = declaration.schema("")
    sizes = [size for side in signatures.of(schema) for core in side for size in core]
    known = [*schema.parameters(), *sizes]
    gradients = [prefix + name for name in declaration.op.outputs for prefix in ("", "d")]
    jobs = {id(k.formula): (k.formula, known) for k in declaration.kernels if k.formula}
    jobs |= {id(code): (code, known + gradients) for code in declaration.backward.values()}
    unusable = {a.name: a for a in schema.attrs if not a.in_formulas and a.name != schema.reduce}
    for snippet, names in jobs.values():
        try:
            found = syntax.mistakes(snippet.module.body, names)
            yield from (_problem(snippet, mistake) for mistake in islice(found, 20))
            called = {node.func for node in ast.walk(snippet.module) if isinstance(node, ast.Call)}
            for node in ast.walk(snippet.module):
                if isinstance(node, ast.Name) and node.id in unusable and node not in called:
                    kind = " or ".join(unusable[node.id].types)
                    raise FormulaError(f"a formula cannot use an attr of type {kind}", node)
        except SpecError as error:
            yield from error.problems
        except FormulaError as error:
            yield _problem(snippet, error)


def check_types(declaration: Declaration) -> Iterator[Problem]:
    schema, done = declaration.schema(""), set()
    for kernel in declaration.kernels:
        if kernel.formula is None:
            continue
        formula, names = declaration.formula(kernel), programs.telling(kernel.dtypes)
        for dtype in (name for name in names if (formula, name) not in done):
            done.add((formula, dtype))
            try:
                for variant in programs.variants(schema, dtype, formula):
                    program = specialise(formula, variant)
                    derives = declaration.op.backward is not False and has_loop(program)
                    if (
                        (formula.backward or derives)
                        and dtypes.KIND[dtype] == "f"
                        and not is_complex(program)
                    ):
                        with suppress(GradientError):  # The op works, and its pullback says so.
                            differentiate(formula, variant, (dtype,) * len(schema.outputs))
            except FormulaError as error:
                snippet = declaration.backward[error.backward] if error.backward else kernel.formula
                yield _problem(snippet, error, f" (for dtype {dtype})" * (dtype != names[0]))
                return


def _problem(snippet: Snippet, error: FormulaError, ending: str = "") -> Problem:
    near = suggestion(error.word, error.known) if error.word else ""
    return Problem(snippet.position(error.line, error.column), f"{error}{ending}{near}")
