"""Runs templates, and marks each file as generated."""

import re
import traceback
from pathlib import Path
from typing import Any

import jinja2

import opsmith_codegen
from opsmith_codegen.folder import comment, first_line
from opsmith_codegen.problems import UsageError

_HOME = Path(opsmith_codegen.__file__).parent
# In a wheel the templates lie inside this package, and in a checkout at its top.
_TEMPLATE_FOLDERS = [_HOME / "templates", _HOME.parents[1] / "templates"]


def environment(own_templates: Path | None) -> jinja2.Environment:
    """A project's templates hide ours, and can still extend them as `opsmith/NAME`."""
    ours = jinja2.FileSystemLoader(_TEMPLATE_FOLDERS)
    theirs = [jinja2.FileSystemLoader(own_templates, "utf-8-sig")] if own_templates else []
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([*theirs, ours, jinja2.PrefixLoader({"opsmith": ours})]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


class Renderer:
    def __init__(self, package: str, own_templates: Path | None) -> None:
        self.package, self.own_templates = package, own_templates
        self.files: dict[str, str] = {}
        self._environment = environment(own_templates)

    def add(self, path: str, template: str, source: str = "", /, **context: Any) -> None:
        """`source` is the spec that the file comes from."""
        try:
            text = self._environment.get_template(template).render(package=self.package, **context)
        except Exception as error:
            # Jinja puts the lines of templates into the traceback.
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(".j2")
            ]
            place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else template
            raise UsageError(f"{place}: {getattr(error, 'message', None) or error}") from error
        self.add_text(path, text, source)

    def add_text(self, path: str, text: str = "", source: str = "") -> None:
        origin = ascii(source)[1:-1].replace("--", "- -") if source else "the specs"
        warning = comment(path, f"Do not edit: change {origin} and run `opsmith gen`.") + "\n"
        if path.endswith(".json"):
            if not re.match(r'\s*\{\s*"', text):
                raise UsageError(f"{path} must be a JSON object with a key, to hold opsmith's mark")
            warning, text = "", text.lstrip()[1:].lstrip("\n")
        self.files[path] = f"{first_line(self.package, path)}\n{warning}{text}"
