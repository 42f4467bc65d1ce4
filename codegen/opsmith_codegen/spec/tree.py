"""YAML 1.2 documents as trees that keep each value's position."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from opsmith_codegen.problems import Position, Problem, SourceFile, SpecError

MAX_DEPTH = 64
MAX_VALUES = 2_000_000

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,400}|0o[0-7]{1,400}|0x[0-9a-fA-F]{1,400}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


@dataclass
class Tree:
    """A scalar, a list of trees or a mapping to trees. `size` counts what aliases repeat."""

    at: Position
    content: Any
    is_block_text: bool = False
    keys: dict[str, Position] = field(default_factory=dict)
    size: int = 1
    height: int = 0

    def plain(self) -> Any:
        if isinstance(self.content, dict):
            return {key: tree.plain() for key, tree in self.content.items()}
        if isinstance(self.content, list):
            return [tree.plain() for tree in self.content]
        return self.content

    def find(self, *path: str | int) -> Tree:
        """The tree at a path, or as near to it as the file goes. A name finds a list's item too."""
        tree = self
        for step in path:
            children = tree.content
            if isinstance(children, list):
                by_name = {t.content: t for t in children if isinstance(t.content, str)}
                children = dict(enumerate(children)) | by_name
            if isinstance(children, dict) and step in children:
                tree = children[step]
        return tree

    def key(self, *path: str | int) -> Position:
        """Where the last step of a path is written as a key, or else its value."""
        return self.find(*path[:-1]).keys.get(str(path[-1]), self.find(*path).at)

    def inside(self, offset: int) -> Position:
        """Where a character of this text is written, whatever its quotes, folds and indentation."""
        text, lines = str(self.content), self.at.file.lines
        line, column = (
            (self.at.line + 1, 0) if self.is_block_text else (self.at.line, self.at.column)
        )
        found = self.at
        for character in "".join(text[: offset + 1].split()):
            while line < len(lines) and (hit := lines[line].find(character, column)) < 0:
                line, column = line + 1, 0
            if line == len(lines):
                return self.at
            found, column = Position(self.at.file, line, hit), hit + 1
        return found


def documents(file: SourceFile, problems: list[Problem]) -> list[Tree]:
    """Raises SpecError if the file is not YAML. Lesser mistakes are added to `problems`."""
    try:
        return _Reader(file, problems).documents()
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        at = Position(file, mark.line, mark.column)
        raise SpecError([Problem(at, _explained(error, at))]) from None
    except yaml.reader.ReaderError as error:
        before = file.text[: file.text.find(chr(error.character))].split("\n")
        at = Position(file, len(before) - 1, len(before[-1]))
        raise SpecError([Problem(at, f"YAML does not allow U+{error.character:04X}")]) from None


def _explained(error: yaml.MarkedYAMLError, at: Position) -> str:
    line = "".join(at.file.lines[at.line : at.line + 1])
    if "\t" in line[: at.column + 1] and not line[: at.column].strip():
        return "YAML is indented with spaces, and this line has a tab"
    message = f"not valid YAML: {error.problem}" + (f" {error.context}" if error.context else "")
    if line.startswith("```"):
        return message + "; remove this Markdown fence"
    for number in reversed(range(max(0, at.line - 20), min(at.line + 1, len(at.file.lines)))):
        if "\xa0" in at.file.lines[number]:
            return message + f"; line {number + 1} has a no-break space (U+00A0)"
    if "mapping values are not allowed" in message:
        return message + "; put text that holds `: ` in quotes, or in a `|` block"
    return message


class _Reader:
    def __init__(self, file: SourceFile, problems: list[Problem]) -> None:
        self.file, self.problems = file, problems
        # From events, so that depth and size are refused before they cost anything.
        self.events: Iterator[Any] = yaml.parse(file.text, yaml.CSafeLoader)
        self.anchors: dict[str, Tree] = {}
        self.values = 0

    def documents(self) -> list[Tree]:
        return [self.tree(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent)]

    def tree(self, event: Any, depth: int) -> Tree:
        at = Position(self.file, event.start_mark.line, event.start_mark.column)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise SpecError([Problem(at, f"no finished anchor &{event.anchor} comes before")])
            tree = self.anchors[event.anchor]
            self.count(at, tree.size, depth + tree.height)
            return tree
        before = self.count(at, 1, depth)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            self.problems.append(Problem(at, f"a spec cannot use the tag {event.tag}"))
        if isinstance(event, yaml.ScalarEvent):
            is_plain = not event.style and event.tag is None
            content = _scalar(event.value) if is_plain else event.value
            tree = Tree(at, content, is_block_text=event.style in ("|", ">"))
        else:
            items = []
            while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
                items.append(self.tree(child, depth + 1))
            tree = Tree(at, items, height=1 + max((item.height for item in items), default=0))
            if isinstance(event, yaml.MappingStartEvent):
                if event.flow_style:
                    _refuse_cut_text(items)
                self.pair_up(tree, items)
        tree.size = self.values - before
        if event.anchor:
            self.anchors[event.anchor] = tree
        return tree

    def count(self, at: Position, values: int, depth: int) -> int:
        self.values += values
        if depth > MAX_DEPTH:
            raise SpecError([Problem(at, f"nested over {MAX_DEPTH} deep")])
        if self.values > MAX_VALUES:
            message = f"the file holds over {MAX_VALUES:,} values, with its aliases expanded"
            raise SpecError([Problem(at, message)])
        return self.values - values

    def pair_up(self, tree: Tree, items: list[Tree]) -> None:
        tree.content = {}
        written: dict[str, Position] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            name = key.content
            if not isinstance(name, str):
                self.problems.append(Problem(key.at, "a key must be text; put it in quotes"))
            elif name in written:
                message = f"the key {name!r} is already on line {written[name].line + 1}"
                self.problems.append(Problem(key.at, message))
            elif name == "<<":
                self.merge(tree, value)
            else:
                tree.content[name], tree.keys[name], written[name] = value, key.at, key.at

    def merge(self, tree: Tree, value: Tree) -> None:
        for source in value.content if isinstance(value.content, list) else [value]:
            if not isinstance(source.content, dict):
                self.problems.append(Problem(value.at, "`<<` merges only mappings"))
                continue
            for name, item in source.content.items():
                tree.content.setdefault(name, item)
                tree.keys.setdefault(name, source.keys[name])


def _refuse_cut_text(items: list[Tree]) -> None:
    """In `{x: f(a, b)}`, YAML sees the value `f(a` and then a key `b)` that has no value."""
    for value, after in zip(items[1::2], items[3::2], strict=False):
        text = value.content
        if isinstance(text, str) and text.count("(") > text.count(")") and after.content is None:
            message = "YAML split this expression at a comma; put it in quotes"
            raise SpecError([Problem(value.at, message)])


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0 if text[:2] in ("0o", "0x") else 10)
    if _FLOAT.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if _NOT_FINITE.fullmatch(text) else text
