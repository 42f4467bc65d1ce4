"""Values and text as Python source, laid out as ruff would."""

import math
import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

WIDTH = 88

_STRING_OR_MATH = re.compile(r"""(?P<string>"(\\.|[^"\\])*"|'(\\.|[^'\\])*')|\b_math\.""")


class Source(str):
    """Text that is code already."""


class Call(NamedTuple):
    function: str
    args: Sequence[Any] = ()
    keywords: Mapping[str, Any] = {}


def literal(value: Any, before: str = "", after: str = "", indent: int = 0) -> str:
    """`before`, the value and `after`, on one line if they fit, and else an item a line."""
    margin = " " * indent
    line = f"{margin}{before}{_flat(value)}{after}"
    parts = _parts(value)
    if len(line) <= WIDTH or parts is None or not parts[1]:
        return line
    opening, items, closing = parts
    lines = [literal(item, label, ",", indent + 4) for label, item in items]
    return "\n".join([f"{margin}{before}{opening}", *lines, f"{margin}{closing}{after}"])


def as_call(record: Any) -> Call:
    """The call that makes a NamedTuple, without the fields that have their default."""
    defaults, fields = record._field_defaults, record._asdict()
    return Call(
        type(record).__name__,
        [value for name, value in fields.items() if name not in defaults],
        {n: v for n, v in fields.items() if n in defaults and repr(v) != repr(defaults[n])},
    )


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """The brackets of a compound value, and between them each item with its label."""
    if isinstance(value, Call):
        keywords = [(f"{name}=", item) for name, item in value.keywords.items()]
        return f"{value.function}(", [*(("", arg) for arg in value.args), *keywords], ")"
    if isinstance(value, Mapping):
        return "{", [(f"{_flat(key)}: ", item) for key, item in value.items()], "}"
    if isinstance(value, list | tuple):
        opening, closing = ("[", "]") if isinstance(value, list) else ("(", ")")
        return opening, [("", item) for item in value], closing
    return None


def _flat(value: Any) -> str:
    if parts := _parts(value):
        opening, items, closing = parts
        text = ", ".join(label + _flat(item) for label, item in items)
        return opening + text + "," * (opening == "(" and len(items) == 1) + closing
    if isinstance(value, Source):
        return value
    if isinstance(value, str):
        text = repr(value)
        return f'"{text[1:-1]}"' if '"' not in value and text[0] == "'" else text
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (value < 0)}_math.{abs(value)}"
    return repr(value).replace("e+", "e")


def uses_math(*sources: str) -> bool:
    """Whether some literals need `import math as _math`, for an infinity or a NaN."""
    return any(with_numpy_constants(source) != source for source in sources)


def with_numpy_constants(source: str) -> str:
    """Literals with `np.inf` and `np.nan`, as documentation shows them."""
    return _STRING_OR_MATH.sub(lambda match: match["string"] or "np.", source)


def quoted(text: str) -> str:
    """Text as it must stand between triple double quotes."""
    escaped = "".join(c if c in "\n'" else repr(c)[1:-1] for c in text)
    escaped = escaped.replace('"""', '\\"\\"\\"')
    return escaped + " " if escaped.endswith('"') else escaped


def docstring(paragraphs: Iterable[str], indent: int = 4) -> str:
    """Each paragraph keeps its lines and their indentation; one that is too long is wrapped."""
    lines: list[str] = []
    for line in ('"""' + quoted("\n\n".join(p.strip("\n") for p in paragraphs if p))).split("\n"):
        margin = " " * (indent + len(line) - len(line.lstrip()))
        hanging = margin + "    " * line.startswith(" ")
        lines += textwrap.wrap(
            line.strip(),
            WIDTH - 3,
            initial_indent=margin,
            subsequent_indent=hanging,
            break_long_words=False,
            break_on_hyphens=False,
        ) or [""]
    return "\n".join(lines) + ('"""' if len(lines) == 1 else f'\n{" " * indent}"""')


def imports(homes: Mapping[str, str], used: Collection[str]) -> list[str]:
    """Sorted import statements for the used names, given each name's module."""
    statements = []
    for module in sorted(set(homes.values()), key=lambda name: (name.startswith("."), name)):
        names = [name for name, home in homes.items() if home == module and name in used]
        names.sort(key=lambda name: (not name.isupper(), name[0].islower(), name.lower()))
        line = f"from {module} import {', '.join(names)}"
        if len(line) > WIDTH:
            line = f"from {module} import (\n" + "".join(f"    {name},\n" for name in names) + ")"
        statements += [line] * bool(names)
    return statements


def definition(name: str, parameters: Iterable[str], returns: str = "") -> str:
    """The `def` line, or lines, of a function."""
    ending = f" -> {returns}:" if returns else ":"
    return literal(Call(name, list(map(Source, parameters))), "def ", ending)
