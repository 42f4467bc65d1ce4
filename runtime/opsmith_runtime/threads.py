"""How many threads a CPU kernel may use."""

import ctypes
import operator
import os

from opsmith_runtime import cores, environment

MAX_THREADS = 256


def set_num_threads(count: int) -> None:
    """Let CPU kernels use up to `count` threads, the caller's included. Results do not change."""
    global _chosen
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    wanted.value = _chosen = count


def get_num_threads() -> int:
    """The most threads that a CPU kernel uses."""
    return wanted.value


def limit(count: int) -> None:
    """Follow a limit that is meant for every library, up to the number that the user chose."""
    most = _chosen or _cores
    wanted.value = min(count, most) if count > 0 else most


def _openmp_limit() -> int:
    """The variable has a number for each level of nesting. A wrong one is OpenMP's to report."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


_cores = min(cores.usable(), MAX_THREADS)
# 0 until the user chooses.
_chosen = environment.whole_number("OPSMITH_NUM_THREADS", 0, 1, MAX_THREADS)
# Native code reads this word.
wanted = ctypes.c_int64()
limit(_chosen or _openmp_limit())
# And these: the addresses of `omp_get_max_threads` and `GOMP_parallel`, to use that library's team.
openmp = (ctypes.c_int64 * 2)()
# OpenMP's threads do not survive a fork, and it would wait for them.
os.register_at_fork(after_in_child=lambda: ctypes.memset(openmp, 0, ctypes.sizeof(openmp)))
