"""The arguments with which an op is tested. All are on the host, and drawn with a fixed seed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.attr_types import TYPES
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.schema import REQUIRED, Attr, Input, Schema
from opsmith_runtime.testing.comparing import widened
from opsmith_runtime.testing.examples import Example, as_array, names_dtype
from opsmith_runtime.testing.shapes import cases

Host = np.ndarray[Any, Any]

_DOMAIN = (-4, 4)
_WORDS = ("", "a", "Op", "straße", "名前", "a text too long to lie inside its array")


class Call(NamedTuple):
    """`is_edge` marks shapes that the spec never showed, and that the op may refuse."""

    inputs: list[Any]
    attrs: dict[str, Any]
    is_edge: bool = False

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


def drawn(schema: Schema, examples: Sequence[Example], dtype: str) -> Iterator[Call]:
    """Calls in the shapes of the examples and, for a formula, in others; also 0-d and empty."""
    random = np.random.default_rng(0)
    shown = [from_example(schema, example) for example in examples if example.raises is None]
    joins = any(spec.dtypes is None for spec in schema.inputs)

    def call(like: Call, shapes: list[Any], *, is_edge: bool = False) -> Call:
        attrs = dict(like.attrs)
        if not joins:
            attrs |= {spec.name: dtype for spec in schema.attrs if spec.types == ("dtype",)}
        originals = iter([array for _, array in given.each(schema, like.inputs)])
        inputs = given.mapped(
            schema, shapes, lambda spec, shape: draw(random, spec, shape, dtype, next(originals))
        )
        return Call(inputs, attrs, is_edge)

    for like in shown:
        yield call(like, given.mapped(schema, like.inputs, lambda _, array: array.shape))
        # The example's own values may hold a case that random ones would miss.
        same = given.mapped(schema, like.inputs, lambda s, a: _converted(s, a, dtype))
        if joins and all(array is not False for _, array in given.each(schema, same)):
            yield Call(same, like.attrs)
        if schema.inputs:
            yield call(like, given.mapped(schema, like.inputs, lambda _, a: ()), is_edge=True)
            for axis in (0, -1):
                shapes = given.mapped(schema, like.inputs, partial(_emptied, axis))
                yield call(like, shapes, is_edge=True)
    if schema.rule is None and schema.has_formula:
        for case in cases(schema, {spec.name: _any_value(spec, shown) for spec in schema.attrs}):
            blanks = [None if shape is None else np.zeros(0) for shape in case.shapes]
            yield call(Call(blanks, dict(case.attrs)), case.shapes, is_edge=case.is_edge)


def _converted(spec: Input, array: Host, dtype: str) -> Any:
    if spec.dtypes is not None:
        return array
    return holds(dtype, array) and array.astype(dtypes.named(dtype))


def _emptied(axis: int, spec: Input, array: Host) -> tuple[int, ...]:
    return tuple(0 if index == axis % array.ndim else n for index, n in enumerate(array.shape))


def _any_value(spec: Attr, shown: list[Call]) -> Any:
    if spec.default is not REQUIRED:
        return spec.default
    if shown or spec.choices:
        return shown[0].attrs[spec.name] if shown else (spec.choices or ())[0]
    value: Any = TYPES[spec.types[0]].sample
    if spec.min is not None and value < spec.min:
        value = math.ceil(spec.min) if spec.types[0] == "int" else spec.min
    if spec.max is not None and value > spec.max:
        value = math.floor(spec.max) if spec.types[0] == "int" else spec.max
    return value


def draw(random: np.random.Generator, spec: Input, shape: Any, dtype: str, shown: Host) -> Host:
    if spec.dtypes is not None:
        natural = dtypes.name_of(shown.dtype) if shown.size else dtype
        dtype = nearest(natural, spec.dtypes) or spec.dtypes[-1]
        # An index is valid only where its author says so.
        if KIND[dtype] in "iu" and spec.domain is None and shown.size:
            return np.resize(shown, shape).astype(dtype)
    kind, (low, high) = KIND[dtype], spec.domain or _DOMAIN
    if kind == "T":
        return np.array(random.choice(_WORDS, shape), dtypes.named(dtype))
    if kind in "biu":
        least, most = (0, 1) if kind == "b" else dtypes.integer_range(dtype)
        low, high = (min(max(end, least), most) for end in (math.ceil(low), math.floor(high)))
        values = random.integers(
            min(low, high), high, shape, "uint8" if kind == "b" else dtype, True
        )
        return np.array(values, dtype)
    # On a coarse grid, values are exact in every float and some are equal.
    step = 2.0 ** math.floor(math.log2((high - low) / 64)) if high > low else 1.0
    real, imaginary = np.clip(
        np.round(random.uniform(low, high, (2, *shape)) / step) * step, low, high
    )
    return np.array(real + 1j * imaginary if kind == "c" else real, dtypes.named(dtype))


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
