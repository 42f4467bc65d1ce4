"""From spec files to declarations."""

import os
import typing
from collections.abc import Iterator, Mapping
from dataclasses import replace
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from opsmith_codegen.problems import (
    Position,
    Problem,
    SourceFile,
    SpecError,
    UsageError,
    suggestion,
)
from opsmith_codegen.spec import extending, model
from opsmith_codegen.spec.declarations import Declaration, Export
from opsmith_codegen.spec.tree import Tree, documents

MAX_FILE_BYTES = 16 << 20

_FILE_KEYS = {"ops", "defaults", "exports"}
_EXPECTED = {
    "string_type": "text",
    "bool_type": "true or false",
    "int_type": "a number",
    "float_type": "a number",
    "tuple_type": "a list",
    "dict_type": "a mapping",
    "mapping_type": "a mapping",
    "model_type": "a mapping",
}


class Specs(NamedTuple):
    declarations: list[Declaration]
    exports: list[Export]
    extensions: list[extending.Extension]


def spec_paths(specs: Path) -> list[Path]:
    """A file, or the YAML files in a folder and below it, hidden ones apart."""
    if not specs.is_dir():
        if not specs.exists():
            raise UsageError(f"there is no spec file or folder {specs}")
        return [specs]
    found = [
        path
        for path in specs.rglob("*")
        if path.suffix.lower() in (".yaml", ".yml")
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(specs).parts)
    ]
    if not found:
        raise UsageError(f"there is no .yaml or .yml file in {specs}")
    return sorted(found, key=Path.as_posix)


def read(specs: Path, problems: list[Problem]) -> Specs:
    """The ops whose keys are well formed. What is wrong with the others goes to `problems`."""
    declarations: list[Declaration] = []
    exports: list[Export] = []
    extensions: list[extending.Extension] = []
    library: dict[str, Declaration] = {}
    for path in spec_paths(specs):
        name = path.relative_to(specs).as_posix() if specs.is_dir() else path.name
        # The name goes into generated files, which must not depend on the locale.
        name = os.fsencode(name).decode(errors="replace")
        try:
            trees = documents(_source(path, name), problems)
        except SpecError as error:
            problems += error.problems
            continue
        exports += [export for document in trees for export in _exports(document, problems)]
        for tree in (op for document in trees for op in _ops(document, problems)):
            extends = isinstance(tree.content, dict) and "extends" in tree.content
            try:
                if extends:
                    extensions.append(extending.declared(tree, library))
                else:
                    op = model.Op.model_validate(tree.plain())
                    declarations.append(Declaration(op, tree, library))
            except SpecError as error:
                problems += error.problems
            except ValidationError as error:
                record = model.Extension if extends else model.Op
                problems += [_problem(tree, record, detail) for detail in error.errors()]
    library |= {name: d for d in declarations for name in (d.op.name, *d.op.aliases)}
    return Specs(declarations, exports, extensions)


def _source(path: Path, name: str) -> SourceFile:
    if path.stat().st_size > MAX_FILE_BYTES:
        start = Position(SourceFile(path, name, ""), 0, 0)
        raise SpecError([Problem(start, f"the file is over {MAX_FILE_BYTES >> 20} MiB; split it")])
    try:
        return SourceFile(path, name, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        before = SourceFile(path, name, error.object[: error.start].decode())
        at = Position(before, len(before.lines) - 1, len(before.lines[-1]))
        raise SpecError([Problem(at, "the file is not UTF-8; save it in that encoding")]) from None


def _ops(document: Tree, problems: list[Problem]) -> Iterator[Tree]:
    """Each op of a document, with the defaults that it inherits."""
    ops, defaults = document, Tree(document.at, {})
    if isinstance(document.content, dict) and document.content.keys() & {"ops", "exports"}:
        ops = document.content.get("ops", Tree(document.at, None))
        defaults = document.content.get("defaults", defaults)
        for key in document.content.keys() - _FILE_KEYS:
            message = f"unknown key {key!r}{suggestion(key, _FILE_KEYS)}"
            problems.append(Problem(document.keys[key], message))
    if not isinstance(defaults.content, dict):
        problems.append(Problem(defaults.at, "expected a mapping of the keys that ops inherit"))
    elif isinstance(ops.content, list):
        for op in ops.content:
            yield _inheriting(op, defaults) if isinstance(op.content, dict) else op
    elif ops.content is not None:
        message = "expected a list of ops, each starting with `- name:`, or a mapping with `ops`"
        problems.append(Problem(ops.at, message))


def _exports(document: Tree, problems: list[Problem]) -> Iterator[Export]:
    modules = document.content.get("exports") if isinstance(document.content, dict) else None
    if modules is None:
        return
    if not isinstance(modules.content, dict):
        problems.append(Problem(modules.at, "expected a mapping from a module to a list of names"))
        return
    for module, names in modules.content.items():
        if not all(
            p.isascii() and p.isidentifier() and not iskeyword(p) for p in module.split(".")
        ):
            problems.append(Problem(modules.keys[module], f"{module!r} is not a module's name"))
            continue
        for name in names.content if isinstance(names.content, list) else [names]:
            if isinstance(name.content, str):
                yield Export(name.content, module, name.at)
            else:
                problems.append(Problem(name.at, f"expected a name, not {name.plain()!r:.60}"))


def _inheriting(op: Tree, defaults: Tree) -> Tree:
    # An op's own kernel replaces the default one, of either kind.
    dropped = {"formula", "body"} if op.content.keys() & {"formula", "body"} else set()
    if "extends" in op.content:
        dropped |= defaults.content.keys() - model.Extension.model_fields.keys()
    inherited = {key: tree for key, tree in defaults.content.items() if key not in dropped}
    return replace(op, content=inherited | op.content, keys=defaults.keys | op.keys)


def _problem(tree: Tree, record: type[model.Record], detail: Mapping[str, Any]) -> Problem:
    path, kind = detail["loc"], detail["type"]
    if kind == "extra_forbidden":
        known = _keys_at(record, path[:-1])
        ending = suggestion(path[-1], known) or f"; there are {', '.join(known)}"
        return Problem(tree.key(*path), f"unknown key {path[-1]!r}{ending}")
    if kind == "missing" and isinstance(path[-1], str):
        return Problem(tree.find(*path[:-1]).at, f"the key {path[-1]!r} is missing")
    at = tree.key(*path[:-1]) if path[-1:] == ("[key]",) else tree.find(*path).at
    if kind == "value_error":
        return Problem(at, str(detail["ctx"]["error"]))
    if kind in _EXPECTED:
        return Problem(at, f"expected {_EXPECTED[kind]}, not {detail['input']!r:.60}")
    if kind in ("too_short", "too_long", "missing"):
        return Problem(
            at, "the list has too " + ("many" if kind == "too_long" else "few") + " items"
        )
    return Problem(at, detail["msg"].replace("Input should be", "expected"))


def _keys_at(top: type[model.Record], path: tuple[str | int, ...]) -> list[str]:
    record = _record_in(top.model_fields[str(path[0])].annotation) if path else top
    return list(record.model_fields)


def _record_in(annotation: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, model.Record):
        return annotation
    return next(filter(None, map(_record_in, typing.get_args(annotation))), None)
