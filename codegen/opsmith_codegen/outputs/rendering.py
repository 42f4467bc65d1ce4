"""Runs templates, and marks each file as generated."""

from pathlib import Path, PurePosixPath
from typing import Any

import jinja2

import opsmith_codegen
from opsmith_codegen.folder import mark

_HOME = Path(opsmith_codegen.__file__).parent
# In a wheel the templates lie inside this package, and in a checkout at its top.
_TEMPLATE_FOLDERS = [_HOME / "templates", _HOME.parents[1] / "templates"]


class Renderer:
    def __init__(self, package: str) -> None:
        self.package = package
        self.files: dict[str, str] = {}
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_TEMPLATE_FOLDERS),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )

    def add(self, path: str, template: str | None, source: str = "", **context: Any) -> None:
        """`source` is the spec that the file comes from. With no template it has only its mark."""
        origin = ascii(source)[1:-1].replace("--", "- -") if source else "the specs"
        notes = [mark(self.package, path), f"Do not edit: change {origin} and run `opsmith gen`."]
        comment = "<!-- {} -->\n" if PurePosixPath(path).suffix == ".md" else "# {}\n"
        text = "".join(map(comment.format, notes))
        if template:
            text += self._environment.get_template(template).render(package=self.package, **context)
        self.files[path] = text
