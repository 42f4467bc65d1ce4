"""Writes the package's public modules, which load an op on its first use, and their stubs."""

import re

from opsmith_codegen.outputs import python
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.scopes import PACKAGE_EXPORTS
from opsmith_codegen.spec.files import Specs
from opsmith_runtime import INTERFACE


def render(renderer: Renderer, specs: Specs) -> None:
    package = renderer.package
    ops = {name: d.op.name for d in specs.declarations for name in (d.op.name, *d.op.aliases)}
    ops = dict(sorted(ops.items()))
    homes = PACKAGE_EXPORTS | {export.name: export.module for export in specs.exports}
    renderer.add_text(f"{package}/py.typed")
    renderer.add(
        f"{package}/__init__.py",
        "package.py.j2",
        interface=INTERFACE,
        extends=bool(specs.extensions),
        ops=python.literal(ops, "_OPS = "),
        others=python.literal(dict(sorted(homes.items())), "_OTHERS = "),
    )
    for module in ("infer", "vjp", "torch", "registry"):
        renderer.add(f"{package}/{module}.py", f"{module}.py.j2")

    functions = [(f"._ops.{op}", op, name) for name, op in ops.items()]
    others = [(home, name, name) for name, home in homes.items()]
    _stub(renderer, "__init__", [*others, (".", "torch", "torch"), *functions])
    for kind in ("infer", "vjp", "torch"):
        _stub(renderer, kind, [(module, f"_{kind}", name) for module, _, name in functions])


def _stub(renderer: Renderer, module: str, exports: list[tuple[str, str, str]]) -> None:
    """`exports` has a module, a name in it and the public name."""
    listed = sorted((public for _, _, public in exports), key=_as_ruff_sorts)
    names = python.literal(listed, "__all__ = ")
    lines = [
        f"from {home} import {name}" + f" as {public}" * (name != public)
        for home, name, public in exports
    ]
    renderer.add(f"{renderer.package}/{module}.pyi", "stub.pyi.j2", imports=lines, names=names)


def _as_ruff_sorts(name: str) -> tuple[bool, bool, str]:
    """Constants, classes, then the rest, with `log2` before `log10`."""
    is_constant = name.isupper() and len(name) > 1
    return not is_constant, name[0].islower(), re.sub(r"\d+", lambda n: n[0].zfill(100), name)
