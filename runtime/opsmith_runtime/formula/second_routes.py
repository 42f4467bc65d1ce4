"""Keeps the work for a condition marked `_rarely` away from the rows where it does not hold.

In `scale = s if _rarely(c) else 1; out = sqrt(sum((x * scale) ** 2)) / scale`, the *usual* value of
`out` is `sqrt(sum(x ** 2))`. Unswitching gives `_second_route(c, out, usual)`, whose first branch a
kernel computes only when some lane needs it. A reduction that only this branch uses takes its terms
as `_guarded(c, term)`, so that its pass over the row can be skipped. Both are the plain choice to a
backend that does neither.

Only `composites` marks a condition so. The usual value must be right whenever nothing overflowed or
underflowed on the way to it, since the plain form goes by that alone.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

from opsmith_runtime.dtypes import HALVES
from opsmith_runtime.formula.graph import Index, Node, Program, needs, walk
from opsmith_runtime.formula.rewriting import rewritten, with_args


def guard_of(reduction: Node) -> Node | None:
    """The condition without which a reduction's result is never used."""
    (operand,) = reduction.args
    return operand.args[0] if operand.op == "_guarded" else None


def eager_args(node: Node) -> Sequence[Node]:
    """Its arguments, but for one that is computed on demand."""
    return node.args[::2] if node.op == "_second_route" else node.args


def eager_needs(node: Node) -> Sequence[Node]:
    return needs(node) if node.bound else eager_args(node)


@lru_cache(maxsize=4096)
def usual_nodes(program: Program) -> Sequence[Node]:
    """Those of an unswitched program that its cost follows."""
    return walk(program.outputs, eager_args)


@lru_cache(maxsize=4096)
def usual(program: Program) -> Program:
    """The program for when no rare condition holds."""
    if not _first_markers(program):
        return program
    never = program.graph.node("const", "bool", value=False)
    return rewritten(program, lambda node: never if node.op == "_rarely" else _folded(node))


@lru_cache(maxsize=4096)
def always_scaled(program: Program) -> Program:
    """With every row scaled by `safe_scale`, which saves the passes that tell if it must be."""

    def scaled(node: Node) -> Node:
        is_scale = node.op == "where" and (node.args[0].op, node.args[1].op) == ("_rarely", "_exp2")
        return node.args[1] if is_scale else node

    return rewritten(program, scaled)


@lru_cache(maxsize=4096)
def unswitched(program: Program) -> Program:
    while markers := _first_markers(program):
        program = _unswitched(program, markers)
    return program


def _folded(node: Node) -> Node:
    """Without a choice that is settled, or a factor of 1."""

    def is_one(arg: Node) -> bool:
        return arg.op == "const" and arg.value == 1

    if node.op == "where" and node.args[0].op == "const":
        return node.args[1 if node.args[0].value else 2]
    if node.op in ("multiply", "divide") and node.dtype.startswith("float"):
        if is_one(node.args[1]):
            return node.args[0]
        if node.op == "multiply" and is_one(node.args[0]):
            return node.args[1]
    return node


def _ends_the_row(node: Node, row: frozenset[Index]) -> bool:
    """Whether it combines several rows, so that no one row's condition speaks for it."""
    return not row.isdisjoint(node.bound)


def _first_markers(program: Program) -> list[Node]:
    """Those with the first one's indices that can all be decided before any second route."""
    markers = [node for node in program.nodes() if node.op == "_rarely"]
    if not markers:
        return []
    row, marked, late = markers[0].indices, set(markers), set[Node]()
    for node in program.nodes():
        if not marked.isdisjoint(node.args):
            marked.add(node)
        if not late.isdisjoint(node.args) or (node in marked and _ends_the_row(node, row)):
            late.add(node)
    return [node for node in markers if node.indices == row and node not in late]


def _unswitched(program: Program, markers: Sequence[Node]) -> Program:
    graph, row = program.graph, markers[0].indices
    never = graph.node("const", "bool", value=False)
    # The nodes that depend on a marker of their own row.
    switched = set(markers)
    for node in program.nodes():
        if not switched.isdisjoint(node.args) and not _ends_the_row(node, row):
            switched.add(node)
    # Each of those as it is written, and its usual value.
    full: dict[Node, Node] = {}
    quick: dict[Node, Node] = {}

    def add_versions(node: Node, other: Callable[[Node], Node]) -> None:
        whole, short = (
            with_args(graph, node, [known.get(arg) or other(arg) for arg in node.args])
            for known in (full, quick)
        )
        is_marker = node in markers
        full[node] = whole.args[0] if is_marker else whole
        quick[node] = never if is_marker else _folded(short)

    for node in filter(switched.__contains__, walk(markers)):
        add_versions(node, lambda arg: arg)
    conditions = [quick.get(marker.args[0], marker.args[0]) for marker in markers]
    is_rare = reduce(lambda a, b: graph.node("bitwise_or", "bool", a, b), conditions)

    def route(rare: Node, otherwise: Node) -> Node:
        return graph.node("_second_route", rare.dtype, is_rare, rare, otherwise)

    made: dict[Node, Node] = {}
    for node in program.nodes():
        if node in switched:
            add_versions(node, made.__getitem__)
        made[node] = with_args(graph, node, map(made.__getitem__, node.args))
        is_of_row = node.reduces or (node.indices == row and node.dtype not in HALVES)
        if node in switched and is_of_row and node.op != "loop":
            made[node] = route(full[node], quick[node])
        elif node.op == "where" and node.args[0] in markers:  # A choice for each element.
            made[node] = route(made[node], made[node.args[2]])
    return _with_guards(program, [made[node] for node in program.outputs], is_rare)


def _with_guards(program: Program, outputs: Sequence[Node], is_rare: Node) -> Program:
    graph = program.graph

    def when_usual(node: Node) -> Sequence[Node]:
        is_ours = node.op == "_second_route" and node.args[0] is is_rare
        return eager_args(node) if is_ours else node.args

    needed, made = set(walk(outputs, when_usual)), dict[Node, Node]()
    for node in walk(outputs):
        args = [made[arg] for arg in node.args]
        is_skipped = node.reduces and node not in needed and is_rare.indices <= node.indices
        if is_skipped and guard_of(node) is None:
            args = [graph.node("_guarded", args[0].dtype, is_rare, *args)]
        made[node] = with_args(graph, node, args)
    return program._replace(outputs=tuple(made[node] for node in outputs))
