"""Where the specs are and where the package goes: from flags, else from `pyproject.toml`."""

import os
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

from opsmith_codegen.checks.names import flaw
from opsmith_codegen.problems import UsageError, suggestion

_DEFAULTS = {"specs": "specs", "out": "generated"}
_TAKEN = {"tests", "docs", "numpy", "opsmith_runtime", "opsmith_codegen", *sys.stdlib_module_names}


class Settings(NamedTuple):
    specs: Path
    out: Path
    package: str


def resolve(specs: Path | None, out: Path | None, package: str | None) -> Settings:
    root, table = (Path(), {}) if specs and out and package else _project()
    package = package or table.get("package")
    if not package:
        raise UsageError("name the package: --package NAME, or `package` in [tool.opsmith]")
    if message := flaw(package, _TAKEN):
        raise UsageError(f"bad package name: {message}")
    table = _DEFAULTS | table
    return Settings(specs or root / table["specs"], out or root / table["out"], package)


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
