"""What can be told of a weak value: one made of literals, attrs, sizes and indices alone."""

from collections.abc import Sequence

from opsmith_runtime import dtypes
from opsmith_runtime.formula import host
from opsmith_runtime.formula.graph import Graph, Node, walk


def _branches(node: Node) -> Sequence[Node]:
    return node.args[1:] if node.op == "where" else ()


def is_choice(node: Node, dtype: str) -> bool:
    """Whether it only chooses among attrs, and literals that `dtype` holds, and no size."""

    def fits(leaf: Node) -> bool:
        if leaf.op == "const":
            return dtypes.fits(leaf.value, dtype)
        return not any(
            each.op == "attr" and type(each.value) is tuple for each in walk([leaf.value])
        )

    return all(
        each.op in ("const", "param") and (dtypes.KIND[dtype] not in "iu" or fits(each))
        for each in walk([node], _branches)
        if each.op != "where"
    )


def choice_in(graph: Graph, node: Node, dtype: str) -> Node:
    """A choice with its numbers converted, so that no element needs to be."""
    made: dict[Node, Node] = {}
    for each in walk([node], _branches):
        branches = [made[branch] for branch in _branches(each)]
        value = host.convert(each.value, dtype) if each.op == "const" else each.value
        made[each] = graph.node(each.op, dtype, *each.args[:1], *branches, value=value)
    return made[node]


def is_signed(node: Node) -> bool:
    """Whether an integer is written with a minus, as `i - n // 2` is."""

    def inside(each: Node) -> Sequence[Node]:
        if each.op == "param":
            return [each.value]
        return () if each.op in ("abs", "remainder") else _branches(each) or each.args

    return any(
        each.op in ("subtract", "negative") or (each.op == "const" and each.value.real < 0)
        for each in walk([node], inside)
    )
