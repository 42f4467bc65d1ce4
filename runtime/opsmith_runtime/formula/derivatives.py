"""Reverse-mode differentiation of the IR. The gradient's nodes share the graph of the value's."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import GradientError
from opsmith_runtime.formula import loops
from opsmith_runtime.formula.graph import Index, Node, Program, Subscripts, needs, walk
from opsmith_runtime.formula.primitives import PRIMITIVES
from opsmith_runtime.formula.reductions import REDUCTIONS
from opsmith_runtime.formula.rewriting import rewritten
from opsmith_runtime.formula.scatters import Scatters, summed
from opsmith_runtime.formula.shifts import cancelled_shifts
from opsmith_runtime.formula.terms import Algebra, Term, register
from opsmith_runtime.formula.tracing import expand

# A slope of 0 stays 0, even beside an infinite one.
_CHAINED = "where((a == 0) | (b == 0), 0, a * b)"
_FROM_TAIL = "where(x > 0, 1 - sigmoid(-abs(x)), sigmoid(-abs(x)))"


class Underivable(Exception):
    """Why a loop's gradient cannot be derived."""


class _Flow(NamedTuple):
    """A gradient that is `value` where `guard` holds, and 0 elsewhere, whatever `value` is there.

    The guard travels with the gradient down to the inputs, so that an untaken branch's NaN never
    meets a mere factor of 0. `is_masked` says that `value` is 0 there already.
    """

    value: Term
    guard: Term | None = None
    is_masked: bool = False


def backpropagate(
    algebra: Algebra,
    seeds: Sequence[tuple[Node, Node]],
    inputs: Mapping[int, Subscripts],
    scatters: Scatters,
) -> dict[int, Term]:
    """The gradient of each of some operands, in its subscripts, from some nodes' gradients."""

    def is_source(node: Node) -> bool:
        return node.op in ("load", "fetch") and node.value[0] in inputs

    totals: dict[int, list[Term]] = {slot: [] for slot in inputs}
    for read, term in _propagate(algebra, seeds, is_source, is_source, sums=True).items():
        totals[read.value[0]].append(scatters.gradient(term, read, inputs[read.value[0]]))
    return {
        slot: _total(algebra, terms) if terms else algebra.number(0.0)
        for slot, terms in totals.items()
    }


def sharing_tails(algebra: Algebra, program: Program) -> Program:
    """A sigmoid's slope takes `sigmoid(-abs(x))`, from which its value follows at little cost."""

    def is_tail(node: Node) -> bool:
        return (
            node.op == "sigmoid"
            and node.args[0].op == "negative"
            and node.args[0].args[0].op == "abs"
        )

    def from_tail(node: Node) -> Node:
        if node.op != "sigmoid" or is_tail(node):
            return node
        return expand(algebra, _FROM_TAIL, {"x": Term.of(node.args[0])}).node

    # A test or a rounding must come out as in the forward pass, to the last bit.
    has_tail = any(map(is_tail, program.nodes()))
    return rewritten(program, from_tail, _is_stepwise) if has_tail else program


def _is_stepwise(node: Node) -> bool:
    return KIND[node.dtype] != "f" or (node.op in PRIMITIVES and not PRIMITIVES[node.op].slopes)


