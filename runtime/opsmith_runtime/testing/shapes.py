"""Shapes in which an op may be called, beyond those of its examples."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from opsmith_runtime import signatures
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.schema import Schema
from opsmith_runtime.testing.attrs import options

# Short of a vector, some vectors and a rest, and empty. Other sizes of a signature follow on.
_SIZES = (3, 67, 0)
# A row is tried at each length in turn. Two rows of the last are split among threads.
LENGTHS = (257, 1027, 4099, 16411, 65603)
# So many rows, each of so many elements, are summed in groups.
_MANY_ROWS, _ROW = 1031, 37


class Case(NamedTuple):
    """An absent input has the shape None. An edge is a case that the op may refuse."""

    shapes: list[Any]
    attrs: Mapping[str, Any]
    is_edge: bool = False


class FormulaCases:
    """A formula with no rule takes any leading dimensions, and any sizes of its signature."""

    def __init__(self, schema: Schema, attrs: Mapping[str, Any]) -> None:
        self._schema, self._attrs = schema, attrs
        signature = signatures.of(schema)
        self._cores = signature.inputs
        named = {size for core in self._cores for size in core if size.isidentifier()}
        self._names = sorted(named - attrs.keys())
        # With sizes that are computed or axes that are fixed, only the author knows what is valid.
        self._is_free = all(
            size.isidentifier() or size.isdecimal() for core in signature.outputs for size in core
        ) and not isinstance(schema.reduce, tuple)
        self.is_elementwise = schema.reduce is None and not any(self._cores)

    def plain(self) -> Iterator[Case]:
        schema = self._schema
        for shape in ((3, 67), (), (0, 3), (3, 0)):
            yield self._case(shape, shape)
        for others in ((2, 9, 7), (9, 1), (7,), ()):
            yield self._case((2, 9, 7), others)
        for size in _SIZES if self._names else ():
            yield self._case((11,), (), size)
        if any(spec.optional for spec in schema.inputs):
            usual = self._case((2, 3, 5), (2, 3, 5))
            pairs = zip(schema.inputs, usual.shapes, strict=True)
            yield usual._replace(shapes=[None if s.optional else shape for s, shape in pairs])
        for spec in schema.attrs:
            values = options(spec)
            if spec.name == schema.reduce and not values:
                values = [0, 1, -1, *[(0, 2)] * ("axes" in spec.types)]
            for value in values:
                yield self._case((3, 5, 19), (3, 5, 19), changes={spec.name: value})

    def with_some_optional(self) -> Iterator[Case]:
        """Of several optional inputs, each is left out by itself."""
        usual = next(self.modest())
        optional = [at for at, spec in enumerate(self._schema.inputs) if spec.optional]
        for absent in optional if len(optional) > 1 else ():
            shapes = [None if at == absent else shape for at, shape in enumerate(usual.shapes)]
            yield usual._replace(shapes=shapes)

    def batch_of_one(self) -> Case:
        shape = (1,) if self._schema.reduce is None else (1, 1, 67)
        return self._case(shape, shape)

    def modest(self) -> Iterator[Case]:
        """Some rows, the best first. They need no kernel that the plain cases do not."""
        if self._schema.reduce is not None:
            yield self._case((3, 5, 19), (3, 5, 19))
        elif self.is_elementwise:
            yield self._case((3, 67), (3, 67))
        else:
            yield self._case((13,), (13,))
            yield self._case((11,), (), 67)

    def many_rows(self) -> Case:
        """It is shared among threads."""
        if not any(self._cores):
            return self._case((257, 263), (257, 263))
        return self._case((_MANY_ROWS,), (), round(_ROW ** (1 / max(1, len(self._names)))))

    def long_rows(self) -> Iterator[list[Case]]:
        """For each dimension that a row may lie along, a case for each of the `LENGTHS`."""
        if (reduce := self._schema.reduce) is not None:
            last = {reduce: -1} if isinstance(reduce, str) and reduce in self._attrs else {}
            yield [self._case((2, n), (2, n), changes=last) for n in LENGTHS]
        for name in self._names:
            yield [self._case((2,), (), 3, longer={name: n}) for n in LENGTHS]

    def _case(
        self,
        first: tuple[int, ...],
        others: tuple[int, ...],
        size: int = 5,
        changes: Mapping[str, Any] = {},
        longer: Mapping[str, int] = {},
    ) -> Case:
        """`first` and `others` are the leading dimensions of the first input and of the others."""
        attrs = {**self._attrs, **changes}
        own = {name: size + at * (size > 0) for at, name in enumerate(self._names)}
        sizes = {**attrs, **own, **longer}
        shapes = [
            (
                *(others if position else first),
                *(max(0, signatures.value_of(name, sizes)) for name in core),
            )
            for position, core in enumerate(self._cores)
        ]
        has_axes = self._schema.reduce is None or (len(first) == 3 and all(first))
        return Case(shapes, attrs, is_edge=not (self._is_free and size > 0 and has_axes))


def stretched(schema: Schema, inputs: list[Any], axis: int, size: int) -> Iterator[list[Any]]:
    """Guesses at shapes with another size along an axis: of all the inputs, or of the first."""
    first = next((array for _, array in given.each(schema, inputs)), None)

    def resized(array: Any) -> tuple[int, ...]:
        return tuple(size if at == axis % array.ndim else n for at, n in enumerate(array.shape))

    yield given.mapped(schema, inputs, lambda _, array: resized(array))
    yield given.mapped(schema, inputs, lambda _, a: resized(a) if a is first else a.shape)
