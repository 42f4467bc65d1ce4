"""Shapes and attrs in which any formula op can be called, beyond those of its examples."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from opsmith_runtime import signatures
from opsmith_runtime.schema import Schema

# Short of a vector, some vectors and a rest, and empty. Other sizes of a signature follow on.
_SIZES = (3, 67, 0)


class Case(NamedTuple):
    """An absent input has the shape None. An edge is a case that the op may refuse."""

    shapes: list[Any]
    attrs: Mapping[str, Any]
    is_edge: bool = False


def cases(schema: Schema, attrs: Mapping[str, Any]) -> Iterator[Case]:
    cores = signatures.of(schema).inputs
    names = sorted({size for core in cores for size in core if size.isidentifier()} - attrs.keys())
    # With sizes that are computed or axes that are fixed, only the author knows what is valid.
    is_free = all(
        size.isidentifier() or size.isdecimal()
        for core in signatures.of(schema).outputs
        for size in core
    ) and not isinstance(schema.reduce, tuple)

    def case(
        first: tuple[int, ...], others: tuple[int, ...], size: int = 5, **changes: Any
    ) -> Case:
        sizes = {
            **attrs,
            **changes,
            **{name: size + at * (size > 0) for at, name in enumerate(names)},
        }
        shapes = [
            (
                *(others if position else first),
                *(max(0, signatures.value_of(name, sizes)) for name in core),
            )
            for position, core in enumerate(cores)
        ]
        is_plain = (
            is_free and size > 0 and (schema.reduce is None or (len(first) == 3 and all(first)))
        )
        return Case(shapes, {**attrs, **changes}, is_edge=not is_plain)

    # The largest is shared among threads.
    for shape in ((3, 67), (), (0, 3), (3, 0), (257, 263) if not any(cores) else (1031,)):
        yield case(shape, shape)
    for others in ((2, 9, 7), (9, 1), (7,), ()):
        yield case((2, 9, 7), others)
    for size in _SIZES if names else ():
        yield case((11,), (), size)
    if any(spec.optional for spec in schema.inputs):
        usual = case((2, 3, 5), (2, 3, 5))
        pairs = zip(schema.inputs, usual.shapes, strict=True)
        yield usual._replace(shapes=[None if spec.optional else shape for spec, shape in pairs])
    for spec in schema.attrs:
        values: Any = spec.choices or ((False, True) if "bool" in spec.types else ())
        if spec.name == schema.reduce and not values:
            values = [0, 1, -1, *[(0, 2)] * ("axes" in spec.types)]
        for value in values:
            yield case((3, 5, 19), (3, 5, 19), **{spec.name: value})
