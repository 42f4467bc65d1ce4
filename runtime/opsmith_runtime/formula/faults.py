"""Programs that tell whether a subscript that matters is out of range, and what it is.

A subscript matters if an output depends on it through branches that are taken.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import product
from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.formula import loops
from opsmith_runtime.formula.graph import LOOP, Index, Node, Over, Program, walk
from opsmith_runtime.formula.subscripts import inside
from opsmith_runtime.formula.terms import Algebra, Term
from opsmith_runtime.formula.tracing import expand

_LEAST, _MOST = dtypes.integer_range("int64")
_CORNERS: dict[str, Callable[..., int]] = {
    "add": int.__add__,
    "subtract": int.__sub__,
    "multiply": int.__mul__,
    "negative": int.__neg__,
    "minimum": min,
    "maximum": max,
}


@lru_cache(maxsize=4096)
def checks(roots: tuple[Node, ...]) -> list[Node]:
    return [node for node in walk(roots) if node.op == "_checked"]


def doubtful(
    roots: tuple[Node, ...], size: Callable[[Index], int], value: Callable[[Node], Any]
) -> tuple[Node, ...]:
    """The checks that the ranges of the indices do not settle. `value` is a param's, or None."""
    ranges: dict[Node, tuple[int, int]] = {}

    def inner(node: Node) -> Sequence[Node]:
        return node.args if node.dtype == "int64" and not node.bound else ()

    for node in walk(checks(roots), inner):
        low, high = _range(
            node, [ranges.get(arg, (_LEAST, _MOST)) for arg in node.args], size, value
        )
        ranges[node] = (low, high) if low >= _LEAST and high <= _MOST else (_LEAST, _MOST)
    return tuple(
        node
        for node in checks(roots)
        if ranges[node][0] < 0 or ranges[node][1] >= ranges[node.args[1]][0]
    )


def _range(
    node: Node,
    args: list[tuple[int, int]],
    size: Callable[[Index], int],
    value: Callable[[Node], Any],
) -> tuple[int, int]:
    if node.dtype != "int64":
        return _LEAST, _MOST
    if node.op == "index" and node.value[0] != LOOP:
        return 0, max(size(node.value) - 1, 0)
    if node.op in ("const", "param"):
        number = node.value if node.op == "const" else value(node)
        return (_LEAST, _MOST) if number is None else (int(number), int(number))
    if node.op in ("_clamp", "_wrap", "remainder") and args[1][0] > 0:
        return 0, args[1][1] - 1
    if node.op in _CORNERS or (node.op == "floor_divide" and args[1][0] > 0):
        corners = [_CORNERS.get(node.op, int.__floordiv__)(*each) for each in product(*args)]
        return min(corners), max(corners)
    if node.op == "clip":
        return min(max(args[0][0], args[1][0]), args[2][0]), min(
            max(args[0][1], args[1][1]), args[2][1]
        )
    if node.op == "cast" and dtypes.KIND[node.args[0].dtype] in "iu":
        return dtypes.integer_range(node.args[0].dtype)
    return args[0] if node.op == "_checked" else (_LEAST, _MOST)


@lru_cache(maxsize=1024)
def any_fault(program: Program, roots: tuple[Node, ...], among: tuple[Node, ...]) -> Program:
    """One bool: whether any of some checks fails."""
    algebra = Algebra(program.graph, "bool", expand)
    marks = {node: algebra.apply("logical_not", _fits(algebra, node)) for node in among}
    return _Spread(algebra, "bitwise_or", "any", False).program(program, roots, marks)


@lru_cache(maxsize=1024)
def greatest_fault(program: Program, roots: tuple[Node, ...], check: Node) -> Program:
    """One int64: the greatest subscript with which a check fails, if it does."""
    algebra = Algebra(program.graph, "int64", expand)
    mark = algebra.apply(
        "where", _fits(algebra, check), algebra.number(_LEAST), Term.of(check.args[0])
    )
    return _Spread(algebra, "maximum", "max", _LEAST).program(program, roots, {check: mark})


def _fits(algebra: Algebra, check: Node) -> Term:
    return inside(algebra, *map(Term.of, check.args))


class _Spread:
    """Carries marks from some nodes to all that depend on them. `nothing` is no mark."""

    def __init__(self, algebra: Algebra, step: str, reduction: str, nothing: int) -> None:
        self._algebra, self._step, self._reduction = algebra, step, reduction
        self._nothing = algebra.astype(algebra.number(nothing), algebra.dtype)
        self._marks: dict[Node, Term] = {}

    def program(self, program: Program, roots: Sequence[Node], own: Mapping[Node, Term]) -> Program:
        for node in walk(roots):
            if mark := self._joined([own.get(node), self._mark(node)]):
                self._marks[node] = mark
        marks = filter(None, map(self._marks.get, roots))
        whole = self._joined([self._over(mark, sorted(mark.node.indices)) for mark in marks])
        return Program(program.graph, program.inputs, ((whole or self._nothing).node,), ((),))

    def _joined(self, marks: Sequence[Term | None]) -> Term | None:
        present = list(dict.fromkeys(filter(None, marks)))
        return (
            reduce(lambda a, b: self._algebra.apply(self._step, a, b), present) if present else None
        )

    def _over(self, mark: Term, indices: Sequence[Index]) -> Term:
        return (
            self._algebra.reduce(self._reduction, mark, Over(tuple(indices))) if indices else mark
        )

    def _mark(self, node: Node) -> Term | None:
        marks = list(map(self._marks.get, node.args))
        if not any(marks):
            return None
        if node.op == "where" and any(marks[1:]):
            branches = [mark or self._nothing for mark in marks[1:]]
            return self._joined(
                [marks[0], self._algebra.apply("where", Term.of(node.args[0]), *branches)]
            )
        if node.op in ("logical_and", "logical_or") and marks[1]:
            # As in Python, the second operand counts only if the first does not decide.
            branches = [marks[1], self._nothing][:: 1 if node.op == "logical_and" else -1]
            return self._joined(
                [marks[0], self._algebra.apply("where", Term.of(node.args[0]), *branches)]
            )
        if node.reduces and marks[0]:
            return self._over(marks[0], node.value.indices)
        if node.op != "loop":
            return self._joined(marks)
        parts = loops.parts_of(node)
        first = self._joined([self._marks.get(arg) for arg in (parts.count, *parts.firsts)])
        later = [self._marks.get(arg) for arg in (parts.stop, *parts.nexts)]

        def step(states: list[Node]) -> list[Node]:
            return [(self._joined([Term.of(states[0]), *later]) or self._nothing).node]

        return Term.of(
            loops.extended(self._algebra.graph, node, [(first or self._nothing).node], step)[0]
        )
