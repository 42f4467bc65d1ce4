"""Seconds a call, on the device or on the host.

CuPy and PyTorch both default to CUDA's default stream, so CuPy's events time either.
"""

import statistics
import timeit
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import cupy

from benchmarks.contestants import Call

Clock: TypeAlias = Callable[[Call], float]

_ROUNDS = 5
_DEVICE_SECONDS = 0.02
# Few enough that the driver's queue never fills, which would make the host wait for the device.
_MOST_CALLS = 200


def device(call: Call) -> float:
    once = _between_events(call, 1)
    return _between_events(call, max(1, int(min(_MOST_CALLS, _DEVICE_SECONDS / max(once, 1e-6)))))


def host(call: Call) -> float:
    call()
    cupy.cuda.get_current_stream().synchronize()
    return timeit.timeit(call, number=_MOST_CALLS) / _MOST_CALLS


def medians(ways: Mapping[str, Sequence[Call]], clock: Clock) -> dict[str, float]:
    """The time of each contestant's fastest way. They take turns, so that drift reaches all."""
    rounds = [
        {name: min(map(clock, calls)) for name, calls in ways.items()} for _ in range(_ROUNDS)
    ]
    return {name: statistics.median(each[name] for each in rounds) for name in ways}


def _between_events(call: Call, number: int) -> float:
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    # This keeps the device busy while the host launches the first call that counts.
    call()
    start.record()
    for _ in range(number):
        call()
    end.record()
    end.synchronize()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3 / number
