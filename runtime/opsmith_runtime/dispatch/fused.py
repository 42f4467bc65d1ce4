"""Formulas as functions, for a body that needs a fused kernel for one of its steps."""

from functools import cache
from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.formula import syntax
from opsmith_runtime.schema import Formula, Input, Kernel, Output, Schema


def fused(
    source: str, *inputs: str, dtype: Any = None, reduce: Any = None, compile: str = "always"
) -> Function:
    """A formula as a function of the named inputs, and of the keyword `out`.

    `dtype` is the result's, if it is not to be the formula's own. `reduce` is "all" or a
    tuple of axes. `compile` is as in a spec.
    """
    for mistake in syntax.mistakes(syntax.parse(source), inputs):
        raise mistake
    kernels = tuple(
        Kernel(backend, "any", dtypes.GROUPS["all"], "", is_formula=True, inline=Formula(source))
        for backend in ("cpu", "gpu")
    )
    outputs = (Output("out", dtype=None if dtype is None else dtypes.parse(dtype)),)
    name = f"fused({source!r})"
    op = Op(
        Schema(
            name, tuple(map(Input, inputs)), (), outputs, kernels, reduce=reduce, compile=compile
        )
    )

    def function(*arrays: Any, out: Any = None) -> Any:
        if len(arrays) != len(inputs):
            raise TypeError(f"{op.schema.name} takes {len(inputs)} input(s), not {len(arrays)}")
        return op.call(*arrays, out)

    return function


# For formulas that are asked for again and again.
shared = cache(fused)
