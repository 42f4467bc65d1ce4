"""Chooses a row job's kernel and divides its work. No choice depends on the number of threads."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.elementwise import operand_dtypes
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.rows import across, along
from opsmith_runtime.backends.cpu.rows.across import SHORT_ROW
from opsmith_runtime.backends.cpu.rows.nests import CACHE_BYTES, Design, Head
from opsmith_runtime.backends.cpu.rows.strips import MOST_STEP
from opsmith_runtime.backends.protocol import Rowwise
from opsmith_runtime.dtypes import itemsize
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.passes import Pass, cached_nodes, passes_of
from opsmith_runtime.strides import Dimension

_ROW_NS = 10


def plan(job: Rowwise, program: Program, params: int) -> tuple[int, int, list[int]]:
    """The task, the number of chunks and the words. `program` is the job's, lowered."""
    sizes = list(map(itemsize, operand_dtypes(program)))
    for operand, role in enumerate(job.roles, len(program.inputs)):
        sizes[operand] = 8 if role == "column" else sizes[operand]
    rows, length = list(job.rows), math.prod(loop.size for loop in job.along)
    vector = _loop_across(job, sizes[: len(program.inputs)])
    if vector is not None:
        rows.append(rows.pop(vector))
    loop = job.along[-1] if vector is None else rows[-1]

    passes = _passes(program, job.roles, True)
    nodes = [node for each in passes for node in (*each.nodes, *each.restored)]
    lanes = lowering.lanes_for(nodes or program.nodes())
    steps = tuple(map(_step, loop.strides, sizes))
    if loop.size < 2 * lanes or (vector is not None and length <= SHORT_ROW):
        lanes = max(4, lanes // (4 if loop.size < 2 * lanes else 2))
    cached = cached_nodes(passes)
    room = CACHE_BYTES // len(cached) // max(itemsize(n.dtype) for n in cached) if cached else 0
    caches = len(job.along) == 1 and 0 < (length + lanes if vector is None else length * 64) <= room
    passes = _passes(program, job.roles, caches)
    element_ns = sum(lowering.element_ns(each.nodes) for each in passes)
    element_ns += lowering.BYTE_NS * sum(sizes[len(program.inputs) :]) * ("element" in job.roles)

    units, width, unit_ns = math.prod(each.size for each in rows), 1, length * element_ns + _ROW_NS
    if vector is not None:
        # Wide enough to stream, and narrow enough to leave tiles for many threads.
        width = min(max(256, units // 16), across.widest_tile(program, passes, lanes))
        width = min(width, room // length) if caches else width
        width = max(1, width // lanes) * lanes
        units = units // loop.size * math.ceil(loop.size / width)
        unit_ns = min(width, loop.size) * (length * element_ns + 0.1) + _ROW_NS
    per_chunk = math.ceil(units / job.groups if job.groups else lowering.CHUNK_NS / unit_ns)

    reductions = [node for node in program.nodes() if node.reduces]
    decides = len(reductions) == 1 and reductions[0].op in ("any", "all") and vector is None
    design = Design(
        job.roles,
        across=vector is not None,
        lanes=lanes,
        row_loops=len(rows),
        along_loops=len(job.along),
        steps=steps,
        ragged=bool(loop.size % lanes or (vector is None and (job.total or 0) % lanes)),
        segmented=job.total is not None,
        caches=caches,
        one_answer=decides and job.total is not None and units == rows[0].size,
    )
    head = Head(params, units, per_chunk, width, job.total or 0, 8 * length)
    words = [word for each in (*rows, *job.along) for word in (each.size, *each.strides)]
    return _task(program, design), job.groups or math.ceil(units / per_chunk), [*head, *words]


def _step(stride: int, size: int) -> int | None:
    return stride // size if stride % size == 0 and 0 <= stride <= MOST_STEP * size else None


def _loop_across(job: Rowwise, sizes: Sequence[int]) -> int | None:
    """The loop over rows along which vectors should run, or None if along the rows themselves."""

    def gathers(loop: Dimension) -> int:
        return sum(
            stride not in (0, size) for stride, size in zip(loop.strides, sizes, strict=False)
        )

    inner = job.along[-1]
    usable = [
        at for at, loop in enumerate(job.rows) if loop.size >= 8 and (at or job.total is None)
    ]
    best = min(reversed(usable), key=lambda at: gathers(job.rows[at]), default=None)
    is_short = inner.size <= SHORT_ROW
    if best is None or (job.groups and not (is_short and len(job.along) == 1)):
        return None
    return best if is_short or gathers(job.rows[best]) < gathers(inner) else None


@lru_cache(maxsize=1024)
def _passes(program: Program, roles: tuple[str, ...], caches: bool) -> list[Pass]:
    return passes_of(program, roles, lowering.is_costly, caches=caches)


def _task(program: Program, design: Design) -> int:
    emit = partial((across if design.across else along).emit, program, design)
    return link(f"{design}\n{program.text()}", emit, ["task"])["task"]
