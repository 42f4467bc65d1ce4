"""A signature such as `(n),(n)->(n)`: the trailing dimensions of each input and output."""

import ast
import operator
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from opsmith_runtime import rules
from opsmith_runtime.errors import ShapeError
from opsmith_runtime.schema import Schema

_ARITHMETIC: dict[type[ast.AST], Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_LONGEST_SIZE = 200


class Signature(NamedTuple):
    """Each size is a name, a number or arithmetic on them."""

    inputs: tuple[tuple[str, ...], ...]
    outputs: tuple[tuple[str, ...], ...]


@cache
def parse(text: str) -> Signature:
    """Raises ValueError."""
    sides = text.split("->")
    if len(sides) != 2:
        raise ValueError("expected the inputs' sizes, `->` and the outputs', as in (n),(n)->()")
    return Signature(*map(_groups, sides))


def of(schema: Schema) -> Signature:
    """An op's signature. Without one, no input or output has dimensions in it."""
    if schema.signature is None:
        return Signature(((),) * len(schema.inputs), ((),) * len(schema.outputs))
    return parse(schema.signature)


def _groups(side: str) -> tuple[tuple[str, ...], ...]:
    groups, sizes, size, depth = [], [], "", 0
    for character in "".join(side.split()):
        if depth == 1 and character in ",)":
            sizes += [_size(size)] if size or character == "," else []
            size = ""
        elif depth:
            size += character
        elif character not in "(,":
            raise ValueError(f"expected sizes in parentheses, not {character!r}")
        depth += (character == "(") - (character == ")")
        if character == ")" and not depth:
            groups.append(tuple(sizes))
            sizes = []
    if depth:
        raise ValueError("a parenthesis is not closed")
    return tuple(groups)


def _size(text: str) -> str:
    try:
        tree = ast.parse(text, mode="eval").body if len(text) <= _LONGEST_SIZE else None
    except (SyntaxError, ValueError):
        tree = None
    allowed = (ast.BinOp, ast.Name, ast.Load, *_ARITHMETIC)
    if tree is None or not all(
        isinstance(node, allowed) or type(getattr(node, "value", None)) is int
        for node in ast.walk(tree)
    ):
        raise ValueError(f"{text!r} is not a size: use names, whole numbers and + - * // %")
    return ast.unparse(tree)


def names_in(size: str) -> list[str]:
    return re.findall(r"\b[^\W\d]\w*", size)


def bind(
    schema: Schema, shapes: Sequence[Sequence[Any] | None], attrs: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The broadcast leading dimensions and each size's value, from the shapes of the inputs."""
    signature = of(schema)
    sizes: dict[str, Any] = {}
    sources: dict[str, str] = {}
    leading = []
    for spec, core, shape in zip(schema.inputs, signature.inputs, shapes, strict=True):
        if shape is None:
            continue
        if len(shape) < len(core):
            raise ShapeError(f"{spec.name} has shape {shape}, and needs (..., {', '.join(core)})")
        leading.append(tuple(shape[: len(shape) - len(core)]))
        for name, size in zip(core, shape[len(shape) - len(core) :], strict=True):
            if name.isdecimal() or name in attrs:
                sizes[name], sources[name] = (
                    value_of(name, attrs),
                    f"it must be {value_of(name, attrs)}",
                )
            if name not in sizes or (rules.known(size) and not rules.known(sizes[name])):
                sizes[name], sources[name] = size, f"{spec.name} has shape {shape}"
            elif rules.known(size) and size != sizes[name]:
                raise ShapeError(
                    f"{spec.name} has shape {shape}, with {name} = {size}, but {sources[name]}"
                )
    computed = [
        size
        for core in signature.inputs
        for size in core
        if size in sizes and not size.isidentifier()
    ]
    for size in computed:
        wanted = value_of(size, {**attrs, **{name: sizes[name] for name in sizes if name != size}})
        if rules.known(wanted) and rules.known(sizes[size]) and wanted != sizes[size]:
            raise ShapeError(f"{sources[size]}, but {size} is {wanted}")
        sizes[size] = wanted if rules.known(wanted) else sizes[size]
    for size in (size for core in signature.outputs for size in core):
        sizes[size] = value_of(size, {**attrs, **sizes})
        if rules.known(sizes[size]) and sizes[size] < 0:
            raise ShapeError(f"the size {size} is {sizes[size]}, for shapes {list(shapes)}")
    return rules.broadcast_shapes(leading), sizes


def value_of(size: str, values: Mapping[str, Any]) -> Any:
    def evaluate(node: Any) -> Any:
        if isinstance(node, ast.BinOp):
            return _ARITHMETIC[type(node.op)](evaluate(node.left), evaluate(node.right))
        return values[node.id] if isinstance(node, ast.Name) else node.value

    try:
        return values[size] if size in values else evaluate(ast.parse(size, mode="eval").body)
    except ZeroDivisionError:
        raise ShapeError(f"the size {size} divides by zero") from None
