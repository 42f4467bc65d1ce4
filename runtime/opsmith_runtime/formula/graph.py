"""The IR: a graph of typed nodes in which equal expressions are one node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, TypeAlias

# The dtype of a node that needs no array: a Python number, worked out before the kernel starts.
HOST = "host"

# The name of a size, and a number that tells apart the indices of that size.
Index: TypeAlias = tuple[str, int]
# An array's index for each dimension, or None where it has size 1.
Subscripts: TypeAlias = tuple[Index | None, ...]

# The size name of the broadcast dimensions, whose number is their axis.
AXIS = ""
# The size name of the index that counts a loop's rounds.
LOOP = "#loop"
# Among the subscripts of a `fetch`, one that is computed.
AT: Index = ("@", 0)


class Over(NamedTuple):
    """What a reduction consumes. With `segment`, it gives a result for each range of that index."""

    indices: tuple[Index, ...]
    needs_elements: bool = False
    segment: Index | None = None
    # In a nest: whether its bits must be the same in every kernel that computes it.
    in_order: bool = False


class Item(NamedTuple):
    """One number of an array attr."""

    attr: str
    position: int


class Loop(NamedTuple):
    index: Index  # type: ignore[assignment]


class Node:
    """One value of a formula, for each combination of its `indices`.

    `op` is a primitive's name, a reduction's (then `value` is an `Over`), or one of:

    - `input`: the operand numbered `value`, in its stored dtype, at the kernel's position;
    - `load`: likewise, but `value` is the operand's number and its subscripts;
    - `fetch`: as `load`, with an argument for each subscript that is `AT`. Out of range it is 0;
    - `loop`, with a `Loop`; `state`, a value that it carries; `after`, its last: see `loops`;
    - `index`: the index `value`, as a number;
    - `const`: the number `value`;
    - `attr`: on the host, the attr named `value`, an `Item`, or the product of some indices' sizes;
    - `param`: the host node `value`, passed to the kernel in this node's dtype;
    - `branch`: where its first argument holds, the `Subprogram` `value` of those after the second;
      elsewhere the second, at no further cost;
    - `cast`: its argument in this node's dtype. Only these and operands can be a half float.
    """

    __slots__ = ("args", "dtype", "indices", "op", "value")

    def __init__(
        self, op: str, dtype: str, args: tuple[Node, ...], value: Any, indices: frozenset[Index]
    ) -> None:
        self.op, self.dtype, self.args, self.value, self.indices = op, dtype, args, value, indices

    @property
    def reduces(self) -> bool:
        return type(self.value) is Over

    @property
    def bound(self) -> tuple[Index, ...]:
        """The indices that its arguments may have and that it consumes."""
        return (
            self.value.indices if self.reduces else (self.value.index,) if self.op == "loop" else ()
        )


class Graph:
    """Makes nodes, each only once."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._loops = count()

    def __len__(self) -> int:
        return len(self._nodes)

    def loop_index(self) -> Index:
        return LOOP, next(self._loops)

    def node(
        self, op: str, dtype: str, *args: Node, value: Any = None, indices: Sequence[Index] = ()
    ) -> Node:
        """`indices` are those of an `input`. Any other node's follow from the rest."""
        # By `repr`, 0.0 differs from -0.0 and from 0, and NaN equals itself.
        key = (op, dtype, args, repr(value) if op == "const" else value, *indices)
        if key not in self._nodes:
            free = frozenset(indices).union(*(arg.indices for arg in args))
            if op in ("load", "fetch"):
                free = free.union(index for index in value[1] if index and index != AT)
            elif op in ("index", "state"):
                free = frozenset([value if op == "index" else value[0]])
            elif op == "loop":
                free = free.difference([value.index])
            elif type(value) is Over:
                free = free.difference(value.indices).union(filter(None, [value.segment]))
            # Programs are shared among threads, and two may come here at once.
            self._nodes.setdefault(key, Node(op, dtype, args, value, free))
        return self._nodes[key]

    def reduction(self, op: str, dtype: str, operand: Node, over: Over) -> Node:
        """With the lowest free numbers for its indices, so that equal reductions are one node."""
        taken = set(operand.indices.difference(over.indices))
        names = {}
        for index in sorted(over.indices):
            names[index] = index if index[0] == AXIS else unused_index(index[0], taken)
            taken.add(names[index])
        over = over._replace(indices=tuple(sorted(names.values())))
        return self.node(op, dtype, self.renamed(operand, names), value=over)

    def renamed(self, root: Node, names: Mapping[Index, Index | Node]) -> Node:
        """A node with other indices, or computed int64 values, in place of some of its indices."""
        return self.substituted(root, names, self._renamed_reduction)

    def substituted(
        self,
        root: Node,
        names: Mapping[Index, Index | Node],
        reduction: Callable[[Node, Mapping[Index, Index | Node]], Node] | None = None,
    ) -> Node:
        """As `renamed`. Without a function for them, reductions keep their own indices."""
        names = {old: new for old, new in names.items() if old != new}
        made: dict[Node, Node] = {}

        def inside(node: Node) -> Sequence[Node]:
            return (
                () if (reduction and node.reduces) or node.indices.isdisjoint(names) else node.args
            )

        for node in walk([root], inside):
            if node.indices.isdisjoint(names):
                made[node] = node
            elif reduction and node.reduces:
                made[node] = reduction(node, names)
            elif node.op == "index":
                new = names[node.value]
                made[node] = (
                    new if isinstance(new, Node) else self.node("index", "int64", value=new)
                )
            elif node.op in ("load", "fetch"):
                computed = map(made.__getitem__, node.args)
                places = [
                    next(computed) if i == AT else i and names.get(i, i) for i in node.value[1]
                ]
                args = [place for place in places if isinstance(place, Node)]
                value = (node.value[0], tuple(AT if isinstance(p, Node) else p for p in places))
                made[node] = self.node("fetch" if args else "load", node.dtype, *args, value=value)
            else:
                args = [made[arg] for arg in node.args]
                made[node] = self._folded(self.node(node.op, node.dtype, *args, value=node.value))
        return made[root]

    def _renamed_reduction(self, node: Node, names: Mapping[Index, Index | Node]) -> Node:
        free = {index: names.get(index, index) for index in node.indices}
        taken = {
            i for new in free.values() for i in (new.indices if isinstance(new, Node) else [new])
        }
        bound = {}
        for index in node.value.indices:
            bound[index] = unused_index(index[0], taken) if index in taken else index
            taken.add(bound[index])
        operand = self.renamed(node.args[0], free | bound)
        over = node.value._replace(indices=tuple(bound.values()))
        return self.reduction(node.op, node.dtype, operand, over)

    def _folded(self, node: Node) -> Node:
        """`(i + 1) - 2` as `i - 1`, so that a stencil of a stencil reads each neighbour once."""
        base, offset = node, 0
        while (
            base.dtype == "int64" and base.op in ("add", "subtract") and base.args[1].op == "const"
        ):
            offset += base.args[1].value * (1 if base.op == "add" else -1)
            base = base.args[0]
        if base is node or base is node.args[0] or abs(offset) > 1 << 62:
            return node
        step = self.node("const", "int64", value=abs(offset))
        return (
            self.node("add" if offset > 0 else "subtract", "int64", base, step) if offset else base
        )


