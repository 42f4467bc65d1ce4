"""`opsmith bench`"""

import inspect
import json
import statistics
import time
import timeit
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from opsmith_codegen import trials
from opsmith_codegen.commands import entries
from opsmith_codegen.problems import UsageError, suggestion
from opsmith_codegen.project import Project
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.terminal import table, with_progress
from opsmith_runtime import dtypes
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.schema import Schema
from opsmith_runtime.testing.calls import Call, bound

_LARGE = 1 << 16
_SECONDS = 0.05
_BATCH_SECONDS = 1e-3


def run(arguments: Namespace) -> int:
    if arguments.dtype not in (None, *dtypes.NAMES):
        raise UsageError(
            f"unknown dtype {arguments.dtype!r}{suggestion(arguments.dtype, dtypes.NAMES)}"
        )
    project = Project(arguments)
    declarations, package = entries.chosen(project, arguments.ops), project.imported()
    with warnings.catch_warnings(action="ignore"):
        rows = [
            row
            for declaration in with_progress("timing", declarations)
            for row in _rows(entries.home(package, declaration), declaration, arguments.dtype)
        ]
    if arguments.json:
        print(json.dumps(rows, indent=2))
        return 0
    lines = [["op", "inputs", "time", "reference", "speed-up"]]
    for row in rows:
        times = [_shown(row[key]) for key in ("seconds", "reference_seconds")]
        lines.append(
            [row["op"], row["inputs"], *times, f"{row['speedup']:.1f}x" if row["speedup"] else "-"]
        )
    print(table(lines))
    return 0


def _rows(
    package: ModuleType, declaration: Declaration, wanted: str | None
) -> Iterator[dict[str, Any]]:
    name, label = declaration.op.name, entries.name_of(declaration)
    schema = package.registry.ops[name]
    here = [dtype for k in declaration.kernels if k.backend == "cpu" for dtype in k.dtypes]
    dtype = wanted or next(each for each in ("float32", *reversed(here), "") if each in (*here, ""))
    calls = entries.typical(package, declaration, dtype) if dtype in here else []
    if not calls:
        nothing = dict.fromkeys(("seconds", "reference_seconds", "speedup"))
        yield {"op": label, "inputs": f"no {dtype}".strip() + " call on the cpu"} | nothing
    code = declaration.snippet("reference")
    reference = code and trials.function_of(code, declaration)
    for layout, call in (pair for each in calls for pair in _layouts(schema, each)):
        ours, theirs = _seconds(_as_typed(getattr(package, name), schema, call)), None
        attrs = inference.check(schema, call.inputs, list(call.attrs.values())).attrs
        # It is the user's code, written for small float64 arrays.
        with suppress(Exception):
            theirs = reference and _seconds(partial(reference, *call.inputs, *attrs.values()))
        shapes = [
            f"{a.dtype}{list(a.shape)}" if isinstance(a, np.ndarray) else str(a)
            for _, a in given.each(schema, call.inputs)
        ]
        set_ones = [f"{a.name}={v}" for a in schema.attrs if (v := call.attrs[a.name]) != a.default]
        yield {
            "op": label,
            "inputs": ", ".join([*dict.fromkeys(shapes), *set_ones, *layout]) or dtype,
            "seconds": ours,
            "reference_seconds": theirs,
            "speedup": theirs and theirs / ours,
        }


def _layouts(schema: Schema, call: Call) -> Iterator[tuple[list[str], Call]]:
    """The call and, if it is large, the same on inputs that are not contiguous."""
    yield [], call
    large = [a for _, a in given.each(schema, call.inputs) if np.size(a) >= _LARGE]
    for word, change in (("strided", _strided), ("transposed", np.asfortranarray)):
        changed = {id(array): change(array) for array in large}
        if not all(array.flags.c_contiguous for array in changed.values()):
            inputs = destinations.nested(partial(_replaced, changed), call.inputs)
            yield [word], call._replace(inputs=inputs)


def _strided(array: Any) -> Any:
    return np.repeat(array, 2, -1)[..., ::2]


def _replaced(changed: dict[int, Any], value: Any) -> Any:
    return changed.get(id(value), value)


def _as_typed(function: Callable[..., Any], schema: Schema, call: Call) -> Callable[[], Any]:
    """With arguments by position, as the reference gets them, wherever the op takes them so."""
    if any(spec.variadic for spec in schema.inputs):
        return bound(function, schema, call.inputs, call.attrs)
    try:
        inspect.signature(function).bind(*call.inputs, *call.attrs.values())
    except TypeError:
        return bound(function, schema, call.inputs, call.attrs)
    return partial(function, *call.inputs, *call.attrs.values())


def _seconds(call: Callable[[], Any]) -> float:
    """The median time of a call, after one that warms it."""
    timer, samples = timeit.Timer(call), []
    number = max(1, int(_BATCH_SECONDS / timer.timeit(1)))
    deadline = time.perf_counter() + _SECONDS
    while time.perf_counter() < deadline:
        samples.append(timer.timeit(number) / number)
        number = max(1, int(_BATCH_SECONDS / samples[-1]))
    return statistics.median(samples)


def _shown(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"
