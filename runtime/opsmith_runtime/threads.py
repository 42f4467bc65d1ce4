"""How many threads a CPU kernel may use."""

import ctypes
import operator
import os

from opsmith_runtime import environment

MAX_THREADS = 256


def set_num_threads(count: int) -> None:
    """Let CPU kernels use up to `count` threads, the caller's included. Results do not change."""
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    wanted.value = count


def get_num_threads() -> int:
    """The most threads that a CPU kernel uses."""
    return wanted.value


def _initial() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return environment.whole_number("OPSMITH_NUM_THREADS", min(cores, MAX_THREADS), 1, MAX_THREADS)


# Native code reads this word.
wanted = ctypes.c_int64(_initial())
# And these: the addresses of `omp_get_max_threads` and `GOMP_parallel`, to use that library's team.
openmp = (ctypes.c_int64 * 2)()
# OpenMP's threads do not survive a fork, and it would wait for them.
os.register_at_fork(after_in_child=lambda: ctypes.memset(openmp, 0, ctypes.sizeof(openmp)))
