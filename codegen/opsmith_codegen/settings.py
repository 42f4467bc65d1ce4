"""Where the specs are and where the package goes: from flags, else from `pyproject.toml`."""

import os
import sys
import tomllib
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from opsmith_codegen.checks.names import flaw
from opsmith_codegen.problems import UsageError, suggestion

_DEFAULTS = {"specs": "specs", "out": "generated"}
# A package of such a name would hide one that it, its tests or the generator imports.
_TAKEN = {
    *("tests", "docs", "opsmith_runtime", "opsmith_codegen"),
    *("cupy", "jinja2", "llvmlite", "ml_dtypes", "numba", "numpy", "pydantic", "pytest", "yaml"),
    *sys.stdlib_module_names,
}


class Settings(NamedTuple):
    specs: Path
    out: Path
    package: str
    templates: Path | None


def resolve(flags: Namespace) -> Settings:
    root, table = (Path(), {}) if flags.specs and flags.out and flags.package else _project()
    package = flags.package or table.get("package")
    if not package:
        raise UsageError("name the package: --package NAME, or `package` in [tool.opsmith]")
    check_package(package)
    table = _DEFAULTS | table
    templates = flags.templates or (root / table["templates"] if "templates" in table else None)
    if templates and not templates.is_dir():
        raise UsageError(f"there is no folder of templates {templates}")
    specs, out = flags.specs or root / table["specs"], flags.out or root / table["out"]
    return Settings(specs, out, package, templates)


def check_package(name: str, also_taken: Collection[str] = ()) -> None:
    if message := flaw(name, {*_TAKEN, *also_taken}):
        raise UsageError(f"bad package name: {message}")


def _project() -> tuple[Path, dict[str, str]]:
    """The nearest folder, from this one up, with a `pyproject.toml`, and its `[tool.opsmith]`."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        path = folder / "pyproject.toml"
        if not path.is_file():
            continue
        try:
            tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
        except ValueError as error:
            raise UsageError(f"{path}: {error}") from None
        table = tools.get("opsmith") if isinstance(tools, dict) else None
        if not isinstance(table, dict):
            break
        for key, value in table.items():
            if key not in Settings._fields:
                near = suggestion(key, Settings._fields)
                raise UsageError(f"{path}: unknown key {key!r} in [tool.opsmith]{near}")
            if not isinstance(value, str):
                raise UsageError(f"{path}: {key} in [tool.opsmith] must be a string")
        return Path(os.path.relpath(folder)), table
    return Path(), {}
