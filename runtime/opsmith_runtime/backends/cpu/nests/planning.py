"""Chooses a nest's lanes and divides its work. The result does not depend on thread counts."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opsmith_runtime import dtypes
from opsmith_runtime.backends.cpu import copies, lowering
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.nests import kernel, residues
from opsmith_runtime.backends.cpu.nests.kernel import Design, Head
from opsmith_runtime.backends.cpu.nests.reads import MOST_LANES
from opsmith_runtime.backends.cpu.nests.slopes import slopes_of
from opsmith_runtime.backends.cpu.rows.strips import MOST_STEP
from opsmith_runtime.backends.cpu.support import library, pool
from opsmith_runtime.backends.protocol import Function, Nested
from opsmith_runtime.formula.graph import AT, LOOP, Index, Node, Program, needs, walk
from opsmith_runtime.formula.layouts import Layout
from opsmith_runtime.formula.lowering import has_loop, lower
from opsmith_runtime.formula.second_routes import usual_nodes
from opsmith_runtime.strides import dense_strides

_FEW_TERMS = 32
# A guess, for a loop's rounds.
_ROUNDS = 8
# An operand that is read this many times over is worth a copy that runs along the lanes.
_REUSE = 8
_BEYOND_CACHE = 1 << 22
# Work of this length lets go of the GIL, even if it is one piece.
_LONG_NS = 1e6


def launch(job: Nested) -> Function:
    job = residues.split(job)
    along = min(_candidates(job), key=partial(_cost, job))
    packings = {
        slot: axis
        for slot in range(len(job.program.inputs))
        if (axis := _packing(job, slot, along)) is not None
    }
    layouts = list(job.layouts)
    makers = {}
    for slot, axis in packings.items():
        (shape,) = _shapes_as_read(job, slot)
        makers[slot], strides = _turned(shape, job.program.inputs[slot], axis)
        layouts[slot] = Layout(shape, strides)
    run = _launcher(job._replace(layouts=layouts), along, bool(makers))
    if not makers:
        return run

    def packed(params: Any, *operands: Any) -> None:
        arrays = list(operands)
        for slot, make in makers.items():
            source, arrays[slot] = operands[slot], make()
            if source.shape != arrays[slot].shape:
                source = as_strided(source, arrays[slot].shape, job.layouts[slot].strides)
            copies.assign(arrays[slot], source)
        run(params, *arrays)

    return packed


def _reads(job: Nested) -> list[Node]:
    return [node for node in job.program.nodes() if node.op in ("load", "fetch")]


def _count(job: Nested, indices: Iterable[Index]) -> int:
    return math.prod(_ROUNDS if index[0] == LOOP else job.extents[index] for index in indices)


def _outermost(job: Nested) -> list[Node]:
    return [node for node in walk(job.program.outputs, needs) if node.reduces and node.bound]


def _candidates(job: Nested) -> list[tuple[Index, ...]]:
    """For the lanes: an index of the outputs, or one of each reduction that is in no other."""

    def best(node: Node) -> Index:
        return min(node.bound, key=lambda index: _cost(job, (index,)))

    inner = [best(node) for node in _outermost(job) if not node.value.in_order]
    inner = [index for index in inner if job.extents[index] >= 8]
    # Lanes go through a reduction's terms together, and each segment has other terms.
    segments = {node.value.segment for node in job.program.nodes() if node.reduces}
    outer = [i for i in job.parallel if job.extents[i] >= 4 and i not in segments]
    return [*((index,) for index in outer), tuple(inner)]


def _stride(job: Nested, read: Node, lane: Index) -> int | None:
    """In bytes, from lane to lane, unless it is a gather."""
    slopes, strides = slopes_of(job.program, lane), job.layouts[read.value[0]].strides or ()
    return (
        sum(a * b for a, b in zip(slopes.along(read), strides, strict=False))
        if read in slopes.direct
        else None
    )


def _cost(job: Nested, along: Sequence[Index]) -> float:
    """In operations on one element, roughly."""

    def of_access(stride: int | None, size: int, width: float) -> float:
        if stride in (0, size, -size):
            return 1 / width
        is_near = stride is not None and 0 < stride <= MOST_STEP * size
        return 3 / width if is_near else 1.5 if stride is not None and abs(stride) < 64 else 4

    total, packable = 0.0, {}
    for node in usual_nodes(job.program):
        lane = next(
            (index for index in along if index in node.indices or index in job.parallel), None
        )
        width = 1.0 if lane is None else min(8.0, max(1.0, job.extents[lane] / 3))
        cost = 1 / width + 12 * any(index in along for index in node.bound)
        if lane and node.op in ("load", "fetch"):
            slot, size = node.value[0], dtypes.itemsize(node.dtype)
            if slot not in packable:
                packable[slot] = _packing(job, slot, along) is not None
                total += 4 * math.prod(job.layouts[slot].shape) * packable[slot]
            cost = of_access(size if packable[slot] else _stride(job, node, lane), size, width)
            if node in slopes_of(job.program, lane).strict:  # The ends are done one by one.
                reach = _count(job, node.args[0].indices.difference(job.parallel, along))
                cost += 4 * min(1, reach / max(1, job.extents[lane]))
        total += cost * _count(job, node.indices.union(job.parallel) if node.indices else ())
    lane = next((index for index in along if index in job.parallel), None)
    for number, subscripts in enumerate(job.program.subscripts or (), len(job.program.inputs)):
        size = dtypes.itemsize(job.program.operand_dtypes()[number])
        stride = lane and job.layouts[number].along(subscripts, [lane])
        total += _count(job, job.parallel) * (of_access(stride[0], size, 8) if stride else 1)
    return total


def _packing(job: Nested, slot: int, along: Sequence[Index]) -> int | None:
    """The axis to make an input's fastest, if that pays."""
    shape, strides = job.layouts[slot]
    for read in (node for node in _reads(job) if node.value[0] == slot and node.op == "load"):
        axes = [axis for axis, index in enumerate(read.value[1]) if index in along]
        is_reused = _count(job, read.indices.union(job.parallel)) >= _REUSE * math.prod(shape) > 0
        if (
            strides
            and len(axes) == 1
            and is_reused
            and all(s or n == 1 for s, n in zip(strides, shape, strict=True))
        ):
            is_dense = strides[axes[0]] == dtypes.itemsize(read.dtype)
            return None if is_dense or len(_shapes_as_read(job, slot)) > 1 else axes[0]
    return None


