"""Runs our kernels on PyTorch's threads, which spin after its ops and would hold up ours."""

import ctypes
from contextlib import suppress

import torch

from opsmith_runtime import threads


def share() -> None:
    # A library's handle also finds the symbols of those that it needs.
    with suppress(OSError, AttributeError):  # This PyTorch has no OpenMP, or another kind.
        library = ctypes.CDLL(torch._C.__file__)
        functions = library.omp_get_max_threads, library.GOMP_parallel
        threads.openmp[:] = [ctypes.cast(each, ctypes.c_void_p).value or 0 for each in functions]
