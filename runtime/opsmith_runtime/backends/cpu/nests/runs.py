"""Where a run of lanes ends: at the next place where a watched node's test would flip."""

from collections.abc import Callable, Iterator, Sequence

from opsmith_runtime.backends.cpu.llvm.values import Value, where
from opsmith_runtime.backends.cpu.nests.reads import Operand
from opsmith_runtime.backends.cpu.nests.slopes import PERIODIC, Slopes
from opsmith_runtime.formula.graph import AT, Node

# An int64 at a run's start, its slope, and whether a run in vectors needs it to be 0 or more.
Edge = tuple[Value, int, bool]
_FAR = 1 << 62


def edges(
    node: Node, slopes: Slopes, operands: Sequence[Operand], value: Callable[[Node], Value]
) -> Iterator[Edge]:
    """The lines whose signs decide a watched node."""
    lines = [(value(arg), slopes.of[arg] or 0) for arg in node.args]
    is_strict = node in slopes.strict

    def between(line: Value, slope: int, end: Value, needed: bool) -> Iterator[Edge]:
        yield line, slope, needed
        # Below 0 the first edge ends the run, and the difference might overflow.
        yield end - 1 - where(line < 0, 0, line), -slope, needed

    if node.op == "fetch":
        shape = operands[node.value[0]].shape
        sizes = [size for size, index in zip(shape, node.value[1], strict=True) if index == AT]
        for (line, slope), size in zip(lines, sizes, strict=True):
            yield from between(line, slope, size, is_strict) if slope else ()
        return
    (a, slope), (b, other) = lines[:2]
    if node.op == "_clamp" or (node.op == "_wrap" and is_strict):
        yield from between(a, slope, b, True)
    elif node.op in PERIODIC:
        rest = a - value(node) * b if node.op == "floor_divide" else value(node)
        yield from between(rest, slope, b, True)
    elif node.op == "clip":
        yield from ((a - b, slope, True), (lines[2][0] - a, -slope, True))
    elif node.op in ("minimum", "maximum"):
        sign = 1 if (node.op == "maximum") == bool(slope) else -1
        yield (a - b) * sign, (slope - other) * sign, True
    elif slope != other:
        if node.op not in ("greater", "less_equal"):
            yield a - b, slope - other, False
        if node.op not in ("less", "greater_equal"):
            yield b - a, other - slope, False


def steps(line: Value, slope: int) -> Value:
    """For how many elements a line stays on its side of 0, which counts as above."""
    if slope > 0:
        return where(line < 0, (-1 - line) / slope + 1, _FAR)
    return where(line < 0, _FAR, line / -slope + 1)
