"""An op's parameters as Python spells them, for its functions and its documentation."""

from typing import NamedTuple

from opsmith_codegen.outputs.python import literal
from opsmith_runtime.attr_types import TYPES
from opsmith_runtime.schema import REQUIRED, Attr, Schema


class Parameter(NamedTuple):
    name: str
    annotation: str
    default: str | None


def parameters(schema: Schema, array: str, *, typed: bool, out: str | None = None) -> list[str]:
    """`array` is an input's type, and `out` that of the keyword of that name, if there is one."""
    listed = [
        Parameter(
            "*" * spec.variadic + spec.name,
            (f"_t.Sequence[{array}]" if spec.list and not spec.variadic else array)
            + " | None" * spec.optional,
            "None" if spec.optional else None,
        )
        for spec in schema.inputs
    ]
    listed += map(_attr, schema.attrs)
    spelled: list[str] = []
    after_default = False
    for each in [*listed, *([Parameter("out", f"{out} | None", "None")] if out else [])]:
        by_name = each.name == "out" or (after_default and each.default is None)
        if by_name and not any(text.startswith("*") for text in spelled):
            spelled.append("*")
        after_default |= each.default is not None
        text = f"{each.name}: {each.annotation}" if typed else each.name
        equals = " = " if typed else "="
        spelled.append(text if each.default is None else text + equals + each.default)
    return spelled


def is_literal(attr: Attr) -> bool:
    """Whether its annotation lists its choices."""
    return bool(attr.choices) and attr.types == ("str",)


def _attr(attr: Attr) -> Parameter:
    # Annotations go through the module `_t`, since an op or an attr may be named `int` or `list`.
    types = list(dict.fromkeys(f"_t.{TYPES[name].annotation}" for name in attr.types))
    if is_literal(attr):
        types = [f"_Literal[{', '.join(map(literal, attr.choices or ()))}]"]
    default = None if attr.default is REQUIRED else literal(attr.default)
    return Parameter(attr.name, " | ".join(types + ["None"] * attr.takes_none), default)


def constraints(attr: Attr) -> str:
    """What an attr takes beyond its type, in words."""
    words = [] if attr.choices is None else [f"One of {', '.join(map(literal, attr.choices))}."]
    words += [] if attr.min is None else [f"At least {attr.min}."]
    words += [] if attr.max is None else [f"At most {attr.max}."]
    return " ".join(words)
