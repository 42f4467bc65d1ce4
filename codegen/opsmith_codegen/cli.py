"""The `opsmith` command: its arguments. Each subcommand is a module of `commands`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from opsmith_codegen.problems import reporting


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    command = import_module(f"opsmith_codegen.commands.{arguments.module}")
    try:
        return reporting(lambda: command.run(arguments))
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opsmith",
        description="Array ops from YAML specs. Start with `opsmith init myops`.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, about: str, more: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=f"{about.capitalize()}. {more}")
        sub.set_defaults(module=module)
        return sub

    init = command(
        "init",
        "init",
        "start an op package of your own",
        "It gets a sample spec, pyproject.toml and a Makefile. No file is overwritten.",
    )
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--package", metavar="NAME", help="the name to import (default: DIR's)")
    init.add_argument(
        "--opsmith",
        metavar="URL",
        help="a wheel, folder or git URL to install opsmith from (default: this one's)",
    )

    gen = command(
        "gen",
        "gen",
        "write the package, its tests and its reference",
        "Only files that changed are written, and only over generated ones.",
    )
    mode = gen.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing; fail if DIR is stale")
    mode.add_argument("--watch", action="store_true", help="run again on each change, until Ctrl-C")

    listing = command("list", "listing", "list the ops", "With each one's dtypes on each backend.")
    show = command(
        "show", "show", "describe one op", "Its signature, kernels, gradient and source."
    )
    show.add_argument("op", metavar="OP")

    bench = command(
        "bench",
        "bench",
        "time ops against their reference",
        "Each runs on the CPU, on small and on large inputs.",
    )
    bench.add_argument("--dtype", help="(default: float32, or else the op's widest)")
    warm = command(
        "warm",
        "warm",
        "compile kernels ahead of their first use",
        "It runs each op and its gradient on contiguous inputs, small and large.",
    )
    warm.add_argument("--dtype", action="append", help="a dtype or a group (default: all)")
    warm.add_argument("--backend", help="(default: each one that is available)")
    for each in (bench, warm):
        each.add_argument("ops", nargs="*", metavar="OP", help="(default: all)")
    for each in (listing, show, bench):
        each.add_argument("--json", action="store_true", help="print JSON, for scripts")
    for each in (gen, listing, show, bench, warm):
        project = each.add_argument_group(
            "the project", "These override [tool.opsmith] in pyproject.toml."
        )
        project.add_argument("--specs", type=Path, metavar="PATH", help="a spec file or a folder")
        project.add_argument("--out", type=Path, metavar="DIR", help="has NAME/, tests/ and docs/")
        project.add_argument("--package", metavar="NAME", help="the name to import")
        project.add_argument("--templates", type=Path, metavar="DIR", help="your own templates")
    return parser
