"""Rebuilds a graph from its leaves up, with some of its nodes replaced."""

from collections.abc import Callable, Iterable

from opsmith_runtime.formula.graph import Graph, Node, walk


def with_args(graph: Graph, node: Node, args: Iterable[Node]) -> Node:
    return graph.node(node.op, node.dtype, *args, value=node.value) if node.args else node


def rewritten(
    graph: Graph, roots: Iterable[Node], rule: Callable[[Node], Node]
) -> dict[Node, Node]:
    """What each node becomes. `rule` gets it with its arguments rewritten, and gives its value."""
    made: dict[Node, Node] = {}
    for node in walk(roots):
        made[node] = rule(with_args(graph, node, map(made.__getitem__, node.args)))
    return made
