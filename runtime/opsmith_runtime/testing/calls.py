"""The arguments with which an op is tested. All are on the host."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.schema import Input, Schema
from opsmith_runtime.testing.comparing import widened
from opsmith_runtime.testing.examples import Example, as_array, names_dtype

Host = np.ndarray[Any, Any]


class Trial(Enum):
    """What a call tries. The values are for messages."""

    PLAIN = "ordinary values"
    VARIED = "other attrs, or a batch of one"
    LARGE = "a large size"
    ZEROS = "signed zeros"
    NAN = "NaN"
    INFINITE = "infinities"
    OFFSET = "values with a large offset"
    OUTLIERS = "a few large values"
    EXTREME = "huge and tiny values"


SPECIAL = (Trial.ZEROS, Trial.NAN, Trial.INFINITE, Trial.OFFSET, Trial.OUTLIERS, Trial.EXTREME)


class Call(NamedTuple):
    """`is_edge` marks shapes or attrs that the spec never showed, and that the op may refuse.

    `origins` has each input as a `Drawn`, before the spec's `draw`. It is None for an example.
    """

    inputs: list[Any]
    attrs: dict[str, Any]
    is_edge: bool = False
    trial: Trial = Trial.PLAIN
    origins: list[Any] | None = None

    def __str__(self) -> str:
        def brief(value: Any) -> str:
            if isinstance(value, list):
                return f"[{', '.join(map(brief, value))}]"
            return "None" if value is None else f"{value.dtype}{list(value.shape)}"

        attrs = [f"{name}={value!r}" for name, value in self.attrs.items()]
        return f"({', '.join([*map(brief, self.inputs), *attrs])})"


def from_example(schema: Schema, example: Example, dtype: str | None = None) -> Call:
    """With `dtype`, the promoted inputs that name no dtype of their own are converted to it."""

    def build(spec: Input, value: Any) -> Host:
        array = as_array(value)
        if names_dtype(value):
            return array
        wanted = dtype if spec.dtypes is None else nearest(dtypes.name_of(array.dtype), spec.dtypes)
        with np.errstate(all="ignore"):
            return array.astype(dtypes.named(wanted)) if wanted else array

    inputs = given.mapped(schema, [example.args.get(spec.name) for spec in schema.inputs], build)
    attrs = {spec.name: example.args.get(spec.name, spec.default) for spec in schema.attrs}
    return Call(inputs, {name: _with_arrays(value) for name, value in attrs.items()})


def _with_arrays(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_arrays, value))
    return as_array(value) if isinstance(value, dict) else value


def nearest(natural: str, available: Sequence[str]) -> str | None:
    """The dtype in which to take values that NumPy would take as `natural`."""
    if natural in available:
        return natural
    order = {"b": "biufc", "i": "iufc", "u": "uifc", "f": "fc", "c": "c"}.get(KIND[natural], "")
    return next((d for kind in order for d in reversed(available) if KIND[d] == kind), None)


def holds(dtype: str, array: Host) -> bool:
    """Whether a dtype has an array's values exactly."""
    if "T" in (KIND[dtype], array.dtype.kind) or (array.dtype.kind == "c" and KIND[dtype] != "c"):
        return KIND[dtype] == str(array.dtype.kind)
    with np.errstate(all="ignore"):
        return np.array_equal(widened(array.astype(dtypes.named(dtype))), array, equal_nan=True)


def with_device(schema: Schema, attrs: Mapping[str, Any], backend: str) -> dict[str, Any]:
    return {**attrs, **{spec.name: backend for spec in schema.attrs if "device" in spec.types}}


def bound(
    function: Callable[..., Any], schema: Schema, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> Callable[..., Any]:
    """One of an op's public functions with its arguments, by name unless some are variadic."""
    if inputs and schema.inputs[-1].variadic:
        return partial(function, *inputs[:-1], *inputs[-1], **attrs)
    names = [spec.name for spec in schema.inputs]
    return partial(function, **dict(zip(names, inputs, strict=True)), **attrs)
