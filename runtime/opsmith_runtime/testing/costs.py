"""Whether a row may grow further. Nothing says what a spec's code costs, so that is measured.

A cost in proportion to the length stays far below these limits, and one in its square soon passes
them: a reference may well build `np.eye(n)`.
"""

import time
import timeit
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_REFERENCE_SECONDS, _REFERENCE_BYTES = 0.05, 32 << 20
_OP_SECONDS = 0.002
# By this length a square shows. Beyond it, to time an op would take another kernel each time.
_TELLING_LENGTH = 4099


def is_light(reference: Callable[[], bool], length: int) -> bool:
    """Whether a reference gives an answer, in little time and memory."""
    start = time.thread_time()
    if not reference() or time.thread_time() - start > _REFERENCE_SECONDS:
        return False
    if length != _TELLING_LENGTH or tracemalloc.is_tracing():
        return True
    tracemalloc.start()
    try:
        reference()
        return tracemalloc.get_traced_memory()[1] <= _REFERENCE_BYTES
    finally:
        tracemalloc.stop()


def is_quick(op: Callable[[], Any], length: int) -> bool:
    """The first call may compile, and any may be held up, so one quick call of a few will do."""
    with suppress(Exception):  # If it should not have raised, the test of the call says so.
        return length != _TELLING_LENGTH or any(
            timeit.timeit(op, number=1) < _OP_SECONDS for _ in range(5)
        )
    return True
