"""The parts of a formula that touch no array, in Python's integers and in float64."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.errors import AttrError
from opsmith_runtime.formula.graph import Index, Item, Node, Program
from opsmith_runtime.formula.primitives import PRIMITIVES

_MOST_BITS = 1024
# Where these do not raise they agree with NumPy's, in a tenth of the time.
_QUICK: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "pow": math.pow,
    "sqrt": math.sqrt,
}


def can_fold(op: str, kind: str) -> bool:
    """Whether `fold` knows a primitive. It needs the definition of any other."""
    primitive = PRIMITIVES[op]
    return op == "pow" or bool(primitive.spelling("xp", kind)) or primitive.definition is None


def fold(op: str, dtype: str, numbers: Sequence[Any]) -> Any:
    """A primitive of Python numbers whose common dtype is `dtype`. Integers do not wrap."""
    if op == "where":
        return type(dtypes.named(dtype).type(0).item())(numbers[1] if numbers[0] else numbers[2])
    if op in _QUICK and dtype == "float64":
        try:
            return _QUICK[op](*map(float, numbers))
        except (ArithmeticError, ValueError):
            pass
    name = "power" if op == "pow" else PRIMITIVES[op].spelling("xp", dtypes.KIND[dtype])
    if name is None:
        return getattr(math, op)(*numbers)
    exact = dtype == "int64" and PRIMITIVES[op].rule != "test"
    if exact and name in ("power", "left_shift") and not 0 <= numbers[1] <= _MOST_BITS:
        raise OverflowError(f"the integer {op} by {numbers[1]} is out of range")
    with np.errstate(all="ignore"):
        result = getattr(np, name)(*(np.array([n], object if exact else dtype) for n in numbers))
    number = result.item()
    if isinstance(number, int) and number.bit_length() > _MOST_BITS:
        raise OverflowError(f"an integer of {number.bit_length()} bits is too large")
    return number


def convert(number: Any, dtype: str) -> Any:
    """A Python number as the Python type of `dtype`, which must hold it if it is an integer."""
    kind = dtypes.KIND[dtype]
    if kind not in "iu":
        return {"b": bool, "f": float, "c": complex}[kind](number)
    if not dtypes.fits(int(number), dtype):
        raise OverflowError(f"{number} does not fit {dtype}")
    return int(number)


def param_values(
    program: Program, attrs: Mapping[str, Any], sizes: Callable[[Index], int]
) -> list[np.generic]:
    """The value of each of a program's params."""
    params = program.params()
    values: dict[Node, Any] = {}
    try:
        for node in Program(program.graph, (), tuple(param.value for param in params)).nodes():
            if isinstance(node.value, Item):
                values[node] = attrs[node.value.attr][node.value.position]
            elif node.op == "attr" and isinstance(node.value, tuple):
                values[node] = math.prod(map(sizes, node.value))
            elif node.op == "attr":
                number = attrs[node.value]
                values[node] = number.item() if isinstance(number, np.generic) else number
            elif node.op == "const":
                values[node] = node.value
            else:
                values[node] = fold(node.op, node.value, [values[arg] for arg in node.args])
        numbers = [convert(values[param.value], param.dtype) for param in params]
    except (ArithmeticError, ValueError) as error:
        used = ", ".join(f"{n.value}={v!r}" for n, v in values.items() if n.op == "attr")
        raise AttrError(f"with {used}: {error}") from None
    with np.errstate(over="ignore"):
        return [dtypes.named(p.dtype).type(n) for p, n in zip(params, numbers, strict=True)]
