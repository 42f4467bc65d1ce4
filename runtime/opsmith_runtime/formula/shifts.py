"""Finds a maximum that is subtracted only to keep `exp` in range, and cancels in the result.

Its gradient is zero. Knowing that saves the backward kernel a pass, and its rounding errors.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opsmith_runtime.dtypes import KIND
from opsmith_runtime.formula.graph import Node


class _Response(NamedTuple):
    """As the shift grows by t, a value gains `adds * t`, or the factor `exp(scales * t)`."""

    adds: int = 0
    scales: int = 0


_NONE = _Response()


def cancelled_shifts(nodes: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """The extremes, and values made from them alone, on which no output depends."""
    candidates: set[Node] = set()
    for node in nodes:
        follows = node.op in ("where", "maximum", "minimum", "cast") and any(
            arg in candidates and arg.indices == node.indices for arg in node.args
        )
        if follows or node.op in ("max", "min"):
            candidates.add(node)
    return {shift for shift in candidates if _cancels(shift, nodes, outputs)}


def _cancels(shift: Node, nodes: Sequence[Node], outputs: Sequence[Node]) -> bool:
    responses: dict[Node, _Response | None] = {}
    for node in nodes:
        responses[node] = _Response(adds=1) if node is shift else _response(node, responses, shift)
    return all(responses[output] == _NONE for output in outputs)


def _response(node: Node, known: Mapping[Node, _Response | None], shift: Node) -> _Response | None:
    """None if it is of neither form."""
    responses = [known[arg] for arg in node.args]
    if (KIND[node.dtype] != "f" and node.op != "loop") or all(each == _NONE for each in responses):
        return _NONE
    if node.op in ("loop", "after"):
        return None
    if node.op == "where":
        return _chosen(node.args[1:], responses[1:])
    a, b = responses[0], responses[-1]
    if node.op == "with_gradient_of":
        return None if b is None or b.scales else b
    if a is None or b is None:
        return None
    sign = -1 if node.op in ("subtract", "gap", "divide") else 1
    if node.op in ("add", "subtract", "gap"):
        if a.scales or b.scales:
            return a if a == b else None
        return _Response(adds=a.adds + sign * b.adds)
    if node.op in ("multiply", "divide") and not (a.adds or b.adds):
        return _Response(scales=a.scales + sign * b.scales)
    if node.op == "sum" and not a.adds and shift.indices.isdisjoint(node.value.indices):
        return a
    if (node.op == "exp" and a.adds) or (node.op == "log" and a.scales):
        return _Response(adds=a.scales, scales=a.adds)
    if node.op == "negative":
        return a._replace(adds=-a.adds)
    return a if node.op == "cast" else None


def _chosen(branches: Sequence[Node], responses: Sequence[_Response | None]) -> _Response | None:
    """A constant branch goes along if the change leaves it as it is: 0 scaled, or inf shifted."""
    for branch, other in zip(branches, reversed(responses), strict=True):
        if branch.op == "const" and other is not None:
            stays = branch.value == 0 if other.scales else math.isinf(branch.value)
            return other if stays or other == _NONE else None
    return responses[0] if responses[0] == responses[1] else None
