"""Chooses a row job's kernel and divides its work. The result does not depend on thread counts."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.rows import across, along, short
from opsmith_runtime.backends.cpu.rows.nests import CACHE_BYTES, Design, Head
from opsmith_runtime.backends.cpu.rows.strips import MOST_STEP
from opsmith_runtime.backends.protocol import Rowwise
from opsmith_runtime.dtypes import itemsize
from opsmith_runtime.formula.graph import Node, Program
from opsmith_runtime.formula.passes import Pass, cached_nodes, passes_of
from opsmith_runtime.strides import Dimension
from opsmith_runtime.threads import get_num_threads

_UNIT_NS = 10
# Prefetching pays for arrays beyond the last cache, in rows that fit the second.
_LARGE = 1 << 22
_LONGEST_FETCHED = 1 << 14


def plan(job: Rowwise, program: Program) -> tuple[int, int, list[int]]:
    """The task, the number of chunks and the words. `program` is the job's, lowered."""
    sizes = list(map(itemsize, program.operand_dtypes()))
    for operand, role in enumerate(job.roles, len(program.inputs)):
        sizes[operand] = 8 if role == "column" else sizes[operand]
    rows, length = list(job.rows), math.prod(loop.size for loop in job.along)
    vector = _loop_across(job, sizes[: len(program.inputs)])
    if vector is not None:
        rows.append(rows.pop(vector))
    job = job._replace(rows=rows)
    design = _design(job, program, sizes, is_across=vector is not None)

    passes = _passes(program, job.roles, design.caches)
    element_ns = sum(lowering.element_ns(each.eager) for each in passes if each.guard is None)
    element_ns += lowering.BYTE_NS * sum(sizes[len(program.inputs) :]) * ("element" in job.roles)
    units, width, unit_ns = math.prod(loop.size for loop in rows), 1, length * element_ns
    if design.across:
        # As wide as leaves each thread a tile. Only grouped sums depend on the width.
        tiles = 32 if job.groups else get_num_threads()
        width = min(max(256, units // tiles), across.widest_tile(program, passes, design.lanes))
        width = min(width, _cache_room(passes) // length) if design.caches else width
        width = max(1, width // design.lanes) * design.lanes
        units = units // rows[-1].size * math.ceil(rows[-1].size / width)
        unit_ns = min(width, rows[-1].size) * (unit_ns + 0.1)
    per_chunk = math.ceil(
        units / job.groups if job.groups else lowering.CHUNK_NS / (unit_ns + _UNIT_NS)
    )

    head = Head(units, per_chunk, width, job.total or 0, 8 * length)
    words = [word for loop in (*rows, *job.along) for word in (loop.size, *loop.strides)]
    return _task(program, design), job.groups or math.ceil(units / per_chunk), [*head, *words]


def _design(job: Rowwise, program: Program, sizes: Sequence[int], *, is_across: bool) -> Design:
    inner, passes = job.along[-1], _passes(program, job.roles, True)
    loop, is_short = job.rows[-1] if is_across else inner, is_across and _is_short(job)
    usual = [each for each in passes if each.guard is None]
    varying = [node for each in usual for node in (*each.eager, *each.restored)]
    lanes = lowering.lanes_for(varying or program.nodes())
    if is_short or loop.size < 2 * lanes:
        lanes = max(4, lanes // 4)
    needed = inner.size * 64 if is_across else inner.size + lanes
    fits = len(job.along) == 1 and 0 < needed <= _cache_room(passes)
    borrowed = None if fits or is_across else _lender(job, program, cached_nodes(passes))
    kinds = [node.op for node in program.nodes() if node.reduces]
    is_large = math.prod(each.size for each in (*job.rows, *job.along)) >= _LARGE
    is_one_row = job.total is not None and all(each.size == 1 for each in job.rows[1:])
    strides = zip(loop.strides, inner.strides, sizes, strict=True)
    return Design(
        job.roles,
        across=is_across,
        lanes=lanes,
        row_loops=len(job.rows),
        along_loops=len(job.along),
        steps=tuple(map(_step, loop.strides, sizes)),
        ragged=bool(loop.size % lanes or (not is_across and (job.total or 0) % lanes)),
        segmented=job.total is not None,
        caches=fits or borrowed is not None,
        borrowed=borrowed,
        prefetches=is_large and not is_across and inner.size <= _LONGEST_FETCHED,
        one_answer=is_one_row and kinds in (["any"], ["all"]),
        short=inner.size * is_short,
        packed=tuple(is_short and (a, b) == (size * inner.size, size) for a, b, size in strides),
    )


def _lender(job: Rowwise, program: Program, cached: Sequence[Node]) -> int | None:
    """An output that can hold a costly node of a long row, and still be in the last cache."""
    if job.apart and len(cached) == 1 and math.prod(loop.size for loop in job.along) <= _LARGE // 4:
        wanted = ("element", cached[0].dtype, itemsize(cached[0].dtype))
        outputs = zip(job.roles, program.outputs, strict=True)
        for operand, (role, node) in enumerate(outputs, len(program.inputs)):
            if (role, node.dtype, job.along[-1].strides[operand]) == wanted:
                return operand
    return None


def _is_short(job: Rowwise) -> bool:
    return len(job.along) == 1 and 0 < job.along[0].size <= short.LONGEST and job.total is None


def _cache_room(passes: Sequence[Pass]) -> int:
    """For how many elements the costly values can be kept from one pass to the next."""
    cached = cached_nodes(passes)
    return CACHE_BYTES // len(cached) // max(itemsize(n.dtype) for n in cached) if cached else 0


def _step(stride: int, size: int) -> int | None:
    return stride // size if stride % size == 0 and 0 <= stride <= MOST_STEP * size else None


def _loop_across(job: Rowwise, sizes: Sequence[int]) -> int | None:
    """The loop over rows along which vectors should run, or None if along the rows themselves."""

    def gathers(loop: Dimension) -> int:
        """Beyond a cache line, all strides are as bad."""
        pairs = zip(loop.strides, sizes, strict=False)
        return sum(1 + (abs(stride) >= 64) for stride, size in pairs if stride not in (0, size))

    inner = job.along[-1]
    usable = [
        at for at, loop in enumerate(job.rows) if loop.size >= 8 and (at or job.total is None)
    ]
    best = min(reversed(usable), key=lambda at: gathers(job.rows[at]), default=None)
    if best is None or (job.groups and not _is_short(job)):
        return None
    return best if inner.size <= short.LONGEST or gathers(job.rows[best]) < gathers(inner) else None


@lru_cache(maxsize=1024)
def _passes(program: Program, roles: tuple[str, ...], caches: bool) -> list[Pass]:
    return passes_of(program, roles, lowering.is_costly, caches=caches)


@lru_cache(maxsize=4096)
def _task(program: Program, design: Design) -> int:
    kernel = short.emit if design.short else across.emit if design.across else along.emit
    emit = partial(kernel, program, design)
    return link(f"{design}\n{program.text()}", emit, ["task"])["task"]
