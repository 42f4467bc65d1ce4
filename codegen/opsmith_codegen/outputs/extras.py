"""Writes a file for each template that a project adds under `package/`, `tests/` or `docs/`."""

from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.problems import UsageError
from opsmith_codegen.spec.files import Specs


def render(renderer: Renderer, specs: Specs) -> None:
    root, ops = renderer.own_templates, [declaration.op for declaration in specs.declarations]
    for folder, destination in {
        "package": renderer.package,
        "tests": "tests",
        "docs": "docs",
    }.items():
        for path in sorted((root / folder).rglob("*.j2")) if root else ():
            assert root is not None
            template = path.relative_to(root).as_posix()
            pattern = destination + template.removeprefix(folder).removesuffix(".j2")
            for op in ops if "{op}" in pattern else [None]:
                name = pattern.replace("{op}", op.name) if op else pattern
                if name in renderer.files:
                    raise UsageError(f"{path} would write {name}, which opsmith writes itself")
                renderer.add(name, template, ops=ops, **({"op": op} if op else {}))
