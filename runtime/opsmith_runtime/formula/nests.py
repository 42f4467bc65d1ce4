"""A stage of any shape: each element of its outputs is computed by itself, with loops inside."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from opsmith_runtime.formula.graph import (
    AT,
    LOOP,
    Graph,
    Index,
    Loop,
    Node,
    Program,
    Subscripts,
    walk,
)
from opsmith_runtime.formula.layouts import Layout

# The size name of a nest's own indices. They are numbered from the outside in, and no two loops
# share one.
OWN = "i"


class Nest(NamedTuple):
    """`arrays` has the number of each input and output of `program`.

    `origins` has, for each of its indices but those of loops, the one that it stands for.
    """

    program: Program
    arrays: list[int]
    parallel: tuple[Index, ...]
    origins: dict[Index, Index]


def extracted(
    roots: Sequence[Node],
    writes: Sequence[tuple[int, Subscripts]],
    current: Callable[[Node], Node],
    arrays: Mapping[int, int],
    in_order: Collection[Node],
) -> Nest:
    """`current` gives what has replaced a node, and `arrays` likewise for an array's number.

    The reductions `in_order` must take their terms one after another.
    """
    graph = Graph()
    origins: dict[Index, Index] = {}
    inputs: dict[int, str] = {}
    made: dict[tuple[Node, frozenset[tuple[Index, Index]]], Node] = {}

    def fresh(index: Index) -> Index:
        origins[own := (LOOP if index[0] == LOOP else OWN, len(origins))] = index
        return own

    def rebuilt(root: Node, names: Mapping[Index, Index]) -> Node:
        def key(node: Node) -> tuple[Node, frozenset[tuple[Index, Index]]]:
            return node, frozenset((index, names[index]) for index in node.indices)

        def inside(node: Node) -> list[Node]:
            return [] if node.bound or key(node) in made else list(map(current, node.args))

        for node in walk([root], inside):
            if key(node) in made:
                continue
            inner = (
                {**names, **{index: fresh(index) for index in node.bound}} if node.bound else names
            )
            args = [
                rebuilt(arg, inner) if node.bound else made[key(arg)]
                for arg in map(current, node.args)
            ]
            value = node.value
            if node.op in ("load", "fetch"):
                array = arrays.get(value[0], value[0])
                inputs.setdefault(array, node.dtype)
                value = (list(inputs).index(array), _renamed(value[1], names))
            elif node.op == "index":
                value = names[value]
            elif node.op == "state":
                value = (names[value[0]], value[1])
            elif node.op == "loop":
                value = Loop(inner[value.index])
            elif node.reduces:
                segment = value.segment and names[value.segment]
                value = value._replace(indices=_renamed(value.indices, inner), segment=segment)
                value = value._replace(in_order=node in in_order)
            is_check = node.op == "_checked"
            made[key(node)] = (
                args[0] if is_check else graph.node(node.op, node.dtype, *args, value=value)
            )
        return made[key(root)]

    parallel = {index: fresh(index) for index in writes[0][1] if index}
    outputs = tuple(rebuilt(current(root), parallel) for root in roots)
    subscripts = tuple(_renamed(each, parallel) for _, each in writes)
    program = Program(graph, tuple(inputs.values()), outputs, subscripts)
    origins = {own: index for own, index in origins.items() if own[0] != LOOP}
    return Nest(
        program, [*inputs, *(array for array, _ in writes)], tuple(parallel.values()), origins
    )


def merged(nest: Nest, extents: Mapping[Index, int], layouts: Sequence[Layout]) -> dict[Index, int]:
    """The extents, with an index made longer and another 1 wherever the two step like one."""
    nodes, extents = nest.program.nodes(), dict(extents)
    accesses = [node.value for node in nodes if node.op in ("load", "fetch")]
    accesses += enumerate(nest.program.subscripts or (), len(nest.program.inputs))
    counted = {
        node.value.segment if node.reduces else node.value
        for node in nodes
        if node.reduces or node.op == "index"
    }
    groups = [node.bound for node in nodes if node.reduces and not node.value.in_order]
    for group in (nest.parallel, *groups):
        free = [index for index in group if index not in counted and extents[index] > 1]
        strides = {i: [(layouts[n].along(own, [i]) or [0])[0] for n, own in accesses] for i in free}
        for inner in sorted(free, key=lambda index: sum(map(abs, strides[index]))):
            for outer in free * len(free):
                wanted = [stride * extents[inner] for stride in strides[inner]]
                if (
                    outer != inner
                    and 1 not in (extents[inner], extents[outer])
                    and strides[outer] == wanted
                ):
                    extents[inner], extents[outer] = extents[inner] * extents[outer], 1
    return extents


def _renamed(subscripts: Subscripts, names: Mapping[Index, Index]) -> Subscripts:
    return tuple(names[index] if index and index != AT else index for index in subscripts)
