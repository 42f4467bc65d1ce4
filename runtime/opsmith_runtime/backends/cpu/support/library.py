"""Links the shared native code, as one module."""

from functools import cache

from opsmith_runtime.backends.cpu.llvm.functions import Module
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.support import (
    cpython,
    entries,
    pieces,
    pool,
    recycler,
    tile_copy,
    tiles,
)

_EXPORTS = ("launch", "shortcut", "tile_task", "pieces_task", "recycled_malloc", "recycled_free")


def _emit(module: Module) -> None:
    for part in (pool, entries, tile_copy, tiles, pieces, recycler):
        part.emit(module)


@cache
def address(name: str) -> int:
    imports = cpython.IMPORTS | pool.IMPORTS | recycler.IMPORTS
    return link("support", _emit, _EXPORTS, imports)[name]
