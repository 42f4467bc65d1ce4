"""All of a call that its program depends on, as a key."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opsmith_runtime import dtypes, signatures
from opsmith_runtime.errors import AttrError
from opsmith_runtime.formula.frames import Axes
from opsmith_runtime.formula.graph import AXIS, Index, Subscripts, distinct_indices
from opsmith_runtime.schema import Attr, Schema

MAX_ITEMS = 256


class Operand(NamedTuple):
    """An input as a kernel gets it. `stored` is None for an absent one."""

    name: str
    stored: str | None
    promoted: bool = True
    leading: Subscripts = ()
    sizes: tuple[str, ...] = ()

    def subscripts(self) -> Subscripts:
        return *self.leading, *distinct_indices(self.sizes)


class Result(NamedTuple):
    name: str
    dtype: str | None = None
    sizes: tuple[str, ...] = ()


class Space(NamedTuple):
    """The broadcast dimensions of an indexed program, and those that `reduce` names."""

    leading: Subscripts
    reduce: str | tuple[int, ...] | None = None
    axes: tuple[int, ...] = ()
    keepdims: bool = False

    def over(self) -> tuple[Index, ...] | None:
        return (
            None
            if self.reduce is None
            else tuple(filter(None, (self.leading[a] for a in self.axes)))
        )


class Listed(NamedTuple):
    """An array attr: the type of its numbers, and how many."""

    kind: type
    length: int


class Variant(NamedTuple):
    """Without a `space`, the program is elementwise, and serves any shapes."""

    dtype: str
    operands: tuple[Operand, ...]
    # A number that is passed at run time stands here as its Python type.
    attrs: tuple[tuple[str, Any], ...]
    outputs: tuple[Result, ...]
    space: Space | None = None
    boundary: str = "raise"


def is_indexed(schema: Schema) -> bool:
    return schema.reduce is not None or schema.signature is not None


def variant_of(
    schema: Schema,
    dtype: str,
    stored: Sequence[str | None],
    settings: Mapping[str, Any],
    shapes: Sequence[Sequence[Any] | None] | None = None,
    axes: tuple[int, ...] = (),
) -> Variant:
    """With the inputs' `shapes`, the variant is indexed. `axes` are those to reduce."""
    signature = signatures.of(schema)
    leading: list[Sequence[Any]] = [
        shape[: len(shape) - len(core)] if shape else ()
        for shape, core in zip(shapes or [None] * len(stored), signature.inputs, strict=True)
    ]
    rank = max(map(len, leading), default=0)
    owned = [
        tuple(
            None if _is_one(size) else (AXIS, axis)
            for axis, size in enumerate(own, rank - len(own))
        )
        for own in leading
    ]
    operands = tuple(
        Operand(spec.name, name, spec.dtypes is None, own, core)
        for spec, name, own, core in zip(
            schema.inputs, stored, owned, signature.inputs, strict=True
        )
    )
    live = {index for own in owned for index in own}
    every = tuple((AXIS, axis) if (AXIS, axis) in live else None for axis in range(rank))
    space = Space(every, schema.reduce, axes, settings.get("keepdims") is True)
    results = tuple(
        Result(spec.name, spec.dtype, core)
        for spec, core in zip(schema.outputs, signature.outputs, strict=True)
    )
    attrs = dict(settings)
    if isinstance(schema.reduce, str) and schema.reduce in schema.parameters():
        attrs[schema.reduce] = Axes(schema.reduce)
    return Variant(
        dtype,
        operands,
        tuple(attrs.items()),
        results,
        None if shapes is None else space,
        schema.boundary_for(settings),
    )


def _is_one(size: Any) -> bool:
    return isinstance(size, int) and size == 1


def settings_of(schema: Schema, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """What a program knows of each attr that it can use."""
    return {
        spec.name: _setting(spec, attrs[spec.name]) for spec in schema.attrs if spec.in_formulas
    }


def _setting(spec: Attr, value: Any) -> Any:
    if isinstance(value, tuple):
        if len(value) > MAX_ITEMS:
            raise AttrError(
                f"{spec.name} has {len(value)} numbers, and a formula takes {MAX_ITEMS}"
            )
        return Listed(type(value[0]) if value else float, len(value))
    if hasattr(value, "kind"):
        return dtypes.name_of(value)
    value = value.item() if hasattr(value, "item") else value
    return type(value) if type(value) in (int, float, complex) else value
