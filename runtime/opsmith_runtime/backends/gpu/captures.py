"""Keeps the memory that a captured CUDA graph uses from going back to CuPy's pool.

A graph writes to the same addresses at every launch. CuPy tells nobody which graph is being
captured or when it is dropped, so that memory is kept until the process ends.
"""

from typing import Any

import cupy

from opsmith_runtime.backends.protocol import Function

_kept: list[Any] = []


def keeping_memory(run: Function) -> Function:
    current_stream = cupy.cuda.get_current_stream

    def run_keeping(*arguments: Any) -> Any:
        stream = current_stream()
        # The null stream cannot be captured, and asking it fails while another one is.
        if stream.ptr and stream.is_capturing():
            return _captured(run, arguments)
        return run(*arguments)

    return run_keeping


def _captured(run: Function, arguments: tuple[Any, ...]) -> Any:
    allocate = cupy.cuda.get_allocator()
    # With `using_allocator`, a caller such as the PyTorch bridge has chosen the memory's owner.
    is_chosen = cupy.cuda.memory._get_thread_local_allocator() is not None
    if is_chosen or not isinstance(getattr(allocate, "__self__", None), cupy.cuda.MemoryPool):
        return run(*arguments)

    def allocate_and_keep(size: int) -> Any:
        memory = allocate(size)
        _kept.append(memory)
        return memory

    with cupy.cuda.using_allocator(allocate_and_keep):
        return run(*arguments)
