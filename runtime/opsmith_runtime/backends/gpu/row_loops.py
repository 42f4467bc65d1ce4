"""Chooses how threads share a row job's rows, and writes its layout as the kernel reads it."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from opsmith_runtime import dtypes
from opsmith_runtime.backends.gpu import layouts
from opsmith_runtime.backends.gpu.loops import PACK_BYTES, THREADS, Access
from opsmith_runtime.backends.protocol import Rowwise
from opsmith_runtime.formula.graph import Node, Program
from opsmith_runtime.formula.passes import Pass, cached_nodes, passes_of
from opsmith_runtime.strides import Dimension

_WARP = 32
_MOST_THREADS = 512
# Of the 128 registers that a thread of the largest block may have, those that a row may fill.
_HELD_REGISTERS = 64
_MOST_HELD = 32
# The least that memory delivers.
_SECTOR_BYTES = 32
_ENOUGH_BLOCKS = 128

_COSTLY = {"exp", "expm1", "log", "log1p", "pow", "sqrt", "tanh", "erf", "erfc", "sin", "cos"}

# The largest unit in which every array is aligned.
Grain: TypeAlias = Literal["packs", "elements", "bytes"]


class Form(NamedTuple):
    """All of a layout that a kernel is compiled for. `cuda/rows.cuh` explains the fields."""

    accesses: tuple[Access, ...]
    roles: tuple[str, ...]
    team: int
    spacing: int
    packs: int
    width: int
    held: bool
    contiguous: bool
    ragged: bool
    cut: Literal["none", "outermost", "innermost"]
    ranks: tuple[int, int]
    index_dtype: Literal["uint32", "uint64"]

    @property
    def threads(self) -> int:
        return max(THREADS, self.team * self.spacing)


class Loop(NamedTuple):
    form: Form
    blocks: int
    # The kernel's last argument: a `RowLayout` of `cuda/rows.cuh`.
    layout: Any
    # What the strides allow. For each array, its position and the bytes of a pack and an element.
    grain: Grain
    alignments: list[tuple[int, int, int]]


def passes(program: Program, roles: Sequence[str], *, held: bool) -> list[Pass]:
    return passes_of(program, roles, lambda node: node.op in _COSTLY, caches=held)


def stored_dtypes(program: Program, roles: Sequence[str]) -> list[str]:
    """The dtype in memory of each input and output."""
    outputs = zip(program.outputs, roles, strict=True)
    return [*program.inputs, *("float64" if role == "column" else y.dtype for y, role in outputs)]


def plan(job: Rowwise, program: Program) -> Loop:
    """`program` is the job's, lowered."""
    sizes = list(map(dtypes.itemsize, stored_dtypes(program, job.roles)))
    arrays = [at for at in range(len(sizes)) if at >= len(job.by_value) or not job.by_value[at]]
    varying = [node for node in program.nodes() if node.op == "input" and node.indices]
    roles = dict(enumerate(job.roles, len(program.inputs)))
    streams = [node.value for node in varying if node.value in arrays]
    streams += [at for at, role in roles.items() if role == "element"]
    columns = [at for at, role in roles.items() if role == "column"]

    rows, along, across, cut_inside = _nests(job, streams)
    length, inner = _size(along), along[0]
    dense = all(inner.strides[at] in (0, sizes[at]) for at in (*streams, *columns))
    moving = [at for at in streams if inner.strides[at]]
    width = _width(rows, along, {at: sizes[at] for at in moving}) if dense and not across else 1
    if cut_inside:
        width = math.gcd(width, job.total or 0)

    itemsize = max((sizes[at] for at in streams), default=4)
    # Enough loads in flight to hide the memory's latency, and to pay for combining a team's values.
    usual = max(width, 8 if job.groups or itemsize == 8 else 16)
    if across:
        team, spacing = _team_across(_size(rows), rows[0].size, length, usual, itemsize)
    else:
        team, spacing = _team_along(length, width, usual, itemsize), 1
    packs = max(1, -(-length // (team * width)))
    kept = [*varying, *cached_nodes(passes(program, job.roles, held=True))]
    held = bool(job.groups) or packs * width <= _most_held(kept)

    def access(at: int) -> Access:
        if at not in arrays:
            return "value"
        return "repeats" if dense and at not in roles and at not in moving else "moves"

    largest = max(_size(rows), length, job.total or 0, *map(layouts.reach, (rows, along)))
    form = Form(
        tuple(map(access, range(len(sizes)))),
        job.roles,
        team,
        spacing,
        packs if held else usual // width,
        width,
        held,
        contiguous=dense and len(along) == 1,
        ragged=bool(inner.size % width or (len(along) == 1 and (job.total or 0) % width)),
        cut="none" if job.total is None else "innermost" if cut_inside else "outermost",
        ranks=(len(rows), len(along)),
        index_dtype="uint32" if largest < 2**31 else "uint64",
    )
    skewed = any(loop.strides[at] % sizes[at] for loop in (*rows, *along) for at in arrays)
    return Loop(
        form,
        -(-(job.groups or _size(rows)) // (form.threads // team)),
        _layout(job, rows, along, form),
        "bytes" if skewed else "packs",
        [(at, sizes[at] * (width if at in moving else 1), sizes[at]) for at in arrays],
    )


def _size(nest: Sequence[Dimension]) -> int:
    return math.prod(loop.size for loop in nest)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _nests(
    job: Rowwise, streams: Sequence[int]
) -> tuple[list[Dimension], list[Dimension], bool, bool]:
    """The loops over rows and along them, innermost first and in the largest array's order.

    Then whether that array lies across the rows, and whether segments cut the innermost loop.
    """
    rows, along = list(job.rows[::-1]), list(job.along[::-1])
    if not streams:
        return rows, along, False, False
    leader = max(streams, key=lambda at: _size([d for d in (*rows, *along) if d.strides[at]]))

    def step(loop: Dimension) -> float:
        return abs(loop.strides[leader]) or math.inf

    segmented = job.total is not None
    cut_inside = segmented and step(along[-1]) < step(along[0])
    if cut_inside:
        along.insert(0, along.pop())
    nearest = min(rows[: len(rows) - segmented], key=step, default=None)
    if job.groups or nearest is None or step(nearest) >= step(along[0]):
        return rows, along, False, cut_inside
    rows.insert(0, rows.pop(rows.index(nearest)))
    return rows, along, True, cut_inside


def _width(rows: Sequence[Dimension], along: Sequence[Dimension], sizes: dict[int, int]) -> int:
    """The most neighbours that each moving array, of the given item size, can move at once."""
    width = PACK_BYTES // max(sizes.values(), default=PACK_BYTES)
    starts = [loop.strides[at] // n for loop in (*rows, *along[1:]) for at, n in sizes.items()]
    # Only a row of one loop may end part of the way into a pack.
    may_be_ragged = len(along) == 1 and along[0].size > width
    return math.gcd(width, 0 if may_be_ragged else along[0].size, *starts)


def _team_along(length: int, width: int, usual: int, itemsize: int) -> int:
    if length * itemsize <= _SECTOR_BYTES:
        return 1
    # Even a short row is shared, so that neighbouring threads read neighbouring packs.
    least = min(4, -(-length // width))
    return min(_MOST_THREADS, _power_of_two(max(least, -(-length // usual))))


def _team_across(
    rows: int, neighbours: int, length: int, usual: int, itemsize: int
) -> tuple[int, int]:
    """The team and its spacing, which is how many neighbouring rows a warp reads at once."""
    wanted = _power_of_two(-(-length // usual))
    spacing = min(_WARP, _power_of_two(neighbours))
    while (
        rows < spacing * _ENOUGH_BLOCKS
        and spacing * wanted > _MOST_THREADS
        and spacing * itemsize > _SECTOR_BYTES
    ):
        spacing //= 2
    return min(wanted, _MOST_THREADS // spacing), spacing


def _most_held(kept: Sequence[Node]) -> int:
    """How many positions of a row fit in a thread's registers."""
    registers = sum(-(-dtypes.itemsize(node.dtype) // 4) for node in kept)
    return min(_MOST_HELD, _HELD_REGISTERS // max(registers, 1))


def _layout(job: Rowwise, rows: list[Dimension], along: list[Dimension], form: Form) -> Any:
    index = dtypes.named(form.index_dtype)
    words = [*layouts.strided(rows, index), *layouts.strided(along, index)]
    words += layouts.length(_size(job.rows[1:]), index)
    words += [job.along[0].size, _size(job.along[1:]), job.total or 0, job.groups]
    return layouts.struct(words, index)
