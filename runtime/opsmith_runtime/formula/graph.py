"""The IR: a graph of typed nodes in which equal expressions are one node."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# The dtype of a node that needs no array: a Python number, worked out before the kernel starts.
HOST = "host"


class Node:
    """One value of a formula.

    `op` is a primitive's name, or one of:

    - `input`: the array operand numbered `value`, in its stored dtype;
    - `const`: the number `value`;
    - `attr`: the attr named `value`, on the host;
    - `param`: the host node `value`, passed to the kernel in this node's dtype;
    - `cast`: its argument in this node's dtype. Only `input` and `cast` can be a half float.
    """

    __slots__ = ("args", "dtype", "op", "value")

    def __init__(self, op: str, dtype: str, args: tuple[Node, ...], value: Any) -> None:
        self.op, self.dtype, self.args, self.value = op, dtype, args, value


class Graph:
    """Makes nodes, each only once."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def node(self, op: str, dtype: str, *args: Node, value: Any = None) -> Node:
        # By `repr`, 0.0 differs from -0.0 and from 0, and NaN equals itself.
        key = (op, dtype, args, repr(value) if op == "const" else value)
        if key not in self._nodes:
            self._nodes[key] = Node(op, dtype, args, value)
        return self._nodes[key]


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The roots and all that they need, each after its arguments, short of the `stop` nodes."""
    order: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            order[node] = None
        elif node not in order and not stop(node):
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))
    return list(order)


class Program(NamedTuple):
    """A formula for given dtypes, with all that is static settled."""

    graph: Graph
    inputs: tuple[str, ...]
    outputs: tuple[Node, ...]

    def nodes(self) -> list[Node]:
        return walk(self.outputs)

    def params(self) -> list[Node]:
        """The numbers that a launch passes by value, in their order."""
        return [node for node in self.nodes() if node.op == "param"]

    def text(self) -> str:
        """Equal for two programs only if one kernel can run both."""
        number = {node: index for index, node in enumerate(self.nodes())}
        lines = [
            f"%{index} = {node.dtype} {node.op}{[number[arg] for arg in node.args]}"
            + ("" if node.op == "param" or node.value is None else f" {node.value!r}")
            for node, index in number.items()
        ]
        return "\n".join([str(self.inputs), *lines, str([number[n] for n in self.outputs])])
