"""Writes the modules that hold a spec's own code: `_kernels/BACKEND/NAME.py`, `_rules/NAME.py`."""

from collections.abc import Mapping, Sequence

from opsmith_codegen.outputs import python
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.scopes import ARRAY_LIBRARIES, BODY_SCOPE, RULE_SCOPE
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.snippets import Snippet, global_names


def render(renderer: Renderer, declarations: Sequence[Declaration]) -> None:
    package = renderer.package
    for folder in ("_rules", "_kernels", *(f"_kernels/{name}" for name in ARRAY_LIBRARIES)):
        renderer.add(f"{package}/{folder}/__init__.py", None)
    for declaration in declarations:
        op, source = declaration.op, declaration.source
        if rule := declaration.snippet("infer_meta"):
            context = _function("_infer_meta", declaration.parameters, rule, None, RULE_SCOPE, {})
            renderer.add(f"{package}/_rules/{op.name}.py", "function.py.j2", source, **context)
        for kernel in declaration.kernels:
            path = f"{package}/_kernels/{kernel.backend}/{op.name}.py"
            if kernel.formula:
                text = python.quoted(kernel.formula.text.rstrip())
                renderer.add(path, "formula.py.j2", source, formula=text)
            elif kernel.body:
                # What a plan knows comes first, so that it can be bound once.
                parameters = ["meta", *op.attrs, *op.inputs]
                modules = {"xp": ARRAY_LIBRARIES[kernel.backend], "ops": package}
                context = _function(
                    "_kernel", parameters, kernel.body, kernel.setup, BODY_SCOPE, modules
                )
                renderer.add(path, "function.py.j2", source, **context)


def _function(
    name: str,
    parameters: list[str],
    code: Snippet,
    setup: Snippet | None,
    scope: Mapping[str, str],
    modules: Mapping[str, str],
) -> dict[str, object]:
    setup_text = setup.text.rstrip() if setup else ""
    bound, used = global_names(setup_text)
    used = (used | global_names(code.function(parameters))[1]) - bound
    wanted = sorted((m, alias) for alias, m in {"np": "numpy", **modules}.items() if alias in used)
    statements = {alias: f"import {module} as {alias}" for module, alias in wanted}
    own = [statements.pop("ops")] if "ops" in statements else []
    groups = [list(statements.values()), own, python.imports(scope, used)]
    return {
        "imports": "\n\n# isort: split\n".join("\n".join(group) for group in groups if group),
        "setup": setup_text,
        "definition": python.definition(name, parameters),
        "block": code.block,
    }
