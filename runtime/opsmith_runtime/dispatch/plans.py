"""The plans that an op keeps, in bounded memory."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.dispatch.destinations import arrays

# All are dropped when they come to this many arrays, with each plan counting for some more.
_BUDGET = 1 << 17
_PLAN_WEIGHT = 64


class Plans:
    def __init__(self) -> None:
        self._plans: dict[Hashable, Function] = {}
        self._weight = 0
        self.get = self._plans.get

    def clear(self) -> None:
        self._plans.clear()
        self._weight = 0

    def keep(self, key: Hashable, plan: Function, known: Any) -> None:
        """`known` has, in nested lists, the arrays and metas that the plan and its key describe."""
        weight = _PLAN_WEIGHT + sum(1 for _ in arrays(known))
        if self._weight + weight > _BUDGET:
            self.clear()
        self._weight += weight
        self._plans[_without_text(key)] = plan


def _without_text(key: Any) -> Any:
    """An equal key that keeps no strings alive: an array's StringDType owns all of its text."""
    if type(key) is tuple:
        return tuple(map(_without_text, key))
    return np.empty(0, key).dtype if type(key) is np.dtypes.StringDType else key
