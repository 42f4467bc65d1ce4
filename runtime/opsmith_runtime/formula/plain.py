"""The plain form: a program as one NumPy or CuPy call for each node. It serves complex dtypes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.formula.graph import Index, Node, Program, Subscripts
from opsmith_runtime.formula.lowering import operand_kind
from opsmith_runtime.formula.primitives import PRIMITIVES, REDUCTIONS

# CuPy's own comparisons take a float32 subnormal for 0.
_BY_PARTS = {"equal": "(a == c) & (b == d)", "not_equal": "(a != c) | (b != d)"}


def evaluate(
    program: Program,
    xp: ModuleType,
    operands: Sequence[Any],
    params: Sequence[np.generic],
    size: Callable[[Index], int],
    compiled: Callable[..., Callable[..., Any]],
) -> list[Any]:
    """The outputs of a program lowered for `xp`, not yet broadcast and perhaps not new arrays.

    A value with indices has an axis for each, in their sorted order. `compiled` gives a function
    for a real formula and its inputs' names.
    """
    nodes = program.nodes()
    values: dict[Node, Any] = dict(zip(program.params(), map(xp.asarray, params), strict=True))
    uses = Counter([*program.outputs, *(arg for node in nodes for arg in node.args)])

    def spread(node: Node, indices: Sequence[Index | None]) -> Any:
        """A node's value with an axis for each of `indices`, of size 1 if it lacks that one."""
        own = sorted(node.indices)
        if not own:
            return values[node]
        moved = values[node].transpose([own.index(index) for index in indices if index in own])
        return moved[tuple(slice(None) if index in own else None for index in indices)]

    with np.errstate(all="ignore"):
        for node in nodes:
            indices = sorted(node.indices)
            if node.op == "input":
                values[node] = xp.asarray(operands[node.value])
            elif node.op == "load":
                values[node] = _loaded(xp, xp.asarray(operands[node.value[0]]), node.value[1])
            elif node.op == "index":
                values[node] = xp.arange(size(node.value))
            elif node.op == "const":
                values[node] = xp.asarray(node.value, dtypes.named(node.dtype))
            elif node.op == "cast":
                values[node] = values[node.args[0]].astype(dtypes.named(node.dtype))
            elif node.reduces:
                space = [*indices, *node.value.indices]
                whole = xp.broadcast_to(spread(node.args[0], space), tuple(map(size, space)))
                values[node] = _reduced(xp, node, whole)
            elif node.op != "param":
                name = PRIMITIVES[node.op].spelling("xp", operand_kind(node))
                function = getattr(xp, name) if name else compiled(f"{node.op}(a)", "a")
                if xp is not np and node.args[0].dtype == "complex64" and node.op in _BY_PARTS:
                    function = partial(_by_parts, compiled(_BY_PARTS[node.op], *"abcd"))
                values[node] = xp.asarray(function(*(spread(arg, indices) for arg in node.args)))
            uses.subtract(node.args)
            for arg in node.args:
                if not uses[arg]:
                    values.pop(arg, None)
    layouts = program.subscripts or [()] * len(program.outputs)
    return list(map(spread, program.outputs, layouts))


def _by_parts(function: Callable[..., Any], x: Any, y: Any) -> Any:
    return function(x.real, x.imag, y.real, y.imag)


def _loaded(xp: ModuleType, array: Any, subscripts: Subscripts) -> Any:
    array = array[(*(slice(None) if index else 0 for index in subscripts), ...)]
    axes = list(filter(None, subscripts))
    while repeated := [at for at, index in enumerate(axes) if axes.count(index) > 1]:
        first = repeated[0]
        second = axes.index(axes[first], first + 1)
        array = xp.diagonal(array, 0, first, second)
        axes = [*(index for at, index in enumerate(axes) if at not in (first, second)), axes[first]]
    return array.transpose([axes.index(index) for index in sorted(axes)])


def _reduced(xp: ModuleType, node: Node, whole: Any) -> Any:
    kept = whole.shape[: len(node.indices)]
    # NumPy sums pairwise only along a contiguous last axis.
    rows = xp.ascontiguousarray(whole).reshape(*kept, math.prod(whole.shape[len(kept) :]))
    dtype = dtypes.named(node.dtype)
    if not rows.shape[-1]:
        return xp.full(kept, REDUCTIONS[node.op].identity(node.dtype), dtype)
    options = {"dtype": dtype} if node.op in ("sum", "prod") else {}
    return xp.asarray(getattr(xp, node.op)(rows, axis=-1, **options))
