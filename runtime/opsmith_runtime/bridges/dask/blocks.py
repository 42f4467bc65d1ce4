"""One function on each block of some arrays, with any number of results."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
from dask.array.utils import meta_from_array


class Labelled(NamedTuple):
    """An argument, with a label for each dimension. A number, or None, has the labels None."""

    value: Any
    labels: Sequence[Hashable] | None


class Result(NamedTuple):
    """`chunks` has those of each label that no argument has."""

    labels: Sequence[Hashable]
    dtype: Any
    chunks: Mapping[Any, Any]


def _named(labels: Sequence[Hashable] | None) -> tuple[str, ...] | None:
    """Dask sorts them, so they need one type."""
    return None if labels is None else tuple(map(str, labels))


def _unwrapping(function: Callable[..., Any], *blocks: Any) -> Any:
    """Dask gives a list for each dimension that is not in the result. Here it has one block."""
    plain = []
    for block in blocks:
        while type(block) is list:
            (block,) = block
        plain.append(block)
    return function(*plain)


def mapped(
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[Labelled],
    split: Sequence[Hashable],
    results: Sequence[Result],
    shrunk: Sequence[Hashable] = (),
) -> list[Any]:
    """Only the labels in `split` have several blocks. Along `shrunk`, each gives one element."""
    like = next(each.value for each in arguments if each.labels is not None)
    pairs = [part for value, labels in arguments for part in (value, _named(labels))]

    def blockwise(function: Any, result: Result, *pairs: Any, **options: Any) -> Any:
        meta = meta_from_array(like, len(result.labels), result.dtype)
        new = {str(label): size for label, size in result.chunks.items()}
        options |= {"new_axes": new, "meta": meta, "token": name}
        return da.blockwise(function, _named(result.labels), *pairs, **options)

    whole = results[0] if len(results) == 1 else Result(split, results[0].dtype, {})
    adjusted = dict.fromkeys(map(str, shrunk), 1)
    made = blockwise(partial(_unwrapping, function), whole, *pairs, adjust_chunks=adjusted)
    if len(results) == 1:
        return [made]
    return [
        blockwise(operator.getitem, result, made, _named(split), at, None)
        for at, result in enumerate(results)
    ]
