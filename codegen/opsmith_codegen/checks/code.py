"""Rules, bodies, references and draws must be Python, return something, and use known names."""

import ast
import builtins
import warnings
from collections.abc import Collection, Iterator

from opsmith_codegen.problems import Problem, SpecError, suggestion
from opsmith_codegen.scopes import BODY_SCOPE, RULE_SCOPE
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.snippets import Snippet, global_names

_BUILTINS = {*vars(builtins), "__file__"}


def check(declaration: Declaration) -> Iterator[Problem]:
    parameters = declaration.parameters
    jobs: list[tuple[Snippet | None, Snippet | None, Collection[str], list[str]]] = [
        (declaration.snippet("infer_meta"), None, {*RULE_SCOPE, "np"}, parameters),
        (declaration.snippet("reference"), None, {"np"}, parameters),
        *((draw, None, {"np"}, parameters) for draw in declaration.draws.values()),
    ]
    for kernel in declaration.kernels:
        jobs.append(
            (kernel.body, kernel.setup, {*BODY_SCOPE, "np", "xp", "ops"}, ["meta", *parameters])
        )
        if not declaration.has_formula:
            arguments = declaration.backward_parameters
            names = {*BODY_SCOPE, "np", "xp", "ops"}
            jobs += [
                (code, kernel.setup, names, arguments) for code in declaration.backward.values()
            ]
    for function, setup, scope, arguments in jobs:
        try:
            yield from _function(function, setup, scope, arguments) if function else ()
        except SpecError as error:
            yield from error.problems


def _function(
    function: Snippet, setup: Snippet | None, scope: Collection[str], parameters: list[str]
) -> Iterator[Problem]:
    source = function.function(parameters)
    _compile(function, source, lines_before=1, indent=4)
    match function.module.body:
        case [ast.Expr()]:
            pass
        case [*_, last] if not any(isinstance(n, ast.Return) for n in ast.walk(function.module)):
            yield function.problem("this code must `return` its result", last)
    known = {*scope, *_BUILTINS, *global_names(source)[0]}
    uses = [(function, global_names(source)[1])]
    if setup:
        imports_all = any(
            isinstance(n, ast.alias) and n.name == "*" for n in ast.walk(setup.module)
        )
        _compile(setup, setup.text, lines_before=0, indent=0)
        for statement in setup.module.body:
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                yield setup.problem("a setup cannot import from `__future__`", statement)
        if imports_all:
            return
        bound, used = global_names(setup.text)
        known |= bound
        uses.append((setup, used))
    for snippet, used in uses:
        unknown = used - known
        for node in ast.walk(snippet.module):
            if isinstance(node, ast.Name) and node.id in unknown:
                unknown.remove(node.id)
                near = suggestion(node.id, {*known, *parameters})
                yield snippet.problem(f"unknown name {node.id!r}{near}", node)


def _compile(snippet: Snippet, source: str, lines_before: int, indent: int) -> None:
    """Finds what parsing alone lets through, such as a `break` outside a loop."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "<spec>", "exec", dont_inherit=True)
    except SyntaxError as error:
        line, column = max(1, (error.lineno or 1) - lines_before), (error.offset or 1) - 1 - indent
        at = snippet.position(line, max(0, column))
        raise SpecError([Problem(at, f"invalid Python: {error.msg}")]) from None
    except RecursionError:
        raise SpecError([Problem(snippet.tree.at, "too deeply nested")]) from None
