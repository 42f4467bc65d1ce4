"""The kernel of an elementwise job, with a thread for each element."""

import math
from functools import lru_cache

from opsmith_opencl import launches
from opsmith_opencl.launches import OPENCL, POINTER
from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Elementwise, Function
from opsmith_runtime.formula import c_source
from opsmith_runtime.formula.graph import Program
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.strides import Dimension, coalesce

# Rows this long get groups of their own, whose threads then share the work of finding the row.
_SHORTEST_ROW = 64


def launch(job: Elementwise) -> Function:
    program = lower(job.program, "c")
    stored = program.operand_dtypes()
    sizes = {at: dtypes.itemsize(d) for at, d in enumerate(stored) if job.strides[at] is not None}
    loops = coalesce(job.shape, job.strides)[::-1] or [Dimension(1, (0,) * len(stored))]
    by_rows = len(loops) == 1 or loops[0].size >= _SHORTEST_ROW
    # Where a step is compiled in, the compiler can use vectors.
    steps = tuple(
        (at, step if by_rows and (step := loops[0].strides[at]) in (0, size) else None)
        for at, size in sizes.items()
    )
    count = math.prod(job.shape)
    is_whole = not any(loop.strides[at] % size for loop in loops for at, size in sizes.items())
    return launches.launcher(
        _source(program, steps, len(loops), by_rows, "uint" if count < 2**30 else "ulong"),
        [count, *(word for loop in loops for word in (loop.size, *loop.strides))],
        (count // loops[0].size, loops[0].size) if by_rows else (1, count),
        len(program.outputs),
        list(sizes.values()) if is_whole else None,
    )


@lru_cache(maxsize=4096)
def _source(
    program: Program,
    steps: tuple[tuple[int, int | None], ...],
    rank: int,
    by_rows: bool,
    counter: str,
) -> str:
    """`steps` has each array's position, and its stride in the innermost loop if that is known."""
    stored = [OPENCL.stored(d) for d in program.operand_dtypes()]
    arrays, inputs = dict(steps), len(program.inputs)

    def word(loop: int, at: int = -1) -> str:
        """A loop's size, or an operand's stride in it."""
        return f"words[{2 + loop * (len(stored) + 1) + at}]"

    if rank == 1:
        lines = ["const long i0 = thread;", f"if (i0 >= {word(0)}) return;"]
    elif by_rows:
        lines = [
            f"const {counter} groups = ({word(0)} - 1) / get_local_size(0) + 1;",
            f"{counter} rest = get_group_id(0);",
            "const long i0 = rest % groups * get_local_size(0) + get_local_id(0);",
            "rest /= groups;",
            f"if (i0 >= {word(0)}) return;",
        ]
    else:
        lines = ["if (thread >= words[0]) return;", f"{counter} rest = thread;"]
    for loop in range(by_rows, rank - 1):
        size = f"({counter}){word(loop)}"
        lines += [f"const long i{loop} = rest % {size};", f"rest /= {size};"]
    lines += [f"const long i{rank - 1} = rest;"] * (rank > 1)

    def address(at: int) -> str:
        strides = [word(loop, at) for loop in range(rank)]
        strides[0] = strides[0] if arrays[at] is None else str(arrays[at])
        return f"a{at}" + "".join(f" + i{loop} * {s}" for loop, s in [*enumerate(strides)][::-1])

    outputs, params = range(inputs, len(stored)), program.params()
    passed = [
        f"LOAD({stored[at]}, {address(at)})" if at in arrays else f"a{at}" for at in range(inputs)
    ]
    passed += [*(f"&y{at}" for at in outputs), *(f"p{at}" for at in range(len(params)))]
    lines += [f"{stored[at]} y{at};" for at in outputs]
    lines += [f"formula({', '.join(passed)});"]
    lines += [f"STORE({stored[at]}, {address(at)}, y{at});" for at in outputs]
    parameters = [
        f"{POINTER}a{at}" if at in arrays else f"{t} a{at}" for at, t in enumerate(stored)
    ]
    parameters += [f"{OPENCL.stored(node.dtype)} p{at}" for at, node in enumerate(params)]
    return launches.source_of(
        c_source.function("formula", program, OPENCL),
        parameters,
        "".join(f"  {line}\n" for line in lines),
    )
