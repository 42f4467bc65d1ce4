"""The `opsmith` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from opsmith_codegen import checks, folder, outputs, settings
from opsmith_codegen.problems import SpecError, UsageError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        chosen = settings.resolve(arguments.specs, arguments.out, arguments.package)
        return _gen(chosen, check=arguments.check)
    except SpecError as error:
        print(error, file=sys.stderr)
    except (UsageError, OSError) as error:
        print(f"opsmith: {error}", file=sys.stderr)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="opsmith", description="Array ops from YAML specs.")
    commands = parser.add_subparsers(dest="command", required=True)
    about = "write the package, its tests and its reference"
    gen = commands.add_parser(
        "gen",
        help=about,
        description=f"From the specs, {about}. Flags override [tool.opsmith] in pyproject.toml.",
    )
    gen.add_argument("--specs", type=Path, metavar="PATH", help="a spec file or a folder of them")
    gen.add_argument("--out", type=Path, metavar="DIR", help="gets NAME/, tests/ and docs/")
    gen.add_argument("--package", metavar="NAME", help="the name to import")
    gen.add_argument("--check", action="store_true", help="write nothing; fail if DIR is stale")
    return parser


def _gen(chosen: settings.Settings, *, check: bool) -> int:
    declarations = checks.load(chosen.specs)
    for declaration in declarations:
        op = declaration.op
        if op.reference is None and not op.examples:
            warning = f"{op.name} has no reference and no examples, so no test checks its values"
            print(f"{declaration.tree.at}: warning: {warning}", file=sys.stderr)
    files = outputs.render(chosen.package, declarations)
    changes = (folder.compare if check else folder.update)(chosen.out, chosen.package, files)
    counts = ", ".join(f"{len(names)} {verb}" for verb, names in changes._asdict().items() if names)
    if check and counts:
        for state, names in zip(("missing", "stale", "left over"), changes, strict=True):
            for name in names:
                print(f"{chosen.out / name}: {state}", file=sys.stderr)
        print(f"opsmith: {chosen.out} is stale; run `opsmith gen`", file=sys.stderr)
        return 1
    summary = f"files: {counts}" if counts else "up to date"
    print(f"{chosen.package}: {len(declarations)} op(s) in {chosen.out}; {summary}")
    return 0
