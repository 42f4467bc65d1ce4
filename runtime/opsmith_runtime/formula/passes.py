"""The passes that a program makes over each row, and what each computes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opsmith_runtime.formula.graph import Node, Program, walk
from opsmith_runtime.formula.second_routes import eager_args, guard_of

_MOST_CACHED = 4


class Pass(NamedTuple):
    """`nodes` vary along the row, and are in order. `fixed` are those that they use and that don't.

    A costly node that a later pass needs too is saved for it, and is then among its `restored`.
    Only the `eager` nodes are needed in every row. A pass with a `guard` serves a second route, and
    can be skipped in a row where that is false.
    """

    reductions: list[Node]
    outputs: list[int]
    nodes: list[Node]
    fixed: list[Node]
    restored: list[Node]
    eager: list[Node]
    guard: Node | None


def passes_of(
    program: Program, roles: Sequence[str], is_costly: Callable[[Node], bool], *, caches: bool
) -> list[Pass]:
    """All outputs are written in the last pass, so that one may replace an input."""
    # A guarded pass lies between the others, so that it splits none of them.
    place: dict[Node, tuple[int, int]] = {}
    for node in program.nodes():
        level, detour = max((place[arg] for arg in node.args), default=(0, 0))
        if node.reduces:
            level, detour = (level, detour + 1) if guard_of(node) else (level + 1, 0)
        place[node] = level, detour
    along = [number for number, role in enumerate(roles) if role != "row"]
    groups: dict[tuple[tuple[int, int], Node | None], list[Node]] = {}
    for node in (node for node in place if node.reduces):
        groups.setdefault((place[node], guard_of(node)), []).append(node)
    ends = [(place[program.outputs[number]][0] + 1, 0) for number in along]
    last = max([*ends, *((level + bool(detour), 0) for level, detour in place.values())])
    if along:
        groups.setdefault((last, None), [])

    passes: list[Pass] = []
    costly: list[Node] = []

    def inside(node: Node) -> Sequence[Node]:
        return node.args if node.indices and node not in costly else ()

    for (at, guard), reductions in sorted(groups.items(), key=lambda group: group[0][0]):
        outputs = along if at == last else []
        roots = [node.args[0] for node in reductions] + [program.outputs[n] for n in outputs]
        needed = walk(roots, inside)
        nodes = [node for node in needed if node.indices and node not in costly]
        restored = [node for node in needed if node in costly]
        fixed = [node for node in needed if not node.indices]
        usual = set(walk(roots, lambda node: eager_args(node) if inside(node) else ()))
        eager = [node for node in nodes if node in usual]
        passes.append(Pass(reductions, outputs, nodes, fixed, restored, eager, guard))
        if caches and guard is None:
            costly += filter(is_costly, eager)
            del costly[_MOST_CACHED:]
    return passes


def cached_nodes(passes: Sequence[Pass]) -> list[Node]:
    return list(dict.fromkeys(node for each in passes for node in each.restored))
