"""Tables and progress, for a person at a terminal."""

import sys
from collections.abc import Iterator, Sequence

from opsmith_codegen.spec.declarations import Declaration


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def with_progress(verb: str, declarations: Sequence[Declaration]) -> Iterator[Declaration]:
    """On a terminal, one line that changes; in a log, a line for each op."""
    start, end = ("\r\x1b[K", "") if sys.stderr.isatty() else ("", "\n")
    for number, declaration in enumerate(declarations, 1):
        line = f"[{number}/{len(declarations)}] {verb} {declaration.op.name}"
        print(start + line, end=end, file=sys.stderr, flush=True)
        yield declaration
    print(start, end="", file=sys.stderr, flush=True)
