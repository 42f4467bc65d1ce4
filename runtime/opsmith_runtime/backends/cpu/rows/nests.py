"""A row kernel's loops: what is compiled in, and how it finds the rest when it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Record
from opsmith_runtime.backends.cpu.llvm.values import Operand, Value, at_least, at_most
from opsmith_runtime.backends.cpu.rows.strips import Run
from opsmith_runtime.backends.cpu.support.entries import params_word
from opsmith_runtime.formula.graph import Node, Program

CACHE_BYTES = 1 << 16


class Design(NamedTuple):
    """All that a kernel's code depends on, beside its program.

    The loops over rows come first, then those along a row. Vectors run along the last of the first
    kind if `across`, and else along the last of all; `steps` is for each operand in that loop.
    """

    roles: tuple[str, ...]
    across: bool
    lanes: int
    row_loops: int
    along_loops: int
    steps: tuple[int | None, ...]
    ragged: bool
    segmented: bool
    caches: bool
    # An output that holds the one cached node until the last pass, in place of the stack.
    borrowed: int | None
    prefetches: bool
    # Whether all rows are segments of one `any` or `all`, so that one can decide for the rest.
    one_answer: bool
    # For the short kernel: a row's length, and which operands' rows lie end to end.
    short: int
    packed: tuple[bool, ...]


class Head(NamedTuple):
    """Followed, for each loop, by its length and each operand's stride."""

    units: int
    units_per_chunk: int
    tile_width: int
    total: int
    group_bytes: int


class Nest:
    """The loops of the job that `task(context, chunk)` is running. A unit is a row or a tile."""

    def __init__(self, f: Function, program: Program, design: Design) -> None:
        self.f, self.program, self.design = f, program, design
        self.context, self.chunk = f.args
        self.head = Record(f.load(self.context), Head._fields)
        self.dtypes = program.operand_dtypes()
        self.first_output = len(program.inputs)
        self.columns = [self.first_output + n for n, r in enumerate(design.roles) if r == "column"]
        self.starts = [f.word(self.context, 1 + index) for index in range(len(self.dtypes))]
        for operand in self.columns:
            self.dtypes[operand] = "float64"
            self.starts[operand] += self.chunk * self.head.group_bytes
        width = 1 + len(self.dtypes)
        loops = [
            [f.word(self.head.end(), loop * width + index) for index in range(width)]
            for loop in range(design.row_loops + design.along_loops)
        ]
        self.lengths, self.strides = [loop[0] for loop in loops], [loop[1:] for loop in loops]
        self.params = {
            node: f.load(f.load(params_word(self.context)) + WORD * index, node.dtype)
            for index, node in enumerate(program.params())
        }
        self._vector_loop = design.row_loops - 1 if design.across else len(loops) - 1

    @contextmanager
    def units(self) -> Iterator[Value]:
        first = self.chunk * self.head.units_per_chunk
        with self.f.loop(
            first, at_most(first + self.head.units_per_chunk, self.head.units)
        ) as unit:
            yield unit

    @contextmanager
    def tiles(self) -> Iterator[tuple[list[Value], list[Value], Value]]:
        """As `locate`, for the first row of each tile in the chunk; and its number of rows."""
        last, width = self.design.row_loops - 1, self.head.tile_width
        count = (self.lengths[last] + width - 1) / width
        with self.units() as unit:
            addresses, lengths = self.locate(unit / count, last)
            left = unit % count * width
            yield (
                self.moved(addresses, last, left),
                lengths,
                at_most(self.lengths[last] - left, width),
            )

    def locate(self, number: Value, loops: int) -> tuple[list[Value], list[Value]]:
        """The operands' addresses at a point of the first loops, and the lengths along its row."""
        addresses, position = self.starts, number
        for loop in reversed(range(loops)):
            position = number % self.lengths[loop] if loop else number
            number = number / self.lengths[loop] if loop else number
            addresses = self.moved(addresses, loop, position)
        lengths = self.lengths[self.design.row_loops :]
        if self.design.segmented:
            lengths[0] = at_least(at_most(self.head.total - position * lengths[0], lengths[0]), 0)
        return addresses, lengths

    def moved(self, addresses: Sequence[Value], loop: int, position: Operand) -> list[Value]:
        return [a + s * position for a, s in zip(addresses, self.strides[loop], strict=True)]

    @contextmanager
    def outer_along(
        self,
        addresses: list[Value],
        lengths: Sequence[Value],
        is_done: Callable[[], Value] | None = None,
    ) -> Iterator[list[Value]]:
        """All loops along a row but the last."""
        with ExitStack() as stack:
            for loop, length in enumerate(lengths[:-1], self.design.row_loops):
                addresses = self.moved(addresses, loop, stack.enter_context(self.f.loop(0, length)))
                if is_done:
                    self.f.leave_if(is_done())
            yield addresses

    def run(self, addresses: Sequence[Value], operand: int) -> Run:
        stride = self.strides[self._vector_loop][operand]
        return Run(addresses[operand], self.dtypes[operand], stride, self.design.steps[operand])

    def outputs(self, role: str) -> list[tuple[int, Node]]:
        """The operand's number and the node of each output with a role."""
        numbered = enumerate(
            zip(self.design.roles, self.program.outputs, strict=True), self.first_output
        )
        return [(operand, node) for operand, (own, node) in numbered if own == role]

    def scalar(self, addresses: Sequence[Value], node: Node) -> Value:
        return self.f.load(addresses[node.value], lowering.stored(node.dtype))
