"""How each node of a nest changes from one lane to the next, within a *run* of lanes.

A node's slope is 0 if it is the same for all, a number if it is an int64 that grows by that much,
and None otherwise. Comparisons of such lines, and their being in range, hold for a stretch and then
flip. Runs end there, so within one they are scalars that are known before its first element.
"""

from functools import lru_cache
from typing import NamedTuple

from opsmith_runtime.formula import loops
from opsmith_runtime.formula.graph import AT, LOOP, Index, Node, Program
from opsmith_runtime.formula.primitives import PRIMITIVES

_STEEPEST = 1 << 20
# A smaller divisor would leave runs shorter than a vector.
_LEAST_PERIOD = 64
# In a run that is done in vectors, these are their argument that has a slope.
LIMITS = ("_clamp", "minimum", "maximum", "clip")
PERIODIC = ("_wrap", "remainder", "floor_divide")


class Slopes(NamedTuple):
    """`watched` are the nodes that end runs. `direct` are the reads that need no gather.

    Those of both that are `strict` change with a reduction's index, so their tests could not be
    made before a run. Where they are out of range, the run is done element by element.
    """

    lane: Index
    of: dict[Node, int | None]
    watched: list[Node]
    direct: set[Node]
    strict: set[Node]

    def along(self, read: Node) -> list[int]:
        """The slope of each subscript of a direct read."""
        computed = iter(read.args)
        return [
            self.of[next(computed)] or 0 if i == AT else int(i == self.lane) for i in read.value[1]
        ]


@lru_cache(maxsize=4096)
def slopes_of(program: Program, lane: Index) -> Slopes:
    nodes = program.nodes()
    found = Slopes(lane, {}, [], set(), set())
    varying = {lane}
    for node in reversed(nodes):
        if node.op == "loop" and not varying.isdisjoint(node.indices):
            varying.add(node.value.index)
    reduced = {index for node in nodes if node.reduces for index in node.bound}.difference([lane])
    subscripts = {arg for node in nodes if node.op == "fetch" for arg in node.args}
    rounds = {node.value.index: loops.parts_of(node) for node in nodes if node.op == "loop"}
    # What cannot be worked out ahead, without running a loop.
    hidden: set[Node] = set()
    for node in nodes:
        args = [found.of[arg] for arg in node.args]
        if node.op == "index" and node.value[0] == LOOP:
            parts = rounds[node.value]
            if parts.can_stop or parts.count in hidden or found.of[parts.count] != 0:
                hidden.add(node)
        elif node.op == "state" or not hidden.isdisjoint(node.args):
            hidden.add(node)
        is_line = None not in args and not (any(args) and node in hidden)
        slope, is_watched = _slope(node, args, lane, varying), False
        if node.op in ("load", "fetch") and is_line:
            found.direct.add(node)
            is_watched = any(args)
        elif slope is None and is_line and any(args):
            slope = _piecewise(node, [each or 0 for each in args], node in subscripts)
            is_watched = slope is not None
        found.of[node] = slope if slope is None or abs(slope) <= _STEEPEST else None
        if is_watched:
            found.watched.append(node)
            if any(found.of[arg] and not reduced.isdisjoint(arg.indices) for arg in node.args):
                found.strict.add(node)
    return found


def _slope(node: Node, args: list[int | None], lane: Index, varying: set[Index]) -> int | None:
    if node.op == "index":
        return int(node.value == lane)
    if node.op in ("state", "loop"):
        return None if node.value[0] in varying else 0
    if node.op in ("load", "fetch") and lane in node.value[1]:
        return None
    if all(each == 0 for each in args):
        return 0
    if node.op == "where" and args[0] == 0 and args[1] == args[2]:
        return args[1]
    if None in args or node.dtype != "int64":
        return None
    a, b = args[0] or 0, args[-1] or 0
    if node.op in PERIODIC and node.args[1].op == "const" and (period := node.args[1].value) > 0:
        return None if a % period else a // period if node.op == "floor_divide" else 0
    if node.op == "multiply":
        factors = [int(arg.value) for arg in node.args if arg.op == "const"]
        return (a + b) * factors[0] if factors else None
    return {"add": a + b, "subtract": a - b, "negative": -a}.get(node.op)


def _piecewise(node: Node, args: list[int], is_subscript: bool) -> int | None:
    if node.op in PRIMITIVES and PRIMITIVES[node.op].rule == "compare":
        return 0
    if node.op in PERIODIC and not args[1]:
        period = node.args[1]
        if period.op != "const" or period.value >= _LEAST_PERIOD:
            return 0 if node.op == "floor_divide" else args[0]
    if node.op in LIMITS and is_subscript and args.count(0) == len(args) - 1:
        return sum(args) if node.op in ("minimum", "maximum") or args[0] else None
    return None
