"""Takes costly work on broadcast inputs out of an elementwise program, to do it once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from opsmith_runtime.dtypes import COMPLEX, HALVES
from opsmith_runtime.formula.graph import Node, Program, walk
from opsmith_runtime.formula.primitives import is_costly
from opsmith_runtime.schema import MAX_OPERANDS


class Hoisted(NamedTuple):
    """`early` takes some of the inputs, at `slots`. `rest` takes them all, and then its outputs."""

    early: Program
    slots: list[int]
    rest: Program


@lru_cache(maxsize=4096)
def hoisted(program: Program, small: frozenset[int]) -> Hoisted | None:
    """`small` are the inputs that repeat many times. None if there is nothing to gain."""
    graph, nodes = program.graph, program.nodes()
    varying: set[Node] = set()
    costly: set[Node] = set()
    for node in nodes:
        if (node.op == "input" and node.value not in small) or not varying.isdisjoint(node.args):
            varying.add(node)
        elif is_costly(node.op) or not costly.isdisjoint(node.args):
            costly.add(node)
    used = [*program.outputs, *(arg for node in nodes if node in varying for arg in node.args)]
    cuts = tuple(
        dict.fromkeys(n for n in used if n in costly and n.dtype not in (*HALVES, *COMPLEX))
    )
    count = len(program.inputs)
    if not cuts or count + len(cuts) + len(program.outputs) > MAX_OPERANDS:
        return None

    def rebuilt(roots: Sequence[Node], made: dict[Node, Node]) -> tuple[Node, ...]:
        for node in walk(roots, lambda node: () if node in made else node.args):
            if node not in made:
                args = [made[arg] for arg in node.args]
                made[node] = graph.node(node.op, node.dtype, *args, value=node.value)
        return tuple(made[root] for root in roots)

    def as_inputs(some: Sequence[Node], first: int) -> dict[Node, Node]:
        return {n: graph.node("input", n.dtype, value=at) for at, n in enumerate(some, first)}

    read = [node for node in walk(cuts) if node.op == "input"]
    early = Program(graph, tuple(n.dtype for n in read), rebuilt(cuts, as_inputs(read, 0)))
    inputs = (*program.inputs, *(node.dtype for node in cuts))
    rest = Program(graph, inputs, rebuilt(program.outputs, as_inputs(cuts, count)))
    return Hoisted(early, [node.value for node in read], rest)
