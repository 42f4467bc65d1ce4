"""Runs our kernels on PyTorch's threads, which spin after its ops and would hold up ours."""

import ctypes
from contextlib import suppress
from pathlib import Path

import torch

from opsmith_runtime import threads

# Linux's `PF_FORKNOEXEC`, and the place of the flags among the fields after the process's name.
_FORKED, _FLAGS = 0x40, 6


def _is_forked() -> bool:
    """The kernel knows, even of a fork that came before this package was imported."""
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    return bool(int(fields[_FLAGS]) & _FORKED)


def share() -> None:
    """Not in a forked child, where OpenMP would wait for ever for the threads of the parent."""
    with suppress(OSError, AttributeError):  # This is not Linux, or PyTorch has no GNU OpenMP.
        if not _is_forked():
            # A library's handle also finds the symbols of those that it needs.
            library = ctypes.CDLL(torch._C.__file__)
            functions = library.omp_get_max_threads, library.GOMP_parallel
            threads.openmp[:] = [ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions]
