"""Writes the modules that hold a spec's own code: `_kernels/BACKEND/NAME.py`, `_rules/NAME.py`."""

from collections.abc import Mapping, Sequence

from opsmith_codegen.outputs import python
from opsmith_codegen.outputs.python import Call, Source
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.scopes import ARRAY_LIBRARIES, BODY_SCOPE, RULE_SCOPE
from opsmith_codegen.spec.declarations import BackendKernel, Declaration
from opsmith_codegen.spec.snippets import Snippet, global_names


def render(renderer: Renderer, declarations: Sequence[Declaration]) -> None:
    package = renderer.package
    for folder in ("_rules", "_kernels", *(f"_kernels/{name}" for name in ARRAY_LIBRARIES)):
        renderer.add(f"{package}/{folder}/__init__.py", None)
    for declaration in declarations:
        op, source = declaration.op, declaration.source
        if rule := declaration.snippet("infer_meta"):
            functions = [("_infer_meta", declaration.parameters, rule)]
            context = _functions(functions, None, RULE_SCOPE, {})
            renderer.add(f"{package}/_rules/{op.name}.py", "functions.py.j2", source, **context)
        for kernel in declaration.kernels:
            path = f"{package}/_kernels/{kernel.backend}/{op.name}.py"
            if kernel.formula:
                renderer.add(
                    path, "formula.py.j2", source, **_formula(package, declaration, kernel)
                )
            else:
                renderer.add(path, "functions.py.j2", source, **_body(package, declaration, kernel))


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
    modules = {"xp": ARRAY_LIBRARIES[kernel.backend], "ops": package}
    table = python.literal({name: Source(f"_d{name}") for name in backward}, "_backward = ")
    return _functions(functions, kernel.setup, BODY_SCOPE, modules) | {"table": backward and table}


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
    }
