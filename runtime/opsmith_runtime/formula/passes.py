"""The passes that a program makes over each row, and what each computes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opsmith_runtime.formula.graph import Node, Program, walk

_MOST_CACHED = 4


class Pass(NamedTuple):
    """`nodes` vary along the row, and are in order. `fixed` are those that they use and that don't.

    A costly node that a later pass needs too is saved for it, and is then among its `restored`.
    """

    reductions: list[Node]
    outputs: list[int]
    nodes: list[Node]
    fixed: list[Node]
    restored: list[Node]


def passes_of(
    program: Program, roles: Sequence[str], is_costly: Callable[[Node], bool], *, caches: bool
) -> list[Pass]:
    """All outputs are written in the last pass, so that one may replace an input."""
    depth: dict[Node, int] = {}
    for node in program.nodes():
        depth[node] = max((depth[arg] for arg in node.args), default=0) + node.reduces
    along = [number for number, role in enumerate(roles) if role != "row"]
    count = max([*depth.values(), *(depth[program.outputs[number]] + 1 for number in along)])

    passes: list[Pass] = []
    costly: list[Node] = []

    def inside(node: Node) -> Sequence[Node]:
        return node.args if node.indices and node not in costly else ()

    for level in range(1, count + 1):
        reductions = [node for node in depth if node.reduces and depth[node] == level]
        outputs = along if level == count else []
        roots = [node.args[0] for node in reductions] + [program.outputs[n] for n in outputs]
        needed = walk(roots, inside)
        nodes = [node for node in needed if node.indices and node not in costly]
        restored = [node for node in needed if node in costly]
        passes.append(
            Pass(reductions, outputs, nodes, [n for n in needed if not n.indices], restored)
        )
        if caches:
            costly += filter(is_costly, nodes)
            del costly[_MOST_CACHED:]
    return passes


def cached_nodes(passes: Sequence[Pass]) -> list[Node]:
    return list(dict.fromkeys(node for each in passes for node in each.restored))
