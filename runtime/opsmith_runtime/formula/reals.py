"""Real nodes with Python's operators, in which the complex functions are written.

There is no promotion: a Python number takes the dtype of the value beside it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import TypeAlias

import numpy as np

from opsmith_runtime.formula.graph import Graph, Node, Program
from opsmith_runtime.formula.primitives import PRIMITIVES

Operand: TypeAlias = "Real | float"


def _operator(op: str, *, reflected: bool = False) -> Callable[[Real, Operand], Real]:
    return lambda x, y: apply(op, y, x) if reflected else apply(op, x, y)


class Real:
    """A float or a bool. Its limits are those of its dtype."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node = graph, node

    @property
    def eps(self) -> float:
        return float(np.finfo(self.node.dtype).eps)

    @property
    def smallest_normal(self) -> float:
        return float(np.finfo(self.node.dtype).smallest_normal)

    @property
    def largest(self) -> float:
        return float(np.finfo(self.node.dtype).max)

    def like(self, value: Operand) -> Real:
        if isinstance(value, Real):
            return value
        return Real(self.graph, self.graph.node("const", self.node.dtype, value=float(value)))

    def __bool__(self) -> bool:
        raise TypeError("a value is known only at run time: use `where`")

    def __neg__(self) -> Real:
        return apply("negative", self)

    def __abs__(self) -> Real:
        return apply("abs", self)

    def __invert__(self) -> Real:
        return apply("bitwise_invert", self)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]


def apply(op: str, *operands: Operand) -> Real:
    """A primitive, of at least one `Real`."""
    model = next(each for each in operands if isinstance(each, Real))
    dtype = "bool" if PRIMITIVES[op].rule in ("compare", "test") else model.node.dtype
    return Real(model.graph, model.graph.node(op, dtype, *(model.like(x).node for x in operands)))


def where(condition: Real, x: Operand, y: Operand) -> Real:
    """One of the choices must be a `Real`."""
    model = x if isinstance(x, Real) else y
    assert isinstance(model, Real)
    nodes = (condition.node, model.like(x).node, model.like(y).node)
    return Real(model.graph, model.graph.node("where", model.node.dtype, *nodes))


@dataclass(frozen=True)
class Subprogram:
    """What a `branch` node runs: a program of one output, and a name that its text determines."""

    name: str
    program: Program = field(compare=False, repr=False)


def branch(
    condition: Real,
    function: Callable[..., Sequence[Real]],
    operands: Sequence[Real],
    otherwise: Sequence[Real],
) -> tuple[Real, ...]:
    """`function(*operands)` where a condition holds. Unlike `where`, it is skipped elsewhere."""
    graph, nodes = condition.graph, [each.node for each in operands]
    subprograms = _traced(function, tuple(node.dtype for node in nodes))
    return tuple(
        Real(graph, graph.node("branch", x.node.dtype, condition.node, x.node, *nodes, value=each))
        for x, each in zip(otherwise, subprograms, strict=True)
    )


@lru_cache(maxsize=64)
def _traced(function: Callable[..., Sequence[Real]], dtypes: tuple[str, ...]) -> list[Subprogram]:
    graph = Graph()
    inputs = [Real(graph, graph.node("input", dtype, value=at)) for at, dtype in enumerate(dtypes)]
    programs = [Program(graph, dtypes, (result.node,)) for result in function(*inputs)]
    return [Subprogram(f"branch_{sha256(p.text().encode()).hexdigest()[:24]}", p) for p in programs]
