"""The types in generated signatures, under names that no op or attr can hide."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex, SupportsInt, TypeAlias, TypeVar

from opsmith_runtime.meta import Meta

__all__ = ["Meta", "NamedTuple", "Sequence"]

# NumPy's and CuPy's arrays share no type, and lists and scalars are taken too.
Array: TypeAlias = Any
MetaLike: TypeAlias = Any
DType: TypeAlias = Any

Pullback: TypeAlias = Callable[..., tuple[Any, ...]]

Result = TypeVar("Result")
WithPullback: TypeAlias = tuple[Result, Pullback]
List = list
Tuple: TypeAlias = tuple[Result, ...]
Bool: TypeAlias = bool
Int: TypeAlias = SupportsIndex
Float: TypeAlias = SupportsFloat
Str: TypeAlias = str
Axis: TypeAlias = SupportsIndex
Scalar: TypeAlias = SupportsFloat
Number: TypeAlias = SupportsFloat | complex
Device: TypeAlias = Any
Ints: TypeAlias = SupportsIndex | Sequence[SupportsInt]
IntLists: TypeAlias = Sequence[Ints]
Floats: TypeAlias = SupportsFloat | Sequence[SupportsFloat]
