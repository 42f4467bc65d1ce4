"""What a suite is made of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from benchmarks.arrays import Array, leaves


class Case:
    """A call as opsmith spells it, with an `Array` in place of each array.

    `into` passes an `out=` like the first input. `gradient` adds the backward pass.
    `without` names peers that sit this case out.
    """

    def __init__(
        self,
        op: str,
        *args: Any,
        into: bool = False,
        gradient: bool = False,
        without: Sequence[str] = (),
        **attrs: Any,
    ) -> None:
        self.op, self.args, self.attrs = op, args, attrs
        self.into, self.gradient = into, gradient
        self.without = [*without, *["numpy"] * gradient]
        self.arrays = [each for each in leaves(args) if isinstance(each, Array)]

    @property
    def name(self) -> str:
        # Neighbouring arrays that are alike are named once.
        labels = groupby(
            (_label(arg), isinstance(arg, Array) or n) for n, arg in enumerate(self.args)
        )
        words = [label for (label, _), _ in labels]
        words += [f"{key}={value}" for key, value in self.attrs.items()]
        return f"{self.op} {', '.join(words + ['out='] * self.into + ['vjp'] * self.gradient)}"

    def data(self) -> list[np.ndarray]:
        """The base of each of `arrays`."""
        return [each.filled(position) for position, each in enumerate(self.arrays)]

    def arguments(self, bases: Iterable[Any]) -> list[Any]:
        """The positional arguments, given `data` in some library's array type."""
        remaining = iter(bases)

        def fill(arg: Any) -> Any:
            if isinstance(arg, list):
                return [fill(each) for each in arg]
            return arg.viewed(next(remaining)) if isinstance(arg, Array) else arg

        return [fill(arg) for arg in self.args]

    def cotangents(self, outputs: Any) -> list[np.ndarray]:
        """A gradient for each output: the same values whichever library made the outputs."""
        return [
            Array(tuple(output.shape), self.arrays[0].dtype).filled(position)
            for position, output in enumerate(leaves(outputs), len(self.arrays))
        ]


@dataclass(frozen=True)
class Target:
    """Bounds on the ratio of the fastest peer's time to ours.

    With `or_floor`, a case whose time is at most that multiple of the memory floor has no room
    left, and counts towards the geometric mean as at least `mean`.
    """

    mean: float | None = None
    least: float | None = None
    or_floor: float | None = None


FUSED_TARGET = Target(mean=2, least=1, or_floor=1.1)


@dataclass(frozen=True)
class Suite:
    """Peers that are `unrated` are shown, but left out of the ratios."""

    about: str
    cases: Sequence[Case]
    target: Target = FUSED_TARGET
    peers: Sequence[str] = ("numpy", "torch", "compile", "jax")
    unrated: Sequence[str] = ()


def _label(arg: Any) -> str:
    if isinstance(arg, list) and isinstance(arg[0], Array):
        return f"{len(arg)} of {arg[0]}"
    return str(arg)
