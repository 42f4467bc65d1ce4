"""A call as a graph: the op on each block, once the dimensions that it needs whole are so."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import dask.array as da
from dask.array.core import normalize_chunks

from opsmith_runtime import signatures
from opsmith_runtime.bridges.dask import blocks, guards, reductions
from opsmith_runtime.bridges.dask.blocks import Labelled, Result
from opsmith_runtime.dispatch import inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.errors import AttrError, DTypeError, ShapeError
from opsmith_runtime.meta import Meta


def _on_blocks(op: Op, attrs: Sequence[Any], *inputs: Any) -> Any:
    return op.call(*inputs, *attrs, None)


class Bridge:
    def __init__(self, op: Op) -> None:
        self._op, self._schema = op, op.schema

    def write(self, result: Any, out: Any) -> Any:
        raise AttrError("a Dask array is lazy, so there is no `out`; use dask.array.store")

    def call(self, *arguments: Any) -> Any:
        schema, count = self._schema, len(self._schema.inputs)
        if schema.signature is None and not schema.has_formula:
            raise DTypeError(
                "the op has no formula and no signature, so it cannot be split among a Dask"
                " array's chunks; compute() the array, or use map_blocks"
            )
        if schema.has_lists:
            raise DTypeError("an op with a list of arrays cannot be split among chunks")
        convert = partial(_admitted, schema.name)
        values = [
            given.admit(s, v, convert) for s, v in zip(schema.inputs, arguments, strict=False)
        ]
        outlines = [Meta(v.shape, v.dtype) if isinstance(v, da.Array) else v for v in values]
        call = inference.check(schema, outlines, arguments[count:])
        metas = inference.outputs(call)
        if any(None in meta.shape for meta in metas):
            raise ShapeError("a size depends on the data, so the op cannot be split among chunks")
        # Inputs that are aligned get their further dimensions here, once.
        values = [
            v[(..., *[None] * (meta.ndim - v.ndim))] if isinstance(v, da.Array) else v
            for v, meta in zip(values, call.metas, strict=True)
        ]
        if schema.align:
            call.attrs[schema.align] = -1
        return self._op.gather(list(map(guards.trusted, self._graph(call, values, metas))))

    def _graph(self, call: Checked, values: list[Any], metas: list[Meta]) -> list[Any]:
        schema, signature = self._schema, signatures.of(self._schema)
        rank, reduced = len(inference.extents(call).leading), inference.reduced_axes(call)
        arguments = [
            _labelled(value, rank, [(at, n) for n in range(len(core))])
            for at, (value, core) in enumerate(zip(values, signature.inputs, strict=True))
        ]
        is_cut = any(
            label in reduced and count > 1
            for value, labels in arguments
            for label, count in zip(labels or (), getattr(value, "numblocks", ()), strict=True)
        )
        # Dask's tree loses the shape of an empty array.
        is_empty = 0 in inference.extents(call).leading
        if (
            is_cut
            and not is_empty
            and (results := reductions.in_parts(self._op, call, arguments, metas))
        ):
            return results
        split = [axis for axis in range(rank) if axis not in reduced]
        results = []
        for meta, core in zip(metas, signature.outputs, strict=True):
            leading = range(rank) if meta.ndim - len(core) == rank else split
            labels = [
                *(axis if axis in split else f"axis {axis}" for axis in leading),
                *(f"core {n}" for n in range(len(core))),
            ]
            new = {a: n for a, n in zip(labels, meta.shape, strict=True) if a not in split}
            results.append(Result(labels, meta.dtype, new))
        function = partial(_on_blocks, self._op, list(call.attrs.values()))
        arguments = [_gathered(each, split) for each in arguments]
        return blocks.mapped(schema.name, function, arguments, split, results)


def _admitted(op: str, name: str, value: Any) -> Any:
    if not isinstance(value, da.Array):
        value = given.as_array(name, value)
        return value if given.is_scalar(value) else da.from_array(value)
    if any(map(math.isnan, value.shape)):
        raise ShapeError(f"{name} has chunks of unknown size; call compute_chunk_sizes() first")
    return _without_empty_chunks(guards.guarded(op, name, value))


def _without_empty_chunks(array: Any) -> Any:
    """Dask would take a size of 1 in two chunks for two elements, and a maximum needs some."""
    for axis, sizes in enumerate(array.chunks):
        if 0 in sizes and len(sizes) > 1:
            kept = [at for at, size in enumerate(sizes) if size] or [0]
            array = array.blocks[(*[slice(None)] * axis, kept)]
    return array


def _labelled(value: Any, rank: int, core: Sequence[Hashable]) -> Labelled:
    if not isinstance(value, da.Array):
        return Labelled(value, None)
    return Labelled(value, (*range(rank - value.ndim + len(core), rank), *core))


def _gathered(argument: Labelled, split: Sequence[Hashable]) -> Labelled:
    """With one block along all other dimensions. Along `split`, blocks shrink to make room."""
    array, labels = argument
    whole = [label not in split for label in labels or ()]
    if not any(
        is_whole and n > 1
        for is_whole, n in zip(whole, getattr(array, "numblocks", ()), strict=True)
    ):
        return argument
    if array.size:
        limit = math.prod(array.chunksize) * array.dtype.itemsize
        wanted = tuple(-1 if is_whole else "auto" for is_whole in whole)
        chunks = normalize_chunks(wanted, array.shape, limit, array.dtype, array.chunks)
    else:
        chunks = -1
    return Labelled(array.rechunk(chunks), labels)
