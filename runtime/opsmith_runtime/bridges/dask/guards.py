"""Holds each block to what its array declares, which Dask itself never checks."""

from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import dask.array as da
import numpy as np
from dask.layers import ArrayChunkShapeDep

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch import foreign
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import DTypeError, ShapeError, blaming
from opsmith_runtime.quiet import quiet

# By name, since an assignment to an array gives it other blocks and another name.
_trusted: WeakValueDictionary[str, Any] = WeakValueDictionary()


def trusted(array: Any) -> Any:
    """An op's own result, whose blocks a further op need not check."""
    _trusted[array.name] = array
    return array


def guarded(op: str, name: str, array: Any) -> Any:
    """The array, with a check of each block. It must precede a rechunk, which hides faults."""
    if array.name in _trusted:
        return array
    foreign.check(f"a block of {name}", array._meta, "block")
    axes = tuple(range(array.ndim))
    return da.blockwise(
        partial(_guard, op, name, array.dtype),
        axes,
        *(array, axes),
        *(ArrayChunkShapeDep(array.chunks), axes),
        meta=array._meta,
        align_arrays=False,
        token="checked",
    )


def _guard(op: str, name: str, dtype: np.dtype[Any], block: Any, shape: tuple[int, ...]) -> Any:
    if type(block) is np.ndarray and block.shape == shape and block.dtype == dtype:
        return block
    return blaming(_conformed, op)(name, dtype, block, shape)


def _conformed(name: str, dtype: np.dtype[Any], block: Any, shape: tuple[int, ...]) -> Any:
    foreign.check(f"a block of {name}", block, "block")
    block = np.asarray(block) if given.is_scalar(block) else given.as_array("block", block)
    if block.shape != shape:
        raise ShapeError(
            f"a block of {name} has shape {block.shape}, and its chunks say {shape};"
            " give the right `chunks` or `shape` where the array is made"
        )
    actual, declared = dtypes.name_of(block.dtype), dtypes.name_of(dtype)
    if actual == declared:
        return block
    kinds = dtypes.KIND.get(actual, "T") + dtypes.KIND.get(declared, "T")
    if "T" not in kinds and (kinds[0] != "c" or kinds[1] == "c"):
        cast = quiet().run(block.astype, dtype)
        # Dask's own functions may give wider floats than they declare, so those may be rounded.
        if kinds[1] in "fc":
            is_kept = quiet().run(lambda: np.isfinite(cast) == np.isfinite(block))
        else:
            is_kept = (cast == block) & (cast.astype(block.dtype) == block)
        if is_kept.all():
            return cast
    raise DTypeError(
        f"a block of {name} is {actual}, and does not fit the array's dtype, {declared};"
        f" declare the right one with {name}.map_blocks(lambda block: block, dtype='{block.dtype}')"
    )
