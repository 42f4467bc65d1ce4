"""Times contestants in turns, so that a machine's drift reaches all of them alike."""

import statistics
import time
import timeit
from collections.abc import Mapping, Sequence

from benchmarks.contestants import Call

_ROUNDS = 3
_TURN = 0.05
_PAUSE = 0.025  # The last contestant's worker threads spin for a while before they sleep.
_SAMPLE = 2e-4  # Short calls are timed in batches of about this long.
_HOPELESS = 4


def best_medians(ways: Mapping[str, Sequence[Call]]) -> dict[str, float]:
    """Each contestant's seconds a call. The first round picks the fastest of its ways."""
    best: dict[str, float] = {}
    chosen: dict[str, Call] = {}
    for name, calls in ways.items():
        times = [_turn(call) for call in calls]
        best[name] = min(times)
        chosen[name] = calls[times.index(best[name])]
    for _ in range(_ROUNDS - 1):
        for name, call in chosen.items():
            # One call that outlasts a turn, far behind most others, is not worth repeating.
            if best[name] < max(_TURN, _HOPELESS * statistics.median(best.values())):
                best[name] = min(best[name], _turn(call))
    return best


def _turn(call: Call) -> float:
    time.sleep(_PAUSE)
    timer = timeit.Timer(call)
    # The first call wakes the workers, and refills the caches and the allocator's free lists.
    first = timer.timeit(1)
    if first > 4 * _TURN:
        return first
    number, samples = 1, []
    deadline = time.perf_counter() + _TURN
    while time.perf_counter() < deadline or (len(samples) < 3 and first < _TURN):
        samples.append(timer.timeit(number) / number)
        number = max(1, int(_SAMPLE / samples[-1]))
    return statistics.median(samples)
