"""A user's project: its checked ops, the files that they give, and the package that those make."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from types import ModuleType

from opsmith_codegen import checks, folder, outputs, settings
from opsmith_codegen.problems import UsageError, suggestion
from opsmith_codegen.spec.declarations import Declaration


class Project:
    def __init__(self, arguments: Namespace) -> None:
        self.settings = settings.resolve(arguments)
        self.specs = checks.load(self.settings.specs)
        self.declarations = self.specs.declarations

    @cached_property
    def files(self) -> dict[str, str]:
        return outputs.render(self.settings.package, self.specs, self.settings.templates)

    def chosen(self, names: Sequence[str]) -> list[Declaration]:
        """The ops with some names or aliases, or with none, all."""
        library = self.declarations[0].library if self.declarations else {}
        for name in names:
            if name not in library:
                raise UsageError(f"there is no op {name!r}{suggestion(name, library)}")
        return list(dict.fromkeys(library[name] for name in names)) or self.declarations

    def imported(self) -> ModuleType:
        """The generated package, which must be current."""
        out, package = self.settings.out, self.settings.package
        if any(folder.compare(out, package, self.files)):
            raise UsageError(f"{out} is stale; run `opsmith gen`")
        sys.path.insert(0, str(out.resolve()))
        return import_module(package)
