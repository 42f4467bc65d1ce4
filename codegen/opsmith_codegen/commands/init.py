"""`opsmith init`"""

import json
import os
import shlex
from argparse import Namespace
from importlib import metadata
from pathlib import Path

from opsmith_codegen import settings
from opsmith_codegen.commands.gen import generate
from opsmith_codegen.outputs.rendering import environment
from opsmith_codegen.problems import UsageError
from opsmith_codegen.project import Project

# Each file of a new project, and its template.
_FILES = {
    "pyproject.toml": "pyproject.toml.j2",
    "Makefile": "Makefile.j2",
    "README.md": "README.md.j2",
    ".gitignore": "gitignore.j2",
    "specs/ops.yaml": "ops.yaml.j2",
}


def run(arguments: Namespace) -> int:
    root: Path = arguments.folder
    package = arguments.package or "_".join(root.resolve().name.replace("-", " ").split())
    try:
        settings.check_package(package, also_taken={"opsmith"})
    except UsageError as error:
        raise UsageError(f"{error}; choose one with --package") from None
    if taken := [
        str(root / name) for name in (*_FILES, "generated") if os.path.lexists(root / name)
    ]:
        raise UsageError(f"{', '.join(taken)} already there; choose another folder")
    requirement = json.dumps(f"opsmith @ {_as_url(arguments.opsmith or _own_source())}")
    templates = environment(None)
    for name, template in _FILES.items():
        text = templates.get_template(f"project/{template}").render(
            package=package, distribution=package.strip("_"), requirement=requirement
        )
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("x", encoding="utf-8") as file:
            file.write(text)
    places = Namespace(
        specs=root / "specs", out=root / "generated", package=package, templates=None
    )
    generate(Project(places))
    print(f"Next: cd {shlex.quote(str(root))}, edit specs/ops.yaml, and run `make gen test`.")
    return 0


def _own_source() -> str:
    """opsmith is on no package index, so a project has to name the place that it came from."""
    try:
        record = metadata.distribution("opsmith").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        record = None
    if record is None:
        raise UsageError("it is not recorded where this opsmith came from; pass --opsmith URL")
    origin = json.loads(record)
    url: str = origin["url"]
    if versioned := origin.get("vcs_info"):
        url = f"{versioned['vcs']}+{url}@{versioned['commit_id']}"
    return url + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _as_url(source: str) -> str:
    if "://" in source:
        # The pip that comes with Python 3.11 refuses a requirement whose git URL has no host.
        return source.replace(" ", "%20").replace("+file:///", "+file://localhost/")
    if not Path(source).exists():
        raise UsageError(f"{source} is neither a URL, nor a wheel or a folder that exists")
    return Path(source).resolve().as_uri()
