"""Typical calls of a generated op, for timing it and for compiling it."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from opsmith_codegen.problems import UsageError
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.snippets import Snippet
from opsmith_runtime import OpError, dtypes, signatures
from opsmith_runtime.dispatch import destinations
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.schema import Input, Schema
from opsmith_runtime.testing import calls
from opsmith_runtime.testing.calls import Call
from opsmith_runtime.testing.draws import Draws
from opsmith_runtime.testing.examples import Example
from opsmith_runtime.testing.values import Drawn

_LARGE = 1 << 20
# What `n` stands for in `bench`.
_SIZES = (8, 1024)


def typical(package: ModuleType, declaration: Declaration, dtype: str) -> list[Call]:
    """A small call that the op takes and, if one can be found, a large one; or the spec's own."""
    name = declaration.op.name
    schema: Schema = package.registry.ops[name]
    examples = [Example(each.args, each.out, each.raises) for each in declaration.op.examples]
    own = {name: function_of(code, declaration) for name, code in declaration.draws.items()}
    draws = Draws(schema, examples, own)

    def works(call: Call) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                results = destinations.arrays(
                    calls.bound(getattr(package, name), schema, *call[:2])()
                )
        except OpError:
            return False
        return bool(schema.inputs) or all(dtypes.name_of(r.dtype) == dtype for r in results)

    if declaration.op.bench:
        written = [_written(draws, c, n, dtype) for c in declaration.op.bench for n in _SIZES]
        if None in written:
            raise UsageError(f"a `draw` of {name} fails on a call in `bench`: {draws.failure!r}")
        return list(filter(None, written))
    drawn = (call for call in draws.plain(dtype) if not call.is_edge)
    small = next(filter(works, drawn), None)
    if small is None or not schema.inputs:
        return [small] if small else []
    large: Iterator[Call | None] = _enlarged(schema, small)
    if own:  # A valid input, repeated, need not be one.
        large = (draws.like(call, dtype) for call in _enlarged(schema, small))
    return [small, *filter(None, [next(filter(works, filter(None, large)), None)])]


def function_of(code: Snippet, declaration: Declaration) -> Callable[..., Any]:
    """A `reference` or a `draw`, ready to call."""
    scope: dict[str, Any] = {"np": np}
    exec(code.function(declaration.parameters), scope)
    return scope["_"]  # type: ignore[no-any-return]


def _written(draws: Draws, written: Mapping[str, Any], n: int, dtype: str) -> Call | None:
    schema = draws.schema

    def sized(value: Any) -> Any:
        return tuple(map(sized, value)) if isinstance(value, list) else n if value == "n" else value

    def array(spec: Input, shape: Any) -> Drawn:
        if not isinstance(shape, tuple):
            return Drawn(shape)
        is_index = spec.domain is None and "int64" in (spec.dtypes or ())
        spec = spec._replace(domain=(0, n - 1), dtypes=("int64",)) if is_index else spec
        return draws.array(spec, shape, dtype)

    inputs = given.mapped(schema, [sized(written.get(spec.name)) for spec in schema.inputs], array)
    attrs = {
        a.name: dtype if a.types == ("dtype",) and not inputs else a.default for a in schema.attrs
    }
    attrs |= {name: sized(value) for name, value in written.items() if name in attrs}
    return draws.valid(Call([], attrs, origins=inputs))


def _enlarged(schema: Schema, call: Call) -> Iterator[Call]:
    """The call with its arrays repeated, in each of the ways that an op is likely to take."""
    if not any(array.ndim for _, array in given.each(schema, call.inputs)):
        call = call._replace(inputs=given.mapped(schema, call.inputs, lambda _, a: a.reshape(1)))
    arrays = [array for _, array in given.each(schema, call.inputs)]
    largest = max(arrays, key=np.size)
    times = max(1, _LARGE // max(1, largest.size))

    def tiled(repeats: Callable[[Any], tuple[int, ...]]) -> Call:
        return call._replace(
            inputs=given.mapped(schema, call.inputs, lambda _, a: np.tile(a, repeats(a)))
        )

    def both(array: Any, along: int) -> tuple[int, ...]:
        """Longer rows and more of them, but no more rows for an array that is broadcast."""
        is_long = array.shape[-1:] == largest.shape[-1:]
        rows = [max(1, times // along), *[1] * max(0, array.ndim - 2)]
        return *(rows if array.ndim == largest.ndim else ()), *[along if is_long else 1][
            : array.ndim
        ]

    cores = signatures.of(schema).inputs
    if len({size for core in cores for size in core}) <= 1 and all(
        len(core) <= 1 for core in cores
    ):
        yield tiled(lambda array: both(array, math.ceil(1024 / max((1, *largest.shape[-1:])))))
    yield tiled(lambda array: (times, *[1] * array.ndim) if array.ndim == largest.ndim else ())
    yield tiled(lambda array: (times, *[1] * (array.ndim - 1)) if array.ndim else ())
    yield tiled(lambda array: (times,) if array.ndim else ())
