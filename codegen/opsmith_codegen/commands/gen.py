"""`opsmith gen`"""

import contextlib
import sys
import time
from argparse import Namespace
from pathlib import Path

from opsmith_codegen import folder, settings
from opsmith_codegen.problems import reporting
from opsmith_codegen.project import Project

_POLL_SECONDS = 0.2


def run(arguments: Namespace) -> int:
    if not arguments.watch:
        return generate(Project(arguments), check=arguments.check)
    chosen, seen = settings.resolve(arguments), None
    print(f"watching {chosen.specs}; Ctrl-C stops", file=sys.stderr, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            state = [_state(path) for path in (chosen.specs, chosen.templates) if path]
            if state != seen:
                seen = state
                reporting(lambda: generate(Project(arguments)))
            time.sleep(_POLL_SECONDS)
    return 0


def generate(project: Project, *, check: bool = False) -> int:
    for declaration in project.declarations:
        op = declaration.op
        if op.reference is None and not op.examples:
            warning = f"{op.name} has no reference and no examples, so no test checks its values"
            print(f"{declaration.tree.at}: warning: {warning}", file=sys.stderr)
    out, package = project.settings.out, project.settings.package
    changes = (folder.compare if check else folder.update)(out, package, project.files)
    counts = ", ".join(f"{len(names)} {verb}" for verb, names in changes._asdict().items() if names)
    if check and counts:
        for state, names in zip(("missing", "stale", "left over"), changes, strict=True):
            for name in names:
                print(f"{out / name}: {state}", file=sys.stderr)
        print(f"opsmith: {out} is stale; run `opsmith gen`", file=sys.stderr)
        return 1
    summary = f"files: {counts}" if counts else "up to date"
    added = f" and {len(project.specs.extensions)} extension(s)" * bool(project.specs.extensions)
    print(f"{package}: {len(project.declarations)} op(s){added} in {out}; {summary}", flush=True)
    return 0


def _state(root: Path) -> dict[Path, tuple[int, int]]:
    """What tells that a spec or a template has changed, come or gone."""
    state = {}
    # An editor may remove a file at any moment, to put a new one in its place.
    with contextlib.suppress(OSError):
        for path in (root, *root.rglob("*")):
            if path is root or path.suffix.lower() in (".yaml", ".yml", ".j2"):
                with contextlib.suppress(OSError):
                    if not path.is_dir():
                        status = path.stat()
                        state[path] = status.st_mtime_ns, status.st_size
    return state
