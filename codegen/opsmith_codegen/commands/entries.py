"""A project's ops and its `extends` entries, which the commands treat alike."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType

from opsmith_codegen import trials
from opsmith_codegen.project import Project
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.extending import Extension
from opsmith_codegen.spec.model import Example
from opsmith_runtime.schema import REQUIRED
from opsmith_runtime.testing.calls import Call

# The examples of another package's op are not installed with it, so a call has to be guessed.
_GUESSED_INPUT, _GUESSED_ATTRS = [[0, 1], [1, 0]], (2, 0, [2, 2], [1, 0])


def name_of(entry: Declaration) -> str:
    return entry.target_name if isinstance(entry, Extension) else entry.op.name


def chosen(project: Project, names: Sequence[str]) -> list[Declaration]:
    """Those with some names, or with none, all. An extension's package may be left out."""
    added = project.specs.extensions
    own = {name for each in project.declarations for name in (each.op.name, *each.op.aliases)}
    found: list[Declaration] = []
    for name in names:
        extending = [e for e in added if name not in own and name in (e.target_name, e.op.name)]
        found += extending or project.chosen([name])
    return list(dict.fromkeys(found)) or [*project.declarations, *added]


def home(package: ModuleType, entry: Declaration) -> ModuleType:
    """The package through which the entry's kernels are called."""
    return import_module(entry.target.package) if isinstance(entry, Extension) else package


def typical(package: ModuleType, entry: Declaration, dtype: str) -> list[Call]:
    """As `trials.typical`, in the entry's `home`."""
    if isinstance(entry, Extension):
        inputs = {
            s.name: [_GUESSED_INPUT] * 2 if s.list else _GUESSED_INPUT for s in entry.target.inputs
        }
        required = [spec.name for spec in entry.target.attrs if spec.default is REQUIRED]
        examples = [
            Example.model_construct(args=inputs | dict.fromkeys(required, value))
            for value in _GUESSED_ATTRS
        ]
        entry = replace(entry, op=entry.op.model_copy(update={"examples": examples}))
    return trials.typical(package, entry, dtype)
