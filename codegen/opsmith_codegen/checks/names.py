"""Names must be usable as Python names and as file names, and must not clash."""

import keyword
import re
from collections.abc import Iterator, Sequence
from types import ModuleType

from opsmith_codegen.problems import Position, Problem
from opsmith_codegen.scopes import PACKAGE_EXPORTS
from opsmith_codegen.spec.declarations import Declaration, Export

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_TAKEN_IN_PACKAGE = {*PACKAGE_EXPORTS, "torch", "xp"}
_SPECIAL_NAME = re.compile(r"__[a-z][a-z0-9_]{0,99}__")
_TAKEN_IN_MODULES = {
    *dir(ModuleType("")),
    *("__all__", "__builtins__", "__cached__", "__file__", "__getattr__", "__path__"),
}
_TAKEN_IN_CODE = {"xp", "np", "ops", "meta"}


def flaw(name: str, taken: set[str]) -> str | None:
    """Why a name cannot be used, if it cannot."""
    if not _NAME.fullmatch(name):
        return f"{name!r} is not a name: use up to 100 ASCII letters, digits and _, a letter first"
    if keyword.iskeyword(name):
        return f"{name!r} is a Python keyword"
    return f"the name {name!r} is reserved" if name in taken else None


def _public_names(declaration: Declaration) -> Iterator[tuple[str, Position]]:
    yield declaration.op.name, declaration.tree.find("name").at
    for index, alias in enumerate(declaration.op.aliases):
        yield alias, declaration.tree.find("aliases", index).at


def check(declaration: Declaration) -> Iterator[Problem]:
    for name, at in _public_names(declaration):
        if message := flaw(name, _TAKEN_IN_PACKAGE):
            yield Problem(at, message)
    seen: dict[str, str] = {}
    for group in ("inputs", "attrs", "outputs"):
        for name in getattr(declaration.op, group):
            at = declaration.tree.key(group, name)
            taken = _TAKEN_IN_CODE if group == "outputs" else {*_TAKEN_IN_CODE, "out"}
            if message := flaw(name, taken):
                yield Problem(at, message)
            elif seen.setdefault(name, group) != group:
                yield Problem(at, f"{name!r} is already one of the {seen[name]}")


def across(declarations: Sequence[Declaration]) -> Iterator[Problem]:
    # Each op has files of its name, and some file systems ignore case.
    first: dict[str, tuple[str, Position]] = {}
    for declaration in declarations:
        for name, at in _public_names(declaration):
            if name.lower() not in first:
                first[name.lower()] = name, at
                continue
            other, where = first[name.lower()]
            clash = (
                "is already declared" if other == name else f"differs only in case from {other!r}"
            )
            yield Problem(at, f"{name!r} {clash} at {where}")


def check_exports(
    exports: Sequence[Export], declarations: Sequence[Declaration]
) -> Iterator[Problem]:
    first = dict(pair for declaration in declarations for pair in _public_names(declaration))
    for export in exports:
        name = export.name
        if _SPECIAL_NAME.fullmatch(name):
            message = f"the name {name!r} is reserved" if name in _TAKEN_IN_MODULES else None
        else:
            message = flaw(name, _TAKEN_IN_PACKAGE)
        if message or name in first:
            yield Problem(export.at, message or f"{name!r} is already declared at {first[name]}")
        first.setdefault(name, export.at)