def _shapes_as_read(job: Nested, slot: int) -> set[tuple[int, ...]]:
    """An index that has taken in another runs past its own dimension, and so must a copy."""
    shape = job.layouts[slot].shape
    reads = [node.value[1] for node in _reads(job) if node.value[0] == slot]
    shapes = {
        tuple(job.extents[i] if i and i != AT else size for i, size in zip(own, shape, strict=True))
        for own in reads
    }
    # Longer dimensions that share an index would reach outside the array.
    is_diagonal = any(own.count(i) > 1 for own in reads for i in own if i and i != AT)
    return shapes | {shape} if is_diagonal else shapes


def _turned(
    shape: tuple[int, ...], dtype: str, axis: int
) -> tuple[Callable[[], Any], tuple[int, ...]]:
    """An array whose fastest axis is another. Rows lie an odd number of cache lines apart."""
    size = dtypes.itemsize(dtype)
    line = 64 // size
    padded = list(shape)
    padded[axis] = (
        (math.ceil(shape[axis] / line) | 1) * line if shape[axis] > 4 * line else shape[axis]
    )
    order = [*(each for each in range(len(shape)) if each != axis), axis]
    strides = dense_strides(padded, size, order)

    def make() -> Any:
        return np.ndarray(
            shape, dtypes.named(dtype), np.empty(math.prod(padded) * size, np.uint8), 0, strides
        )

    return make, strides


