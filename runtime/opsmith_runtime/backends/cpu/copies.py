"""Copies, cuts and joins large arrays on all threads."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from opsmith_runtime.backends.cpu import launches
from opsmith_runtime.backends.cpu.llvm.values import bits_dtype
from opsmith_runtime.backends.cpu.support import library, pieces
from opsmith_runtime.backends.protocol import Elementwise, Function, parts
from opsmith_runtime.formula.lowering import identity
from opsmith_runtime.strides import Strides


def exchange(whole: Any, arrays: Sequence[Any], axis: int, *, joins: bool) -> None:
    """Copy the arrays into their places in `whole` if `joins`, or else out of them."""
    if whole.flags.c_contiguous and all(array.flags.c_contiguous for array in arrays):
        rows = math.prod(whole.shape[:axis])
        chunks, words = pieces.plan(rows, [array.nbytes // rows for array in arrays], joins=joins)
        launch = library.launcher(library.address("pieces_task"), chunks, words)
        launch(library.NO_PARAMS, whole, np.fromiter(arrays, object, len(arrays)))
        return
    for part, array in zip(parts(whole, axis, arrays), arrays, strict=True):
        assign(*((part, array) if joins else (array, part)))


def assign(target: Any, source: Any) -> None:
    """Of arrays of one dtype."""
    if not target.flags.writeable:
        raise ValueError("assignment destination is read-only")
    source = source.copy() if np.may_share_memory(target, source) else source
    source = source if source.shape == target.shape else np.broadcast_to(source, target.shape)
    if target.size:
        copy = _copier(target.shape, target.itemsize, source.strides, target.strides)
        copy(library.NO_PARAMS, source, target)


@lru_cache(maxsize=1024)
def _copier(shape: tuple[int, ...], itemsize: int, source: Strides, target: Strides) -> Function:
    """As bits, so that one kernel serves all dtypes of a size."""
    return launches.elementwise(
        Elementwise(identity(bits_dtype(itemsize)), shape, [source, target])
    )
