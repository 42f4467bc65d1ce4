"""The gradient of a read, as a value for each element of the array. Nothing is written twice.

A subscript that is linear in an index is solved for it, so a shifted read gives a shifted gradient.
For any other, the reads are first sorted by where they land, and each element adds up its own, in
their order.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce

from opsmith_runtime.formula import loops
from opsmith_runtime.formula.graph import AT, AXIS, Grouping, Index, Node, Over, Subscripts
from opsmith_runtime.formula.subscripts import inside, position, size_of
from opsmith_runtime.formula.terms import Algebra, Term
from opsmith_runtime.formula.tracing import expand

# Apart from the numbers of the indices that a gradient may still hold.
_FIRST_SPARE = 1000


def summed(algebra: Algebra, term: Term, indices: Collection[Index]) -> Term:
    return algebra.reduce("sum", term, Over(tuple(sorted(indices)))) if indices else term


class Scatters:
    """`longest` has the sizes' names, from the greatest down. `groupings` gains those needed."""

    def __init__(self, algebra: Algebra, longest: Sequence[str]) -> None:
        self._algebra, self._graph, self._longest = algebra, algebra.graph, longest
        self.groupings: list[Grouping] = []

    def gradient(self, term: Term, read: Node, own: Subscripts) -> Term:
        """From the gradient of a `load` or a `fetch`, that of its array, in the indices `own`."""
        algebra, graph = self._algebra, self._graph
        names: dict[Index, Index | Node] = {}
        equations: dict[Index, Node] = {}
        computed, back = iter(read.args), {}
        for axis, (used, final) in enumerate(zip(read.value[1], own, strict=True)):
            if used and final and used[0] != AXIS:
                spare = (final[0], _FIRST_SPARE + axis)
                back[spare] = final
                if used == AT or used in names:
                    equations[spare] = (
                        next(computed) if used == AT else position(algebra, used).node
                    )
                else:
                    names[used] = spare
        free = set(read.indices.difference(read.value[1]))
        term = algebra.renamed(term, names)
        equations = {spare: _unchecked(graph.renamed(at, names)) for spare, at in equations.items()}
        unsolved = {}
        for spare, at in equations.items():
            others = [other.indices for name, other in equations.items() if name != spare]
            if index := self._solvable(at, free.difference(*others)):
                term = self._solved(term, at, index, spare)
                free.remove(index)
            elif free.isdisjoint(at.indices):
                test = algebra.apply("equal", Term.of(at), position(algebra, spare))
                term = algebra.apply("where", test, term, algebra.number(0))
            else:
                unsolved[spare] = at
        if unsolved:
            term, grouped = self._grouped(term, unsolved, free)
            free -= grouped
        return algebra.renamed(summed(algebra, term, free), back)

    def _compute(self, source: str, **scope: Term) -> Term:
        return expand(self._algebra, source, scope)

    def _solvable(self, at: Node, free: Collection[Index]) -> Index | None:
        """The longest index in which a subscript is linear, which leaves the least to sum."""
        line = at.args[0] if at.op in ("_clamp", "_wrap") else at
        usable = [i for i in sorted(line.indices) if i in free and self._slope(line, i) is not None]
        rank = {name: place for place, name in enumerate(self._longest)}
        return min(usable, key=lambda index: rank.get(index[0], 0), default=None)

    def _slope(self, node: Node, index: Index) -> Term | None:
        """How much a subscript grows with an index, if that is the same for all elements."""
        algebra = self._algebra
        if index not in node.indices or node.op == "index":
            return algebra.number(int(index in node.indices))
        if node.dtype != "int64" or node.op not in ("add", "subtract", "negative", "multiply"):
            return None
        if node.op == "multiply":
            factor, other = sorted(node.args, key=lambda arg: arg.op not in ("const", "param"))
            slope = self._slope(other, index) if factor.op in ("const", "param") else None
            weak = Term(factor.value, "int64", True) if factor.op == "param" else None
            return slope and algebra.apply("multiply", slope, weak or algebra.number(factor.value))
        slopes = [slope for arg in node.args if (slope := self._slope(arg, index))]
        return algebra.apply(node.op, *slopes) if len(slopes) == len(node.args) else None

    def _solved(self, term: Term, at: Node, index: Index, spare: Index) -> Term:
        """The sum of `term` over the values of `index` for which `at` is the index `spare`."""
        algebra, compute = self._algebra, self._compute
        line = at.args[0] if at.op in ("_clamp", "_wrap") else at
        slope = self._slope(line, index)
        assert slope is not None
        rest = Term.of(
            self._graph.renamed(line, {index: algebra.coerce(algebra.number(0), "int64")})
        )
        known = {"c": slope, "m": size_of(algebra, index), "n": size_of(algebra, spare)}
        known |= {"p": position(algebra, spare), "rest": rest}
        if at.op == "_wrap":
            known["rest"] = compute("rest % n", **known)

        def landing_at(place: Term) -> Term:
            gap = compute("place - rest", place=place, **known)
            value = (
                gap
                if slope.constant == 1
                else compute("-gap" if slope.constant == -1 else "gap // c", gap=gap, **known)
            )
            fits = inside(algebra, value, known["m"])
            if slope.constant not in (1, -1):
                fits = compute(
                    "fits & (value * c == gap)", fits=fits, value=value, gap=gap, **known
                )
            if slope.constant:
                return algebra.apply("where", fits, self._at(term, index, value), algebra.number(0))
            # An attr's value may turn out to be 0, and then all land in one place.
            count = compute(
                "where(c == 0, where(gap == 0, m, 0), where(fits, 1, 0))",
                fits=fits,
                gap=gap,
                **known,
            )
            return self._total(
                term, count, lambda t: self._at(term, index, algebra.apply("add", value, t))
            )

        total = landing_at(known["p"])
        if line is at:
            return total
        known["low"] = compute("rest + minimum(c * (m - 1), 0)", **known)
        known["high"] = compute("rest + maximum(c * (m - 1), 0)", **known)

        def beyond(place: str, t: Term) -> Term:
            return landing_at(compute(place, t=t, **known))

        for count, place in _OVERSHOOTS[at.op]:
            more = self._total(term, compute(count, **known), partial(beyond, place))
            total = algebra.apply("add", total, more)
        return total

    def _at(self, term: Term, index: Index, value: Term) -> Term:
        return self._algebra.renamed(term, {index: self._algebra.coerce(value, "int64")})

    def _total(self, like: Term, count: Term, term_at: Callable[[Term], Term]) -> Term:
        return loops.total(self._algebra, count, term_at, like)

    def _grouped(
        self, term: Term, equations: dict[Index, Node], free: set[Index]
    ) -> tuple[Term, set[Index]]:
        """The sum of `term` over the indices of some subscripts, and those indices."""
        algebra, compute = self._algebra, self._compute
        indices = sorted(frozenset().union(*(at.indices for at in equations.values())))
        shared = [index for index in indices if index not in free]
        bins = (*shared, *equations)
        places = [*(position(algebra, i) for i in shared), *map(Term.of, equations.values())]
        tests = [inside(algebra, Term.of(at), size_of(algebra, i)) for i, at in equations.items()]
        fits = reduce(lambda a, b: algebra.apply("logical_and", a, b), tests)
        key = algebra.apply("where", fits, self._flat(places, bins), algebra.number(-1))
        grouping = Grouping(algebra.coerce(key, "int64"), tuple(indices), bins)
        if grouping not in self.groupings:
            self.groupings.append(grouping)
        order, starts = Grouping.slots(self.groupings.index(grouping))

        def read(slot: int, at: Term) -> Term:
            return Term.of(
                self._graph.node("fetch", "int64", algebra.coerce(at, "int64"), value=(slot, (AT,)))
            )

        own = self._flat([position(algebra, index) for index in bins], bins)
        first, end = read(starts, own), read(starts, compute("own + 1", own=own))

        def term_at(number: Term) -> Term:
            flat, names = read(order, algebra.apply("add", first, number)), {}
            for index in reversed(indices):
                size = size_of(algebra, index)
                if index in free:
                    names[index] = (
                        flat if index == indices[0] else compute("a % n", a=flat, n=size)
                    ).node
                flat = compute("a // n", a=flat, n=size)
            return algebra.renamed(term, names)

        return self._total(term, algebra.apply("subtract", end, first), term_at), free.intersection(
            indices
        )

    def _flat(self, places: Sequence[Term], indices: Sequence[Index]) -> Term:
        flat = places[0]
        for place, index in zip(places[1:], indices[1:], strict=True):
            flat = self._compute("a * n + b", a=flat, n=size_of(self._algebra, index), b=place)
        return flat


# The places out of range, from `low` to `high`, that stand for the place `p`: how many, and each.
_OVERSHOOTS = {
    "_clamp": [
        ("where((p == 0) & (low < 0), minimum(high, -1) - low + 1, 0)", "low + t"),
        ("where((p == n - 1) & (high >= n), high - maximum(low, n) + 1, 0)", "high - t"),
    ],
    "_wrap": [("(p - low) // n", "p - n * (t + 1)"), ("(high - p) // n", "p + n * (t + 1)")],
}


def _unchecked(at: Node) -> Node:
    return at.args[0] if at.op == "_checked" else at
