"""The stages that `staging` makes, and the questions that it asks of a call."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from opsmith_runtime.formula.graph import (
    Grouping,
    Index,
    Program,
    Subscripts,
)

# In a stage's own program, the one index: the position in the row.
ALONG: Index = ("along", 0)


class Access(NamedTuple):
    """An array by number: the program's inputs, its outputs, then the temporaries.

    With the number None, it is the value of the one subscript.
    """

    array: int | None
    subscripts: Subscripts


class Stage(NamedTuple):
    """`roles` says for each output what it has a value for: "element", "row" or "column".

    A column output's node is summed over the rows of each `group`. With `segment`, which is then
    the first of `rows`, each of its values takes one range of `along`.
    """

    program: Program
    reads: list[Access]
    writes: list[Access]
    roles: tuple[str, ...]
    rows: tuple[Index, ...]
    along: tuple[Index, ...]
    segment: Index | None
    group: Index | None


class Sorting(NamedTuple):
    """The stage of a `Grouping`: the numbers of the arrays of its keys, order and starts."""

    grouping: Grouping
    arrays: list[int]


Kind: TypeAlias = Literal["segment", "group", "store", "nest", "rows", "hoist"]


class Question(NamedTuple):
    """For a stage of one form, whether to do what depends on sizes, layout and the device.

    "segment" asks if its rows are too few to keep the device busy, and must be cut up. "group" asks
    if it can also sum columns. "store" asks if there is room for a temporary with a value for each
    row. "nest" asks if a nest is better for rows that share their operands, as in a matrix product.
    "rows" asks if the backend has such stages at all. "hoist" asks if a costly value that all rows
    share is worth a stage of its own.
    The answer must not depend on the number of threads.
    """

    kind: Kind
    rows: tuple[Index, ...]
    along: tuple[Index, ...]

    def new_index(self) -> Index:
        """The new index over the segments or groups. Whoever says yes gives it a size."""
        return f"#{self.kind}{self.rows}{self.along}", 0


Policy: TypeAlias = Callable[[Question], bool]
