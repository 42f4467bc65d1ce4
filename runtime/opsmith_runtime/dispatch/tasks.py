"""A program with the operands of a call, and what it becomes: a function that runs it."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime.backends.protocol import Backend, Elementwise, Function
from opsmith_runtime.formula import host
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.layouts import Extents, Layout
from opsmith_runtime.formula.stages import Access


class Task(NamedTuple):
    """A program with all that it needs of a call, but for where its outputs are to lie."""

    backend: Backend
    program: Program
    extents: Extents
    inputs: list[Layout]
    # The attrs that may change while the plan stays.
    late: Collection[str] = ()
    # If the operands are blocks of larger arrays, the extents of those.
    whole: Extents | None = None

    def params(self, program: Program, attrs: Mapping[str, Any]) -> list[np.generic]:
        return host.param_values(program, attrs, (self.whole or self.extents).of)

    def packed(self, program: Program, attrs: Mapping[str, Any]) -> Any:
        return self.backend.pack(program, self.params(program, attrs))

    def loads(self) -> list[Access]:
        reads = [node for node in self.program.nodes() if node.op in ("load", "fetch")]
        return [Access(*node.value) for node in reads if node.value[0] >= 0]


class Launch(NamedTuple):
    """`run` takes what `pack` makes of the attrs, then the inputs, then the outputs.

    `job` is its only one, if it is that simple.
    `replaces[output][input]` says whether the two may be the very same elements.
    """

    run: Function
    pack: Function
    replaces: list[list[bool]]
    job: Elementwise | None = None


def nothing(*operands: Any) -> None:
    """The launch for no elements."""
