"""PyTorch's symbolic sizes as a rule sees them: as numbers, each question on which is a guard."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

from opsmith_runtime.unknowns import Unknown


def wrapped(size: Any) -> Any:
    return Symbolic(size) if isinstance(size, torch.SymInt) else size


def unwrapped(size: Any) -> Any:
    return size.size if isinstance(size, Symbolic) else size


class Symbolic(Unknown):
    __slots__ = ("size",)
    is_number = True

    def __init__(self, size: Any) -> None:
        super().__init__()
        self.size = size

    def __repr__(self) -> str:
        return str(self.size)

    def __index__(self) -> int:
        return int(self.size)

    def __bool__(self) -> bool:
        return self != 0


def _arithmetic(function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
    def method(self: Symbolic, *others: Any) -> Any:
        if any(isinstance(other, list | tuple) for other in others):
            return NotImplemented
        return wrapped(function(*[self.size, *map(unwrapped, others)][::order]))

    return method


def _comparison(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Symbolic, other: Any) -> Any:
        if not isinstance(other, int | float | Symbolic):
            return NotImplemented
        return guard_or_false(function(self.size, unwrapped(other)))

    return method


for _name in [
    "add",
    "sub",
    "mul",
    "floordiv",
    "truediv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
]:
    setattr(Symbolic, f"__{_name}__", _arithmetic(getattr(operator, f"__{_name}__")))
    setattr(Symbolic, f"__r{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), -1))
for _function in (operator.neg, operator.pos, abs, round, math.ceil, math.floor):
    setattr(Symbolic, f"__{_function.__name__}__", _arithmetic(_function))
for _name in ["eq", "lt", "le", "gt", "ge"]:
    setattr(Symbolic, f"__{_name}__", _comparison(getattr(operator, _name)))
for _name, _order in (("__divmod__", 1), ("__rdivmod__", -1)):
    setattr(Symbolic, _name, _arithmetic(lambda a, b: (wrapped(a // b), wrapped(a % b)), _order))
