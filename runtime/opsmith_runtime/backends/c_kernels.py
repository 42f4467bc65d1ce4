"""The kernel of a nest for a device that runs one thread for each element: CUDA and its like."""

import math
from typing import NamedTuple

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Nested
from opsmith_runtime.formula import c_nests
from opsmith_runtime.formula.c_nests import Cut
from opsmith_runtime.formula.c_source import Dialect
from opsmith_runtime.formula.graph import Index, Program
from opsmith_runtime.formula.lowering import lower


class Form(NamedTuple):
    """All of a job that its kernel is compiled for. `order` has the fastest index first."""

    order: tuple[Index, ...]
    indices: tuple[Index, ...]
    ranks: tuple[int | None, ...]
    cuts: tuple[tuple[Index, Cut], ...]
    counter: str


def plan(job: Nested, *, in_step: bool = True) -> tuple[Form, int, list[int]]:
    """The form, the number of threads, and the int64 words that the kernel reads.

    `in_step` says that neighbouring threads run together, and so should read neighbours.
    """
    program, extents, first = job.program, job.extents, len(job.program.inputs)
    reductions = [node for node in program.nodes() if node.reduces and node.value.segment]
    cuts = tuple(
        (max(node.bound, key=extents.__getitem__), Cut(node.value.segment, in_step))
        for node in reductions
    )
    strides = job.layouts[first].along((program.subscripts or [()])[0], job.parallel) or ()
    speeds = dict(zip(job.parallel, map(abs, strides), strict=True)) | {
        c.segment: 0 for _, c in cuts
    }
    order = tuple(sorted(job.parallel, key=lambda index: (extents[index] == 1, speeds[index])))
    ranks = tuple(None if strides is None else len(shape) for shape, strides in job.layouts)
    threads = math.prod(map(extents.__getitem__, order))
    words = [threads, *extents.values()]
    for shape, own in job.layouts:
        words += [] if own is None else [*own, *shape]
    form = Form(order, tuple(extents), ranks, cuts, "uint32" if threads < 2**31 else "uint64")
    return form, threads, words


def source(
    program: Program, form: Form, dialect: Dialect, pointer: str
) -> tuple[str, list[str], str]:
    """The functions, the parameters and the body of a kernel.

    The parameters are the operands, of which arrays have the type `pointer`, and the params. The
    body also needs `thread`, and `words` to subscript.
    """
    program, long = lower(program, "c"), dialect.types["int64"]
    stored = program.operand_dtypes()
    parameters = [
        f"{dialect.stored(dtype)} a{at}" if rank is None else f"{pointer}a{at}"
        for at, (dtype, rank) in enumerate(zip(stored, form.ranks, strict=True))
    ]
    parameters += [
        f"{dialect.stored(node.dtype)} p{at}" for at, node in enumerate(program.params())
    ]
    names = [f"n{index[1]}" for index in form.indices]
    for at, rank in enumerate(form.ranks):
        names += [f"{letter}{at}_{axis}" for letter in "sd" for axis in range(rank or 0)]
    counter = dialect.types[form.counter]
    lines = [f"if (thread >= ({dialect.types['uint64']})words[0]) return;"]
    lines += [f"const {long} {name} = words[{at}];" for at, name in enumerate(names, 1)]
    lines += [f"{counter} rest = thread;"] * bool(form.order)
    for _, number in form.order[:-1]:
        lines += [
            f"const {long} i{number} = rest % ({counter})n{number};",
            f"rest /= ({counter})n{number};",
        ]
    lines += [f"const {long} i{number} = rest;" for _, number in form.order[-1:]]
    by_value = [at for at, rank in enumerate(form.ranks) if rank is None]
    lines += c_nests.statements(program, by_value, dict(form.cuts), dialect)
    return c_nests.functions(program, dialect), parameters, "".join(f"  {line}\n" for line in lines)


def alignments(job: Nested) -> list[tuple[int, int]] | None:
    """Each array's position and item size, or None if some strides are no multiple of that."""
    stored = job.program.operand_dtypes()
    sizes = [
        (at, dtypes.itemsize(d))
        for at, d in enumerate(stored)
        if job.layouts[at].strides is not None
    ]
    return (
        None
        if any(s % size for at, size in sizes for s in job.layouts[at].strides or ())
        else sizes
    )
