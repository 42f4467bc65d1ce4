"""Each module here reads the checked ops, and gives the text of one kind of generated file."""

from pathlib import Path

from opsmith_codegen.outputs import (
    editors,
    extensions,
    extras,
    kernels,
    namespaces,
    ops,
    reference,
    tests,
)
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.spec.files import Specs


def render(package: str, specs: Specs, own_templates: Path | None = None) -> dict[str, str]:
    """Every generated file, by its path below the output folder."""
    renderer = Renderer(package, own_templates)
    for output in (namespaces, ops, kernels, extensions, tests, reference, editors, extras):
        output.render(renderer, specs)
    return dict(sorted(renderer.files.items()))
