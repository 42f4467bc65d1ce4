"""Links the shared native code, as one module."""

import sysconfig
from functools import cache

import numpy as np

from opsmith_runtime.backends.cpu.llvm.functions import Module
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.support import (
    cpython,
    entries,
    pieces,
    pool,
    recycler,
    signals,
    tile_copy,
    tiles,
)
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.errors import DeviceError

NO_PARAMS = np.empty(0, np.int64)

_EXPORTS = (
    "launch",
    "shortcut",
    "stopped",
    "tile_task",
    "pieces_task",
    *(f"recycled_{name}" for name in recycler.FUNCTIONS),
)


def _emit(module: Module) -> None:
    for part in (signals, pool, entries, tile_copy, tiles, pieces, recycler):
        part.emit(module)


@cache
def address(name: str) -> int:
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise DeviceError("CPU kernels rely on the GIL, and this Python is a free-threaded build")
    imports = cpython.IMPORTS | pool.IMPORTS | recycler.IMPORTS | signals.IMPORTS
    return link("support", _emit, _EXPORTS, imports)[name]


def launcher(task: int, chunks: int, words: list[int]) -> Function:
    """A function of the packed params and some arrays, which runs a task's chunks on them."""
    return cpython.builtin(address("launch"), [*entries.Launch(task, chunks), *words])  # type: ignore[no-any-return]
