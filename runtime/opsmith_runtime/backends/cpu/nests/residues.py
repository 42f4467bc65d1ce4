"""Writes an index that is divided by a small number as a quotient and a rest.

`x[i // 2]`, `i % 2` and the gradient of `x[2 * i]` then run along the quotient without a gather.
"""

from functools import lru_cache

from opsmith_runtime.backends.cpu.nests.slopes import PERIODIC
from opsmith_runtime.backends.protocol import Nested
from opsmith_runtime.formula.graph import Index, Program
from opsmith_runtime.formula.layouts import Layout

MOST_UNROLLED = 4


def split(job: Nested) -> Nested:
    first, own = len(job.program.inputs), (job.program.subscripts or [()])[0]
    long = [index for index in job.parallel if job.extents[index] > 1]
    steps = job.layouts[first].along(own, long) or ()
    if not long:
        return job
    _, index = min(zip(map(abs, steps), long, strict=True))
    periods = {
        node.args[1].value
        for node in job.program.nodes()
        if node.op in PERIODIC and index in node.indices and node.args[1].op == "const"
    }
    usable = [p for p in periods if 1 < p <= MOST_UNROLLED and job.extents[index] % p == 0]
    # A merged index runs past its own dimension, which a computed subscript may not.
    is_whole = job.layouts[first].shape[own.index(index)] == job.extents[index]
    if not (usable and is_whole) or any(n.reduces and n.value.segment for n in job.program.nodes()):
        return job
    period, rest = int(max(usable)), (index[0], -1)
    layouts = list(job.layouts)
    for number, subscripts in enumerate(job.program.subscripts or (), first):
        (*shape,), (*strides,) = layouts[number].shape, layouts[number].strides or ()
        axis = subscripts.index(index)
        strides += [strides[axis]]
        shape[axis], strides[axis] = shape[axis] // period, strides[axis] * period
        layouts[number] = Layout((*shape, period), tuple(strides))
    extents = {**job.extents, index: job.extents[index] // period, rest: period}
    return Nested(
        _program(job.program, index, rest, period), (*job.parallel, rest), extents, layouts
    )


@lru_cache(maxsize=1024)
def _program(program: Program, index: Index, rest: Index, period: int) -> Program:
    graph = program.graph
    quotient, offset = (graph.node("index", "int64", value=each) for each in (index, rest))
    start = graph.node("multiply", "int64", quotient, graph.node("const", "int64", value=period))
    names = {index: graph.node("add", "int64", start, offset)}
    return program._replace(
        outputs=tuple(graph.substituted(node, names) for node in program.outputs),
        subscripts=tuple((*each, rest) for each in program.subscripts or ()),
    )
