"""Writes the modules that hold a spec's own code: `_kernels/BACKEND/NAME.py`, `_rules/NAME.py`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from opsmith_codegen.outputs import python
from opsmith_codegen.outputs.python import Call, Source
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.scopes import BODY_SCOPE, RULE_SCOPE
from opsmith_codegen.spec.declarations import BackendKernel, Declaration
from opsmith_codegen.spec.files import Specs
from opsmith_codegen.spec.snippets import Snippet, global_names
from opsmith_runtime import backends

# Snippets in their order, each with its text in a module.
Code: TypeAlias = Sequence[tuple[str, Snippet]]


def render(renderer: Renderer, specs: Specs) -> None:
    package = renderer.package
    everything = [*specs.declarations, *specs.extensions]
    used = dict.fromkeys(f"_kernels/{k.backend}" for d in everything for k in d.kernels)
    for folder in ("_rules", "_kernels", *used):
        renderer.add_text(f"{package}/{folder}/__init__.py")
    origins = {}

    def add_code(
        module: str, declaration: Declaration, context: Mapping[str, Any], code: Code
    ) -> None:
        path = f"{package}/{module.replace('.', '/')}.py"
        renderer.add(path, "functions.py.j2", declaration.source, **context)
        origins[module] = [declaration.source, *_pieces(renderer.files[path], code)]

    for declaration in everything:
        name = declaration.module
        if rule := declaration.snippet("infer_meta"):
            functions = [("_infer_meta", declaration.parameters, rule)]
            context = _functions(functions, None, RULE_SCOPE, {})
            add_code(f"_rules.{name}", declaration, context, [(rule.block, rule)])
        for kernel in declaration.kernels:
            if kernel.formula:
                path, context = (
                    f"{package}/_kernels/{kernel.backend}/{name}.py",
                    _formula(package, declaration, kernel),
                )
                renderer.add(path, "formula.py.j2", declaration.source, **context)
                continue
            code = [(kernel.setup.text.rstrip(), kernel.setup)] if kernel.setup else []
            code += [(s.block, s) for s in (kernel.body, *declaration.backward.values()) if s]
            add_code(
                f"_kernels.{kernel.backend}.{name}",
                declaration,
                _body(package, declaration, kernel),
                code,
            )
    renderer.add(
        f"{package}/_origins.py", "origins.py.j2", origins=python.literal(origins, "ORIGINS = ")
    )


def _pieces(text: str, code: Code) -> Iterator[tuple[int, int, int]]:
    """For each snippet in a module's text: its first line, its length, and its line in the spec."""
    start = 0
    for written, snippet in code:
        found = text.find(f"\n{written}\n", start)
        if found >= 0:
            start, blank = found + len(written), len(written) - len(written.lstrip("\n"))
            first = snippet.tree.inside(len(snippet.text) - len(snippet.text.lstrip())).line + 1
            yield text.count("\n", 0, found) + 2 + blank, written.count("\n") + 1 - blank, first


def _formula(package: str, declaration: Declaration, kernel: BackendKernel) -> dict[str, object]:
    assert kernel.formula is not None
    called = sorted({name for name, _, _ in declaration.calls(kernel)})
    calls = Call("callees", [package, kernel.backend, *called])
    return {
        "formula": python.quoted(kernel.formula.text.rstrip()),
        "backward": {
            n: python.quoted(code.text.rstrip()) for n, code in declaration.backward.items()
        },
        "calls": called and python.literal(calls, "calls=", ",", indent=4),
    }


def _body(package: str, declaration: Declaration, kernel: BackendKernel) -> dict[str, object]:
    assert kernel.body is not None
    op, backward = declaration.op, {} if declaration.has_formula else declaration.backward
    # What a plan knows comes first, so that it can be bound once.
    functions = [("_kernel", ["meta", *op.attrs, *op.inputs], kernel.body)]
    functions += [(f"_d{n}", declaration.backward_parameters, code) for n, code in backward.items()]
    library = {name: each for each, name in backends.LIBRARIES.items()}.get(kernel.backend)
    modules = {"ops": package} | ({"xp": library} if library else {})
    table = python.literal({name: Source(f"_d{name}") for name in backward}, "_backward = ")
    context = _functions(functions, kernel.setup, BODY_SCOPE, modules)
    plug_in = not library and python.literal(kernel.backend)
    return context | {"table": backward and table, "plug_in": plug_in}


def _functions(
    functions: Sequence[tuple[str, list[str], Snippet]],
    setup: Snippet | None,
    scope: Mapping[str, str],
    modules: Mapping[str, str],
) -> dict[str, object]:
    """`functions` has each one's name, parameters and code."""
    setup_text = setup.text.rstrip() if setup else ""
    bound, used = global_names(setup_text)
    used = (
        used.union(*(global_names(code.function(names))[1] for _, names, code in functions)) - bound
    )
    wanted = sorted((m, alias) for alias, m in {"np": "numpy", **modules}.items() if alias in used)
    statements = {alias: f"import {module} as {alias}" for module, alias in wanted}
    own = [statements.pop("ops")] if "ops" in statements else []
    groups = [list(statements.values()), own, python.imports(scope, used)]
    return {
        "imports": "\n\n# isort: split\n".join("\n".join(group) for group in groups if group),
        "setup": setup_text,
        "functions": [(python.definition(n, names), code.block) for n, names, code in functions],
        "table": None,
        "plug_in": None,
    }