def unused_index(size: str, taken: Collection[Index]) -> Index:
    return next((size, number) for number in count() if (size, number) not in taken)


def distinct_indices(sizes: Iterable[str], taken: Collection[Index] = ()) -> tuple[Index, ...]:
    """An index for each of an array's dimensions."""
    indices: list[Index] = []
    for size in sizes:
        indices.append(unused_index(size, [*taken, *indices]))
    return tuple(indices)


def walk(
    roots: Iterable[Node], inside: Callable[[Node], Sequence[Node]] = lambda node: node.args
) -> list[Node]:
    """The roots and all that they need, each after the nodes `inside` it."""
    order: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            order[node] = None
        elif node not in order:
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(inside(node)))
    return list(order)


@lru_cache(maxsize=4096)
def _invariants(node: Node) -> list[Node]:
    def varies(each: Node) -> bool:
        return not each.indices.isdisjoint(node.bound)

    return [n for n in walk(node.args, lambda n: needs(n) if varies(n) else ()) if not varies(n)]


def needs(node: Node) -> Sequence[Node]:
    """What is computed before it: its arguments or, if it loops, all that no round changes."""
    return _invariants(node) if node.bound else node.args


def outside_reductions(root: Node) -> list[Node]:
    """The nodes of an expression, down to its outermost reductions."""
    return walk([root], lambda node: () if node.reduces else node.args)


class Grouping(NamedTuple):
    """A sort of the values of `indices`, in C order, by `key`: a place among `bins`, or -1.

    It gives two vectors for a `fetch`: their order, and where in it each bin starts, and one more.
    """

    key: Node
    indices: tuple[Index, ...]
    bins: tuple[Index, ...]

    @staticmethod
    def slots(number: int) -> tuple[int, int]:
        return -1 - 2 * number, -2 - 2 * number


class Program(NamedTuple):
    """A formula for given dtypes, with all that is static settled.

    An indexed program has each output's `subscripts`, and reads its operands with `load`.
    The subscripts in `trusted` outputs need no check.
    """

    graph: Graph
    inputs: tuple[str, ...]
    outputs: tuple[Node, ...]
    subscripts: tuple[Subscripts, ...] | None = None
    groupings: tuple[Grouping, ...] = ()
    trusted: tuple[Node, ...] = ()

    def nodes(self) -> Sequence[Node]:
        return _nodes(self.outputs)

    def operand_dtypes(self) -> list[str]:
        return [*self.inputs, *(node.dtype for node in self.outputs)]

    def params(self) -> list[Node]:
        """The numbers that a launch passes by value, in their order."""
        return [node for node in self.nodes() if node.op == "param"]

    def text(self) -> str:
        """Equal for two programs only if one kernel can run both."""
        number = {node: index for index, node in enumerate(self.nodes())}
        lines = [
            f"%{index} = {node.dtype} {node.op}{[number[arg] for arg in node.args]}"
            + ("" if node.op == "param" or node.value is None else f" {node.value!r}")
            + (f" along {sorted(node.indices)}" if node.op == "input" and node.indices else "")
            for node, index in number.items()
        ]
        outputs = f"{[number[n] for n in self.outputs]} {self.subscripts}"
        return "\n".join([str(self.inputs), *lines, outputs])


@lru_cache(maxsize=4096)
def _nodes(outputs: tuple[Node, ...]) -> Sequence[Node]:
    return tuple(walk(outputs))
