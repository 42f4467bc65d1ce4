"""Where a program's operands lie, and how long each of its indices is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opsmith_runtime.formula.graph import AXIS, Index, Subscripts
from opsmith_runtime.strides import Strides


class Layout(NamedTuple):
    """A scalar that comes as a 0-d NumPy array, whatever the device, has the strides None."""

    shape: tuple[int, ...]
    strides: Strides | None

    def along(self, subscripts: Subscripts, indices: Sequence[Index | None]) -> Strides | None:
        """The stride for each of some indices, when it is read with `subscripts`."""
        if self.strides is None:
            return None
        pairs = list(zip(subscripts, self.strides, strict=True))
        return tuple(sum(s for own, s in pairs if own and own == index) for index in indices)


class Extents(NamedTuple):
    """The broadcast dimensions, and the sizes by name."""

    leading: tuple[Any, ...]
    sizes: Mapping[str, Any]

    def of(self, index: Index | None) -> Any:
        if index is None:
            return 1
        name, number = index
        return self.leading[number] if name == AXIS else self.sizes[name]

    def shape(self, subscripts: Sequence[Index | None]) -> tuple[Any, ...]:
        return tuple(map(self.of, subscripts))