def _propagate(
    algebra: Algebra,
    seeds: Sequence[tuple[Node, Node]],
    is_source: Callable[[Node], bool],
    is_input: Callable[[Node], bool],
    *,
    sums: bool,
) -> dict[Node, Term]:
    """The gradient of each source. Without `sums` it is within one round of a loop.

    `is_input` tells the reads that need a gradient.
    """

    def before(node: Node) -> Sequence[Node]:
        return () if is_source(node) else needs(node.args[0]) if node.op == "after" else node.args

    roots = [node for node, _ in seeds]
    nodes = walk(roots, before)
    cancelled = cancelled_shifts(walk(roots), roots) if sums else set()
    active: set[Node] = set()
    after_reductions: set[Node] = set()
    for node in nodes:
        if node.reduces or not after_reductions.isdisjoint(node.args):
            after_reductions.add(node)
        if KIND[node.dtype] != "f" or node in cancelled:
            continue
        if (
            is_source(node)
            or not active.isdisjoint(before(node))
            or (node.op == "after" and _reads_inside(node.args[0], is_input))
            or (node.op == "after" and _reduces_inside(node.args[0], is_input))
        ):
            active.add(node)
    # For each node, what flows into it, by the indices over which that is still to be summed.
    arrived: dict[Node, dict[frozenset[Index], list[_Flow]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for node, seed in seeds:
        arrived[node][seed.indices - node.indices].append(_Flow(Term(seed, seed.dtype)))
    found: dict[Node, Term] = {}
    slopes: dict[Node, dict[tuple[int, Node], Node]] = {}
    for node in reversed(nodes):
        if node not in active or node not in arrived:
            continue
        totals = [
            _summed(algebra, _merged(algebra, f), extra) for extra, f in arrived[node].items()
        ]
        flow, onward = _merged(algebra, totals), []
        if is_source(node):
            found[node] = _masked(algebra, flow)
        elif node.op == "after":
            (loop,) = node.args
            sources = [each for each in needs(loop) if each in active]
            if loop not in slopes:
                slopes[loop] = _loop_slopes(algebra, loop, sources, is_input)
            for arg in sources:
                value = algebra.apply(
                    "multiply", flow.value, Term.of(slopes[loop][node.value, arg])
                )
                onward.append((arg, _Flow(_as(algebra, value, arg), flow.guard)))
        elif node.reduces and not sums:
            raise Underivable("it reduces a value that changes from round to round")
        else:
            # A guard would be tested for each term of a reduction.
            flow = flow if node in after_reductions else _unless_flat(algebra, node, flow)
            onward = list(_passed_on(algebra, node, flow, active))
        space = node.indices.union(node.bound)
        for arg, each in onward:
            arrived[arg][space - arg.indices if sums else frozenset()].append(each)
    return found


def _reads_inside(loop: Node, is_input: Callable[[Node], bool]) -> bool:
    return any(is_input(node) and loop.value.index in node.indices for node in walk([loop]))


def _reduces_inside(loop: Node, is_input: Callable[[Node], bool]) -> bool:
    """Whether each round has a reduction or a loop of its own that runs over an input."""

    def sloping(node: Node) -> Sequence[Node]:
        return () if _is_stepwise(node) and node.op != "loop" else node.args

    return any(
        is_input(read) and not read.indices.isdisjoint(node.bound)
        for node in walk(loop.args, sloping)
        if node.bound and loop.value.index in node.indices
        for read in walk([node], sloping)
    )


def _loop_slopes(
    algebra: Algebra, loop: Node, sources: Sequence[Node], is_input: Callable[[Node], bool]
) -> dict[tuple[int, Node], Node]:
    """The slope of each float that a loop leaves, by its slot, in each value that goes in.

    They are carried forward beside the loop's own states, so no round needs to be kept.
    """
    if _reads_inside(loop, is_input):
        raise Underivable(
            "it reads a floating input at a subscript that changes from round to round"
        )
    if _reduces_inside(loop, is_input):
        raise GradientError(
            "the gradient of a loop cannot be derived if each round reduces an input anew;"
            " write a `backward`"
        )
    parts = loops.parts_of(loop)
    floats = {slot: state for slot, state in enumerate(parts.states) if KIND[state.dtype] == "f"}
    pairs = [(slot, source) for slot in floats for source in sources]
    leaves = {*floats.values(), *sources}

    def constant(number: float, slot: int) -> Node:
        return algebra.coerce(algebra.number(number), floats[slot].dtype)

    def step(states: list[Node]) -> list[Node]:
        so_far, nexts = dict(zip(pairs, states, strict=True)), []
        for slot, own in floats.items():
            seed = (parts.nexts[slot], constant(1.0, slot))
            local = _propagate(algebra, [seed], leaves.__contains__, is_input, sums=False)
            for source in sources:
                terms = [local.get(source, Term.of(constant(0.0, slot)))] + [
                    expand(algebra, _CHAINED, {"a": local[state], "b": Term.of(so_far[at, source])})
                    for at, state in floats.items()
                    if state in local
                ]
                nexts.append(algebra.coerce(_total(algebra, terms), own.dtype))
        return nexts

    firsts = [constant(float(parts.firsts[slot] is source), slot) for slot, source in pairs]
    return dict(zip(pairs, loops.extended(algebra.graph, loop, firsts, step), strict=True))


def _unless_flat(algebra: Algebra, node: Node, flow: _Flow) -> _Flow:
    flat = PRIMITIVES[node.op].flat if node.op in PRIMITIVES else None
    if flat is None:
        return flow
    slopes = expand(algebra, f"not {flat}", {"x": Term.of(node.args[0])})
    guard = slopes if flow.guard is None else algebra.apply("bitwise_and", flow.guard, slopes)
    return _Flow(flow.value, guard)


def _passed_on(
    algebra: Algebra, node: Node, flow: _Flow, active: Collection[Node]
) -> Iterator[tuple[Node, _Flow]]:
    if node.op == "cast":
        yield node.args[0], flow._replace(value=_as(algebra, flow.value, node.args[0]))
        return
    if not node.args:
        return
    operand = node.args[-1]
    scope = {"d": _as(algebra, flow.value, operand), "out": _as(algebra, Term.of(node), operand)}
    slopes: Sequence[str | None]
    if node.reduces:
        scope["total"] = Term.of(node)
        names, slopes, over = ["x"], (REDUCTIONS[node.op].slope,), node.value
    else:
        names, slopes, over = PRIMITIVES[node.op].params.split(), PRIMITIVES[node.op].slopes, None
    scope |= zip(names, map(Term.of, node.args), strict=True)
    for arg, slope in zip(node.args, slopes, strict=False):
        if slope is None or arg not in active:
            continue
        inner = algebra.for_dtype(operand.dtype)
        value = _as(
            algebra, expand(inner, slope, {**scope, "dtype": operand.dtype}, over), arg
        ).node
        guard = flow.guard
        if value is scope["d"].node:
            yield arg, flow._replace(value=Term.of(value))
            continue
        if value.op == "where" and value.args[2].op == "const" and value.args[2].value == 0:
            condition, value = Term.of(value.args[0]), value.args[1]
            guard = condition if guard is None else algebra.apply("bitwise_and", guard, condition)
        yield arg, _Flow(Term.of(value), guard)


def _as(algebra: Algebra, term: Term, like: Node) -> Term:
    return Term.of(algebra.coerce(term, register(like.dtype)))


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
