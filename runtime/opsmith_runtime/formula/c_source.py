"""A program, lowered for `c`, as statements or as a function in the C of CUDA and its like.

No integer operation here is undefined: arithmetic wraps in an unsigned type, and the primitives'
definitions guard division, shifts and conversions from floats.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.dtypes import HALVES, KIND
from opsmith_runtime.formula.graph import Node, Program
from opsmith_runtime.formula.lowering import lower, operand_kind
from opsmith_runtime.formula.primitives import PRIMITIVES

_INTEGER_POWER = """\
{qualifier} {U} integer_power({U} base, {U} exponent) {{
  {U} product = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) product *= base;
  return product;
}}
"""


class Dialect(NamedTuple):
    """What differs between the languages.

    `types` has a name for each real dtype; a half float's is that of its bits. `qualifier` goes
    before a function. The language must also have `INFINITY`, `NAN`, C's math functions for both
    float widths under one name, and `float32_from_H`, `H_from_float32` and `H_from_float64` for
    each half float `H`. It must not contract a product and a sum.
    """

    types: Mapping[str, str]
    qualifier: str

    def stored(self, dtype: str) -> str:
        """The type in memory, where any byte but 0 is a true bool."""
        return self.types["uint8" if dtype == "bool" else dtype]


def function(name: str, program: Program, dialect: Dialect) -> str:
    """A function for one element. It takes the inputs, pointers to the outputs, and the params."""
    nodes, params = program.nodes(), program.params()
    given = {node: f"x{node.value}" for node in nodes if node.op == "input"}
    given |= {node: f"p{index}" for index, node in enumerate(params)}
    parameters = [
        *(f"{dialect.stored(dtype)} x{index}" for index, dtype in enumerate(program.inputs)),
        *(f"{dialect.stored(node.dtype)} *y{index}" for index, node in enumerate(program.outputs)),
        *(f"{dialect.stored(node.dtype)} {given[node]}" for node in params),
    ]
    names = {node: f"v{index}" for index, node in enumerate(nodes)}
    lines = statements(nodes, names, given, dialect)
    lines += [f"*y{index} = {names[node]};" for index, node in enumerate(program.outputs)]
    body = "".join(f"  {line}\n" for line in lines)
    head = f"{dialect.qualifier} void {name}({', '.join(parameters)})"
    return f"{support(nodes, dialect)}{head} {{\n{body}}}\n"


def support(nodes: Iterable[Node], dialect: Dialect) -> str:
    """The functions that the nodes' statements call and that the language lacks."""
    return "".join(f"{text}\n" for text in dict.fromkeys(_called(nodes, dialect)))


def _called(nodes: Iterable[Node], dialect: Dialect) -> Iterator[str]:
    for node in nodes:
        if node.op == "_power":
            yield _INTEGER_POWER.format(qualifier=dialect.qualifier, U=dialect.types["uint64"])
        elif node.op == "branch":
            program = lower(node.value.program, "c")
            yield from _called(program.nodes(), dialect)
            yield _subprogram(node.value.name, program, dialect)


def _subprogram(name: str, program: Program, dialect: Dialect) -> str:
    nodes, types, (result,) = program.nodes(), dialect.types, program.outputs
    given = {node: f"x{node.value}" for node in nodes if node.op == "input"}
    names = {node: f"v{index}" for index, node in enumerate(nodes)}
    lines = [*statements(nodes, names, given, dialect), f"return {names[result]};"]
    parameters = ", ".join(f"{types[dtype]} x{index}" for index, dtype in enumerate(program.inputs))
    body = "".join(f"  {line}\n" for line in lines)
    return f"{dialect.qualifier} {types[result.dtype]} {name}({parameters}) {{\n{body}}}\n"


def statements(
    nodes: Iterable[Node], names: Mapping[Node, str], given: Mapping[Node, str], dialect: Dialect
) -> list[str]:
    """A declaration for each node. `given` has the expression of any that comes from outside."""
    return [
        f"const {dialect.types[node.dtype]} {names[node]} ="
        f" {given.get(node) or _expression(node, [names[arg] for arg in node.args], dialect)};"
        for node in nodes
    ]


def on_demand(
    choice: Node, rare_lines: Iterable[str], names: Mapping[Node, str], dialect: Dialect
) -> list[str]:
    """Declares a `_second_route`. `rare_lines` declare what only its first branch needs."""
    is_rare, rare, usual = (names[arg] for arg in choice.args)
    return [
        f"{dialect.types[choice.dtype]} {names[choice]} = {usual};",
        f"if ({is_rare}) {{",
        *(f"  {line}" for line in (*rare_lines, f"{names[choice]} = {rare};")),
        "}",
    ]


def _expression(node: Node, args: list[str], dialect: Dialect) -> str:
    if node.op == "const":
        return literal(node.value, node.dtype)
    if node.op == "cast":
        source = node.args[0].dtype
        if source in HALVES or node.dtype in HALVES:
            return f"{node.dtype}_from_{source}({args[0]})"
        return f"({dialect.types[node.dtype]}){args[0]}"
    if node.op == "branch":
        return f"{args[0]} ? {node.value.name}({', '.join(args[2:])}) : {args[1]}"
    primitive = PRIMITIVES[node.op]
    spelling = primitive.spelling("c", operand_kind(node))
    assert spelling is not None, f"{node.op} is not lowered"
    # C would promote a narrower unsigned type to int, which can overflow.
    unsigned = dialect.types["uint64" if dtypes.itemsize(node.dtype) == 8 else "uint32"]
    return spelling.format(U=unsigned, **dict(zip(primitive.params.split(), args, strict=True)))


def literal(value: float, dtype: str) -> str:
    if KIND[dtype] in "bu":
        return f"{value:d}u"
    if KIND[dtype] == "i":
        # C reads a minus sign and a positive number, which for the least int64 is too large.
        return f"{value + 1} - 1" if value == -(2**63) else str(value)
    with np.errstate(over="ignore"):
        rounded = float(dtypes.named(dtype).type(value))
    if math.isfinite(rounded):
        return repr(rounded) + "f" * (dtype == "float32")
    return "-" * (math.copysign(1, rounded) < 0) + ("NAN" if math.isnan(rounded) else "INFINITY")
