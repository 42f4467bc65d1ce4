"""Writes `_extensions.py`: the kernels that a package adds to the ops of others."""

from opsmith_codegen.outputs import python
from opsmith_codegen.outputs.ops import qualified
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.spec.files import Specs
from opsmith_runtime.schema import Extension


def render(renderer: Renderer, specs: Specs) -> None:
    added: dict[str, Extension] = {}
    for each in specs.extensions:
        name = each.target_name
        before = added[name].kernels if name in added else ()
        kernels = (*before, *each.schema(renderer.package).kernels)
        added[name] = Extension(tuple(each.parameters), kernels)
    if added:
        table = python.literal({n: qualified(e) for n, e in sorted(added.items())}, "ADDED = ")
        renderer.add(f"{renderer.package}/_extensions.py", "extensions.py.j2", table=table)
