"""A formula whose outputs are all reduced, without gathering the reduced axes.

Each of its reductions runs on every block, and Dask's tree combines the parts. One that needs
another's result, as in a variance, is a further round. The last round gives the outputs.
"""

import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import dask.array as da
from dask.core import flatten

from opsmith_runtime import backends, dtypes
from opsmith_runtime.bridges.dask import blocks
from opsmith_runtime.bridges.dask.blocks import Labelled, Result
from opsmith_runtime.dispatch import formulas, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.formula.graph import AXIS, Node, Program, Subscripts
from opsmith_runtime.formula.lowering import has_loop
from opsmith_runtime.formula.second_routes import always_scaled
from opsmith_runtime.meta import Meta
from opsmith_runtime.quiet import quiet


def _program(call: Checked) -> Program:
    kernels = [kernel for kernel in call.schema.kernels if kernel.is_formula]
    kernel = max(kernels, key=lambda k: call.dtype in k.dtypes)
    return always_scaled(inference.program_of(call, kernel))


@lru_cache(maxsize=256)
def _rounds(program: Program, kept: Subscripts) -> list[Program]:
    """Each takes the inputs and then all earlier results, with the subscripts `kept`."""
    graph, depth = program.graph, dict[Node, int]()
    for node in program.nodes():
        depth[node] = max((depth[arg] for arg in node.args), default=0) + node.reduces
    inputs, rounds = list(program.inputs), []
    current: dict[Node, Node] = {}
    for level in range(1, max(depth.values()) + 2):
        found = [node for node in depth if node.reduces and depth[node] == level]
        for node in depth:
            if node not in current and (depth[node] < level or node in found):
                args = [current[arg] for arg in node.args]
                current[node] = (
                    graph.node(node.op, node.dtype, *args, value=node.value) if args else node
                )
        outputs = tuple(current[node] for node in found or program.outputs)
        subscripts = (kept,) * len(found) or program.subscripts
        rounds.append(Program(graph, tuple(inputs), outputs, subscripts))
        for node in found:
            current[node] = graph.node("load", node.dtype, value=(len(inputs), kept))
            inputs.append(node.dtype)
    return rounds


def _kept(call: Checked) -> Subscripts:
    reduced, leading = inference.reduced_axes(call), inference.extents(call).leading
    return tuple(None if a in reduced or n == 1 else (AXIS, a) for a, n in enumerate(leading))


def _on_blocks(op: Op, outlines: list[Any], attrs: list[Any], number: int, *arrays: Any) -> Any:
    """`outlines` stand for the whole inputs, and so does each of them where its block is None.

    The blocks are followed by a tuple of totals for each earlier round. A round that is not the
    last gives such a tuple.
    """
    call = inference.check(op.schema, outlines, attrs)
    rounds, count = _rounds(_program(call), _kept(call)), len(outlines)
    program, arrays = rounds[number], (*arrays[:count], *chain.from_iterable(arrays[count:]))
    place = given.place_of([("a block", each) for each in arrays])
    backend = place.backend if place else backends.named("cpu")
    values: list[Any] = []
    metas = []
    for at, array in enumerate(arrays):
        if meta := call.metas[at] if at < count else Meta(array.shape, array.dtype):
            if array is None:  # The last round reads no input.
                array = backend.xp.zeros(
                    (1,) * meta.ndim, dtypes.named(program.inputs[len(values)])
                )
            values.append(array)
            metas.append(Meta(given.shape_of(array), meta.dtype))
    results = formulas.on_part(call, program, backend, values, metas)
    return results[0] if len(results) == 1 and program is rounds[-1] else tuple(results)


def _combined(reductions: Sequence[str], parts: Any, **options: Any) -> Any:
    """One tuple of totals from nested lists of them. Dask also passes a lone one, or its meta."""
    if type(parts) is not list:
        return parts
    backend = backends.owner(next(flatten(parts))[0]) or backends.named("cpu")
    stacks = map(backend.xp.stack, zip(*flatten(parts), strict=True))
    return tuple(quiet().run(_total, *pair) for pair in zip(reductions, stacks, strict=True))


def _total(reduction: str, stack: Any) -> Any:
    total = getattr(stack, reduction)(0)
    if reduction == "prod" and stack.dtype.kind == "f":
        # As in a kernel, a product that has been subnormal is 0, so that the second route is taken.
        total[(abs(stack.cumprod(0)) < sys.float_info.min).any(0)] = 0
    return total


def in_parts(
    op: Op, call: Checked, arguments: Sequence[Labelled], metas: Sequence[Meta]
) -> list[Any] | None:
    """None if the formula has no such form."""
    program, reduced, kept = _program(call), inference.reduced_axes(call), _kept(call)
    if has_loop(program) or any(
        (AXIS, a) in own for own in program.subscripts or () for a in reduced
    ):
        return None
    axes, name = tuple(range(len(kept))), op.schema.name
    outlines = [Meta(v.shape, v.dtype) if labels is not None else v for v, labels in arguments]
    function = partial(_on_blocks, op, outlines, list(call.attrs.values()))
    *rounds, _ = _rounds(program, kept)
    totals: list[Labelled] = []
    for number, each in enumerate(rounds):
        # The blocks are tuples, so that one tree combines all of a round's reductions.
        result = Result(axes, dtypes.named(each.outputs[0].dtype), {})
        (parts,) = blocks.mapped(
            name, partial(function, number), [*arguments, *totals], axes, [result], reduced
        )
        combine = partial(_combined, [node.op for node in each.outputs])
        options = {"dtype": parts.dtype, "meta": parts._meta, "name": name, "concatenate": False}
        total = da.reduction(parts, combine, combine, reduced, keepdims=True, **options)
        totals.append(Labelled(total, axes))
    split = [axis for axis in axes if axis not in reduced]
    labels = [
        a if a in split else f"axis {a}" for a in axes if a in split or metas[0].ndim == len(axes)
    ]
    results = [Result(labels, m.dtype, {a: 1 for a in labels if a not in split}) for m in metas]
    numbers = [Labelled(v if labels is None else None, None) for v, labels in arguments]
    return blocks.mapped(name, partial(function, len(rounds)), [*numbers, *totals], split, results)
