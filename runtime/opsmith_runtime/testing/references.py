"""Runs a spec's reference. It is the user's code, written for ordinary values in float64."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch import inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.schema import Schema
from opsmith_runtime.testing.calls import SPECIAL, Call, Host, Trial, with_device
from opsmith_runtime.testing.comparing import widened

# A loop such as `while x > 1: x -= 1` never ends at an infinity.
_MOST_LINES = 200_000
_UNFORESEEN = (Trial.VARIED, *SPECIAL)


class Refused(Exception):
    """The reference raised its cause, and so has no answer for a call."""


class Answer(NamedTuple):
    """The flat outputs, and NumPy's names for the floating-point errors on the way to them."""

    arrays: list[Any]
    errors: frozenset[str]


class Reference:
    def __init__(self, schema: Schema, function: Callable[..., Any]) -> None:
        self._schema, self._function = widest(schema), function

    def __call__(
        self, call: Call, backend: str = "cpu", convert: Callable[[Host], Host] = widened
    ) -> Answer:
        """It gets `convert` of each input. Raises Refused."""
        schema, errors = self._schema, set()
        attrs = with_device(schema, call.attrs, backend)
        checked = inference.check(schema, call.inputs, list(attrs.values()))
        shapes = (meta.shape for _, meta in given.each(schema, checked.metas))
        with (
            np.errstate(all="call", call=lambda error, _: errors.add(error)),
            warnings.catch_warnings(action="ignore"),
        ):
            inputs = given.mapped(
                schema, call.inputs, lambda _, a: convert(a).reshape(next(shapes))
            )
            try:
                with self._bounded() if call.trial in _UNFORESEEN else nullcontext():
                    result = self._function(*inputs, *checked.attrs.values())
            except Exception as error:
                raise Refused from error
        outputs = inference.per_output(schema, result, "the reference")
        arrays = [
            np.asarray(array)
            for spec, value in zip(schema.outputs, outputs, strict=True)
            for array in (value if spec.list else [value])
        ]
        return Answer(arrays, frozenset(errors))

    def takes(self, call: Call) -> bool:
        with suppress(Refused):
            self(call)
            return True
        return False

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        file, lines = self._function.__code__.co_filename, 0

        def count(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal lines
            lines += 1
            if lines > _MOST_LINES:
                raise TimeoutError("the reference does not end")
            return count

        before = sys.gettrace()
        sys.settrace(lambda frame, *_: count if frame.f_code.co_filename == file else None)
        try:
            yield
        finally:
            sys.settrace(before)


def widest(schema: Schema) -> Schema:
    """The op as it would be if it took float64 wherever it takes a float, and rounded nothing."""

    def wider(names: tuple[str, ...]) -> tuple[str, ...]:
        real = ["float64"] * bool(set(names) & set(dtypes.FLOATING))
        return (*names, *real, *["complex128"] * ("complex64" in names))

    return schema._replace(
        inputs=tuple(i._replace(dtypes=i.dtypes and wider(i.dtypes)) for i in schema.inputs),
        outputs=tuple(
            o._replace(dtype="float64") if o.dtype in dtypes.FLOATING else o for o in schema.outputs
        ),
        kernels=tuple(k._replace(dtypes=wider(k.dtypes)) for k in schema.kernels),
    )
