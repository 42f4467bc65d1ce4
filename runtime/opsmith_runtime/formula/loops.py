"""Loops that run while the kernel does: each element has its own states, and ends by itself."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opsmith_runtime.formula.graph import AXIS, Graph, Index, Loop, Node, walk
from opsmith_runtime.formula.terms import Algebra, Term, TermError


class Parts(NamedTuple):
    """The arguments of a `loop` node. A round gives the states their `nexts`, then may `stop`."""

    count: Node  # type: ignore[assignment]
    stop: Node
    states: Sequence[Node]
    firsts: Sequence[Node]
    nexts: Sequence[Node]

    @property
    def can_stop(self) -> bool:
        return self.stop.op != "const" or bool(self.stop.value)


def parts_of(loop: Node) -> Parts:
    count, stop, *rest = loop.args
    size = len(rest) // 3
    return Parts(count, stop, rest[:size], rest[size : 2 * size], rest[2 * size :])


def state(graph: Graph, index: Index, slot: int, dtype: str) -> Node:
    return graph.node("state", dtype, value=(index, slot))


def results(graph: Graph, index: Index, parts: Parts) -> list[Node]:
    """Each state's last value."""
    arguments = (parts.count, parts.stop, *parts.states, *parts.firsts, *parts.nexts)
    loop = graph.node("loop", "bool", *arguments, value=Loop(index))
    return [graph.node("after", s.dtype, loop, value=slot) for slot, s in enumerate(parts.states)]


def extended(
    graph: Graph, loop: Node, firsts: Sequence[Node], step: Callable[[list[Node]], list[Node]]
) -> list[Node]:
    """The last values of further states, in a loop that is otherwise the same."""
    parts, index = parts_of(loop), loop.value.index
    count = len(parts.states)
    states = [state(graph, index, slot, first.dtype) for slot, first in enumerate(firsts, count)]
    longer = parts._replace(
        states=[*parts.states, *states],
        firsts=[*parts.firsts, *firsts],
        nexts=[*parts.nexts, *step(states)],
    )
    return results(graph, index, longer)[count:]


def traced(
    algebra: Algebra,
    count: Term,
    firsts: Sequence[Term],
    step: Callable[[Term, list[Term]], tuple[list[Term], Term]],
) -> list[Term]:
    """`step` takes the round's number and the states, and gives the next ones and whether to stop.

    A state has the dtype that its first and later values promote to, so it is traced until none
    changes.
    """
    graph, index = algebra.graph, algebra.graph.loop_index()
    number = Term(graph.node("index", "int64", value=index), "int64", weak=True)

    def states_for(before: Sequence[Term], after: Sequence[Term]) -> list[Term]:
        types = map(algebra.common, before, after)
        return [t._replace(node=state(graph, index, n, t.node.dtype)) for n, t in enumerate(types)]

    states = states_for(firsts, firsts)
    # `total = 0` takes the dtype of what is added to it, as an attr would and an index would not.
    literals = [first.dtype == "int64" and first.weak and not first.is_wide for first in firsts]
    if any(literals):
        trial = [
            algebra.attr(f"#state{slot}", "int64") if is_literal else each
            for slot, (each, is_literal) in enumerate(zip(states, literals, strict=True))
        ]
        states = states_for(firsts, step(number, trial)[0])
    while True:
        nexts, stop = step(number, states)
        states, before = states_for(states, nexts), states
        if states == before:
            break

    def like_states(terms: Sequence[Term]) -> list[Node]:
        return [algebra.coerce(t, s.node.dtype) for t, s in zip(terms, states, strict=True)]

    parts = Parts(
        algebra.coerce(count, "int64"),
        algebra.coerce(stop, "bool"),
        *map(like_states, (states, firsts, nexts)),
    )
    lasts = results(graph, index, parts)
    changing = set(parts.states)
    for node in walk([parts.stop, *parts.nexts]):
        if index in node.indices and not changing.isdisjoint(node.args):
            changing.add(node)
        if node in changing and any(each[0] == AXIS for each in node.bound):
            raise TermError("each element loops by itself, so a loop cannot reduce what it changes")
    return [each._replace(node=last) for each, last in zip(states, lasts, strict=True)]


def total(algebra: Algebra, count: Term, term_at: Callable[[Term], Term], like: Term) -> Term:
    """The sum of `count` floats, in float64 and then in the dtype of `like`."""

    def step(number: Term, states: list[Term]) -> tuple[list[Term], Term]:
        return [algebra.apply("add", states[0], term_at(number))], algebra.number(False)

    (wide,) = traced(algebra, count, [algebra.astype(algebra.number(0.0), "float64")], step)
    return algebra.astype(wide, like.node.dtype)
