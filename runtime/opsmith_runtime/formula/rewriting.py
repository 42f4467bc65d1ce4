"""Rebuilds a graph from its leaves up, with some of its nodes replaced."""

from collections.abc import Callable, Iterable

from opsmith_runtime.formula.graph import Graph, Node, Program, walk


def with_args(graph: Graph, node: Node, args: Iterable[Node]) -> Node:
    return graph.node(node.op, node.dtype, *args, value=node.value) if node.args else node


def rewritten(
    program: Program, rule: Callable[[Node], Node], keeps: Callable[[Node], bool] = lambda _: False
) -> Program:
    """`rule` gets each node with its arguments rewritten, and gives what is to stand for it.

    A node that it `keeps` stays as it is, with all that it is made of.
    """
    made: dict[Node, Node] = {}
    for node in walk([*program.outputs, *program.trusted, *(g.key for g in program.groupings)]):
        args = map(made.__getitem__, node.args)
        made[node] = node if keeps(node) else rule(with_args(program.graph, node, args))
    return program._replace(
        outputs=tuple(made[node] for node in program.outputs),
        groupings=tuple(each._replace(key=made[each.key]) for each in program.groupings),
        trusted=tuple(made[node] for node in program.trusted),
    )
