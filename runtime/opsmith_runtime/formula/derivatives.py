"""Reverse-mode differentiation of the IR. The gradient's nodes share the graph of the value's."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from opsmith_runtime.dtypes import KIND
from opsmith_runtime.formula.graph import Index, Node, Over, Subscripts, walk
from opsmith_runtime.formula.primitives import PRIMITIVES, REDUCTIONS
from opsmith_runtime.formula.shifts import cancelled_shifts
from opsmith_runtime.formula.terms import Algebra, Term, register
from opsmith_runtime.formula.tracing import expand


class _Flow(NamedTuple):
    """A gradient that is `value` where `guard` holds, and 0 elsewhere, whatever `value` is there.

    The guard travels with the gradient down to the inputs, so that an untaken branch's NaN never
    meets a mere factor of 0. `is_masked` says that `value` is 0 there already.
    """

    value: Term
    guard: Term | None = None
    is_masked: bool = False


def backpropagate(
    algebra: Algebra, seeds: Sequence[tuple[Node, Node]], inputs: Mapping[int, Subscripts]
) -> dict[int, Term]:
    """The gradient of each of some operands, in its subscripts, from some nodes' gradients."""
    roots = [node for node, _ in seeds]
    nodes = walk(roots)
    cancelled = cancelled_shifts(nodes, roots)
    active: set[Node] = set()
    for node in nodes:
        uses = node.value[0] in inputs if node.op == "load" else not active.isdisjoint(node.args)
        if uses and KIND[node.dtype] == "f" and node not in cancelled:
            active.add(node)

    # For each node, what flows into it, by the indices over which that is still to be summed.
    arrived: dict[Node, dict[frozenset[Index], list[_Flow]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for node, seed in seeds:
        arrived[node][seed.indices - node.indices].append(_Flow(Term(seed, seed.dtype)))
    totals: dict[int, list[Term]] = {slot: [] for slot in inputs}
    for node in reversed(nodes):
        if node not in active or node not in arrived:
            continue
        sums = [_summed(algebra, _merged(algebra, f), extra) for extra, f in arrived[node].items()]
        flow = _merged(algebra, sums)
        if node.op == "load":
            slot, subscripts = node.value
            totals[slot].append(
                _scattered(algebra, _masked(algebra, flow), subscripts, inputs[slot])
            )
        space = node.indices.union(node.value.indices) if node.reduces else node.indices
        for arg, onward in _passed_on(algebra, node, flow, active):
            arrived[arg][space - arg.indices].append(onward)
    return {
        slot: _total(algebra, terms) if terms else algebra.number(0.0)
        for slot, terms in totals.items()
    }


def summed(algebra: Algebra, term: Term, indices: Collection[Index]) -> Term:
    return algebra.reduce("sum", term, Over(tuple(sorted(indices)))) if indices else term


def _passed_on(
    algebra: Algebra, node: Node, flow: _Flow, active: Collection[Node]
) -> Iterator[tuple[Node, _Flow]]:
    if node.op == "cast":
        yield node.args[0], flow._replace(value=_as(algebra, flow.value, node.args[0]))
        return
    if not node.args:
        return
    operand = node.args[-1]
    scope = {"d": _as(algebra, flow.value, operand), "out": _as(algebra, _term(node), operand)}
    slopes: Sequence[str | None]
    if node.reduces:
        names, slopes, over = ["x"], (REDUCTIONS[node.op].slope,), node.value
    else:
        names, slopes, over = PRIMITIVES[node.op].params.split(), PRIMITIVES[node.op].slopes, None
    scope |= zip(names, map(_term, node.args), strict=True)
    for arg, slope in zip(node.args, slopes, strict=False):
        if slope is None or arg not in active:
            continue
        inner = algebra.for_dtype(operand.dtype)
        value = _as(
            algebra, expand(inner, slope, {**scope, "dtype": operand.dtype}, over), arg
        ).node
        guard = flow.guard
        if value is scope["d"].node:
            yield arg, flow._replace(value=_term(value))
            continue
        if value.op == "where" and value.args[2].op == "const" and value.args[2].value == 0:
            condition, value = _term(value.args[0]), value.args[1]
            guard = condition if guard is None else algebra.apply("bitwise_and", guard, condition)
        yield arg, _Flow(_term(value), guard)


def _term(node: Node) -> Term:
    return Term(node, node.dtype)


def _as(algebra: Algebra, term: Term, like: Node) -> Term:
    return _term(algebra.coerce(term, register(like.dtype)))


def _masked(algebra: Algebra, flow: _Flow) -> Term:
    if flow.guard is None or flow.is_masked:
        return flow.value
    return algebra.apply("where", flow.guard, flow.value, algebra.number(0))


def _total(algebra: Algebra, terms: Sequence[Term]) -> Term:
    return reduce(lambda a, b: algebra.apply("add", a, b), terms)


def _merged(algebra: Algebra, flows: Sequence[_Flow]) -> _Flow:
    guards = list(dict.fromkeys(flow.guard for flow in flows))
    if len(guards) == 1:
        total = _total(algebra, [flow.value for flow in flows])
        return _Flow(total, guards[0], all(flow.is_masked for flow in flows))
    total = _total(algebra, [_masked(algebra, flow) for flow in flows])
    present = [guard for guard in guards if guard is not None]
    if len(present) < len(guards):
        return _Flow(total)
    return _Flow(total, reduce(lambda a, b: algebra.apply("bitwise_or", a, b), present), True)


def _summed(algebra: Algebra, flow: _Flow, indices: frozenset[Index]) -> _Flow:
    if flow.guard is None or flow.guard.node.indices.isdisjoint(indices):
        return flow._replace(value=summed(algebra, flow.value, indices))
    # As a sum of floats, the count of live terms can share a loop with the sum of them.
    count = summed(algebra, algebra.astype(flow.guard, flow.value.dtype), indices)
    any_live = algebra.apply("greater", count, algebra.number(0))
    return _Flow(summed(algebra, _masked(algebra, flow), indices), any_live, is_masked=True)


def _scattered(algebra: Algebra, term: Term, used: Subscripts, own: Subscripts) -> Term:
    """The gradient of one use of an array, as the gradient of the array."""
    names: dict[Index, Index] = {}
    pairs = [(a, b) for a, b in zip(used, own, strict=True) if a and b]
    diagonal = [(names[a], b) for a, b in pairs if names.setdefault(a, b) != b]
    term = algebra.renamed(term, names)
    for indices in diagonal:
        a, b = (_term(algebra.graph.node("index", "int64", value=index)) for index in indices)
        term = algebra.apply("where", algebra.apply("equal", a, b), term, algebra.number(0))
    return term
