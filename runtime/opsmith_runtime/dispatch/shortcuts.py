"""Ways into an elementwise kernel that need no plan: for arrays that all have one shape, any."""

import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from opsmith_runtime import dtypes, loading, unrolling
from opsmith_runtime.backends.protocol import Backend, Function
from opsmith_runtime.dispatch import formulas, keys
from opsmith_runtime.errors import OpError
from opsmith_runtime.formula import plain
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.schema import Schema

_MOST = 8
# After this many calls in its plain form, an exact formula is compiled in the background.
HOT_CALLS = 10_000


class Shortcuts:
    """A chain of them, in which each hands the calls that it does not take to the next.

    `install` is told the first of the chain.
    """

    def __init__(self, schema: Schema, last: Function, install: Callable[[Function], None]) -> None:
        self._schema, self._last, self._install = schema, last, install
        self._marks: set[Hashable] = set()
        self._first = last

    def add(self, backend: Backend, plan: formulas.Plan, params: Any, arguments: list[Any]) -> None:
        """A shortcut skips the checks, so it serves only where they hold for any one shape."""
        schema, count, job = self._schema, len(self._schema.inputs), plan.job
        attrs = arguments[count:]
        if job is None or schema.rule or not all(spec.in_formulas for spec in schema.attrs):
            return
        if not all(value is None or type(value) in (bool, int, float, str) for value in attrs):
            return
        shapes = {value.shape for value in arguments[:count] if value is not None}
        if len(shapes) != 1 or 0 in job.shape or len(job.program.outputs) != 1:
            return
        if plan.is_plain and (backend.xp is not np or not job.shape or _has_one_shape(job.program)):
            return
        mark = (backend, job.program, plan.is_plain, *map(keys.describe_attr, attrs))
        if mark in self._marks:
            return
        if len(self._marks) >= _MOST:
            self._marks.clear()
            self._first = self._last
        self._marks.add(mark)
        small = formulas.small_size(schema, backend, plan.source or job.program)
        # Which form runs may depend on what has run before only if no result can tell.
        is_real = all(node.dtype not in dtypes.COMPLEX for node in job.program.nodes())
        is_exact = small >= 0 and is_real and plain.is_exact(job.program)
        kinds = [np.empty(0, v.dtype) if isinstance(v, np.ndarray) else v for v in arguments]
        if not plan.is_plain:
            least = 1 if is_exact else max(small + 1, 1)
            self._link(backend.shortcut(job, params, arguments, self._first, least))
            return

        def compile_it() -> None:
            # The lock keeps a fork out. If no compile is possible, the plain form goes on.
            with loading.lock, suppress(OpError):
                self._link(
                    backend.shortcut(job, backend.pack(job.program, []), kinds, self._first, 1)
                )

        def heat() -> None:
            if is_exact and not job.program.params():
                with suppress(RuntimeError):  # No thread can start, as during the exit.
                    threading.Thread(
                        target=compile_it, name="opsmith-compile", daemon=False
                    ).start()

        self._link(_plain(plan.run, params, kinds, count, self._first, small, heat))

    def _link(self, shortcut: Function) -> None:
        self._first = shortcut
        self._install(shortcut)


def _has_one_shape(program: Program) -> bool:
    """Whether its plain form has to spread a value over the shape, and so serves only one."""
    nodes = lower(program, "xp").nodes()
    return not any(node.op == "input" for node in nodes)


def _plain(
    run: Function,
    params: Any,
    arguments: Sequence[Any],
    count: int,
    miss: Function,
    most: int,
    heat: Function,
) -> Function:
    values = unrolling.numbered("x", arguments)
    arrays = [name for name, value in values.items() if isinstance(value, np.ndarray)]
    expected = {
        f"k{name}": dtypes.named(dtypes.name_of(value.dtype)) if name in arrays else value
        for name, value in values.items()
    }
    tests = [
        f"type({x}) is ndarray and {x}.dtype is k{x}" if x in arrays else f"{x} is k{x}"
        for x in values
    ]
    first, *others = arrays
    tests += [f"{first}.size <= most and {first}.ndim"] + [
        f"{x}.shape == {first}.shape" for x in others
    ]
    computed = f"inner(params, None, {', '.join([*values][:count])})"
    lines = [
        f"if {' and '.join(tests)}:",
        " if next(calls) == hot: heat()",
        f" if out is None: return {computed}",
        f" if type(out) is ndarray and out.shape == {first}.shape and out.flags.carray:",
        f"  result = {computed}",
        "  if result.dtype is out.dtype: out[...] = result; return out",
        f"return miss({', '.join(values)}, out)",
    ]
    return unrolling.function(
        [*values, "out"],
        lines,
        ndarray=np.ndarray,
        inner=run,
        params=params,
        miss=miss,
        most=most,
        calls=itertools.count(),
        hot=HOT_CALLS,
        heat=heat,
        **expected,
    )
