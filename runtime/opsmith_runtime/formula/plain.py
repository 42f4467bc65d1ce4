"""The plain form: a program as one NumPy or CuPy call for each node. It serves complex dtypes."""

from collections import Counter
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.formula.graph import Node, Program
from opsmith_runtime.formula.primitives import PRIMITIVES
from opsmith_runtime.formula.programs import operand_kind


def evaluate(
    program: Program,
    xp: ModuleType,
    operands: Sequence[Any],
    params: Sequence[np.generic],
    compiled: Callable[[str], Callable[..., Any]],
) -> list[Any]:
    """The outputs of a program lowered for `xp`, not yet broadcast and perhaps not new arrays.

    `compiled` gives a function for a primitive that `xp` lacks.
    """
    nodes = program.nodes()
    values: dict[Node, Any] = dict(zip(program.params(), map(xp.asarray, params), strict=True))
    uses = Counter([*program.outputs, *(arg for node in nodes for arg in node.args)])
    with np.errstate(all="ignore"):
        for node in nodes:
            args = [values[arg] for arg in node.args]
            if node.op == "input":
                values[node] = xp.asarray(operands[node.value])
            elif node.op == "const":
                values[node] = xp.asarray(node.value, dtypes.named(node.dtype))
            elif node.op == "cast":
                values[node] = args[0].astype(dtypes.named(node.dtype))
            elif node.op != "param":
                name = PRIMITIVES[node.op].spelling("xp", operand_kind(node))
                values[node] = xp.asarray((getattr(xp, name) if name else compiled(node.op))(*args))
            uses.subtract(node.args)
            for arg in node.args:
                if not uses[arg]:
                    values.pop(arg, None)
    return [values[node] for node in program.outputs]