def _launcher(job: Nested, along: tuple[Index, ...], is_reusing: bool) -> Function:
    design, extents = _design(job, along), job.extents
    lowered = lower(job.program, "vector")
    ns = sum(
        (lowering.element_ns([node]) + 0.03 * (node.op in ("load", "fetch")))
        * _count(job, node.indices.difference(job.parallel))
        for node in usual_nodes(lowered)
        if node.indices
    )
    ns = (ns + 0.05) * (1 if along else 8) * (design.unrolled[1] if design.unrolled else 1)
    *outer, rows, columns = [1, 1, *map(extents.__getitem__, design.order)]
    wanted = max(1, round(2 * lowering.CHUNK_NS / ns))
    least = 8 * design.lanes if design.order[-1:] == along else 1
    width = min(columns, 4 * MOST_LANES if is_reusing else max(least, 4 * wanted))
    # Equal blocks, so that the last is not too short for vectors.
    width = math.ceil(columns / math.ceil(columns / width))
    # Finding the runs of a strict read takes a pass over its reduction, which a block shares.
    probes = any(slopes_of(job.program, lane).strict for lane in along)
    height = min(rows, max(16 if probes else 8 if is_reusing else 1, wanted // width))
    if not probes and not is_reusing and _count(job, job.parallel) >= _BEYOND_CACHE:
        # A block is passed once for each run, and memory streams only if those are close in time.
        height = min(height, max(1, 512 // width))
    units = math.prod(outer) * math.ceil(rows / height) * math.ceil(columns / width)
    per_chunk = max(1, wanted // (height * width))
    words = [*Head(units, per_chunk, height, width), *map(extents.__getitem__, design.indices)]
    for shape, strides in job.layouts:
        words += [*(strides or (0,) * len(shape)), *shape]
    chunks = math.ceil(units / per_chunk)
    is_long = chunks == 1 and (has_loop(job.program) or ns * _count(job, job.parallel) > _LONG_NS)
    return library.launcher(_task(job.program, design), pool.ONE_LONG if is_long else chunks, words)


def _design(job: Nested, along: tuple[Index, ...]) -> Design:
    program, extents = job.program, job.extents
    first = len(program.inputs)
    outputs = list(enumerate(program.subscripts or (), first))

    def output_stride(index: Index) -> int:
        return abs((job.layouts[first].along(outputs[0][1], [index]) or [0])[0])

    order = sorted(job.parallel, key=lambda i: (i in along, extents[i] > 1, -output_stride(i)))
    named = {node.value for node in program.nodes() if node.op == "index"}
    short = [
        i
        for i in order
        if i not in along
        and 1 < extents[i] <= residues.MOST_UNROLLED
        and order[-1] in along
        and (i in named or output_stride(i) < output_stride(order[-1]))
    ]
    unrolled = (short[-1], extents[short[-1]]) if short else None
    order = [index for index in order if index not in short[-1:]]
    sizes = list(map(dtypes.itemsize, program.operand_dtypes()))
    moving = {(number, axis) for number, own in outputs for axis, i in enumerate(own) if i in along}
    for lane in along:
        slopes = slopes_of(program, lane)
        moving |= {
            (r.value[0], axis) for r in slopes.direct for axis, s in enumerate(slopes.along(r)) if s
        }

    def step(number: int, axis: int) -> int | None:
        stride = (job.layouts[number].strides or [0] * (axis + 1))[axis]
        is_small = stride % sizes[number] == 0 and -1 <= stride // sizes[number] <= MOST_STEP
        return stride // sizes[number] if is_small and (number, axis) in moving else None

    steps = tuple(
        tuple(step(n, axis) for axis in range(len(each.shape)))
        for n, each in enumerate(job.layouts)
    )
    packed = tuple(
        unrolled is not None
        and job.layouts[n].along(own, [unrolled[0], order[-1]])
        == (sizes[n], sizes[n] * unrolled[1])
        for n, own in outputs
    )
    # Subscripts are scalars, so their width does not count.
    wide = [
        n
        for lane in along
        for n in usual_nodes(program)
        if slopes_of(program, lane).of[n] is None and n.op != "loop"
    ]
    floats = [n for n in wide if not n.reduces and n.dtype in dtypes.FLOATING]
    lanes = min(MOST_LANES, lowering.lanes_for(floats or wide or program.outputs))
    is_shuffled = unrolled or any(each not in (None, 0, 1, -1) for own in steps for each in own)
    lanes = max(4, lanes // 4) if is_shuffled else lanes
    # A run that is shorter than the lanes goes element by element.
    if any(slopes_of(program, lane).watched and extents[lane] < 8 * lanes for lane in along):
        lanes = min(lanes, MOST_LANES // 2)
    while lanes > 4 and any(extents[index] < 2 * lanes + 2 * (lanes > 8) for index in along):
        lanes //= 2

    def inside_out(node: Node) -> tuple[tuple[Index, ...], bool, Index]:
        indices = sorted(node.bound, key=lambda index: (index in along, index))
        is_long = [
            i for i in indices if node.value.segment and extents[i] >= extents[node.value.segment]
        ]
        cut = (
            is_long[0]
            if is_long
            else max(indices, key=extents.__getitem__)
            if node.value.segment
            else indices[0]
        )
        return tuple(indices), _count(job, indices) <= _FEW_TERMS and indices[-1] not in along, cut

    reductions = tuple(inside_out(node) for node in program.nodes() if node.reduces and node.bound)
    return Design(tuple(order), unrolled, along, lanes, steps, packed, reductions, tuple(extents))


@lru_cache(maxsize=4096)
def _task(program: Program, design: Design) -> int:
    emit, imports = partial(kernel.emit, program, design), {"stopped": library.address("stopped")}
    return link(f"{design}\n{program.text()}", emit, ["task"], imports)["task"]
