"""Mistakes in specs, with their places, as a compiler would show them."""

import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

_WIDEST_LINE = 160


class UsageError(Exception):
    """The command cannot do its job, for a reason that lies outside the specs."""


@dataclass(frozen=True)
class SourceFile:
    """`name` is relative to the specs' folder, and so the same wherever the command runs."""

    path: Path
    name: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


@dataclass(frozen=True)
class Position:
    """Both count from 0."""

    file: SourceFile
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file.path}:{self.line + 1}:{self.column + 1}"


@dataclass(frozen=True)
class Problem:
    at: Position
    message: str

    def __str__(self) -> str:
        lines = self.at.file.lines
        line = lines[self.at.line] if self.at.line < len(lines) else ""
        start = max(0, self.at.column - _WIDEST_LINE + 40)
        shown = "".join(c if c.isprintable() else " " for c in line[start : start + _WIDEST_LINE])
        return f"{self.at}: {self.message}\n{shown}\n{' ' * (self.at.column - start)}^"


class SpecError(Exception):
    """One or more problems, in the order of their places."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        unique = {(p.at.file.name, p.at.line, p.at.column, p.message): p for p in problems}
        self.problems = [unique[key] for key in sorted(unique)]
        super().__init__("\n".join(map(str, self.problems)))


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of a message, if a known word is near."""
    near = get_close_matches(word[:100], sorted(known), n=1)
    return f"; did you mean {near[0]!r}?" if near else ""


def reporting(work: Callable[[], int]) -> int:
    """The exit status of some work. A mistake of the user's is printed, with no traceback."""
    try:
        return work()
    except SpecError as error:
        print(error, file=sys.stderr, flush=True)
    except (UsageError, OSError) as error:
        print(f"opsmith: {error}", file=sys.stderr, flush=True)
    return 1
