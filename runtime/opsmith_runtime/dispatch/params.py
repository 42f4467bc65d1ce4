"""Numeric attrs that only reach a kernel as params. Their values stay out of a plan's key.

An optimiser's step or a decaying rate then costs a few conversions, and not a new plan.
"""

from collections.abc import Mapping, Sequence
from operator import is_
from typing import Any

from opsmith_runtime import signatures
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.dispatch.attrs import convert
from opsmith_runtime.schema import Attr, Schema


def late_attrs(schema: Schema) -> list[Attr]:
    if schema.rule is not None or not all(kernel.is_formula for kernel in schema.kernels):
        return []
    shaping = {schema.align, *signatures.names_in(schema.signature or "")}
    # With a signature, an integer may be in a subscript, whose range is checked as a plan is made.
    numeric = {"float", "scalar"} if schema.signature else {"int", "float", "scalar"}
    return [a for a in schema.attrs if numeric.issuperset(a.types) and a.name not in shaping]


class Params:
    """`pack` makes a launch's params from attrs. Those of the last call are kept for the next."""

    def __init__(self, late: Sequence[Attr], attrs: Mapping[str, Any], pack: Function) -> None:
        self._late, self._attrs, self._pack = late, attrs, pack
        self._last: tuple[Sequence[Any], Any] = ([object()], None)

    def plan(self, run: Function) -> Function:
        """From `run(params, out, *inputs)`, a function of `out`, the inputs and the late attrs."""
        count = len(self._late)

        def plan(out: Any, *arguments: Any) -> Any:
            values, (known, params) = arguments[-count:], self._last
            if not all(map(is_, values, known)):
                params = self._packed(values)
            return run(params, out, *arguments[:-count])

        return plan

    def _packed(self, values: Sequence[Any]) -> Any:
        checked = {a.name: convert(a, value) for a, value in zip(self._late, values, strict=True)}
        params = self._pack({**self._attrs, **checked})
        # An array might change before the next call.
        if all(value is None or type(value) in (int, float) for value in values):
            self._last = values, params
        return params
