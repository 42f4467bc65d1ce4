"""Runs one case: every contestant on the same values, checked and then timed."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from benchmarks import agreement, contestants, floor, timing
from benchmarks.arrays import leaves
from benchmarks.cases import Case
from benchmarks.contestants import OURS, Call, Contestant, ours


@dataclass(frozen=True)
class Result:
    """A case with no `seconds` was skipped, unless it has a `failure`."""

    case: str
    seconds: dict[str, float] = field(default_factory=dict)
    floor: float | None = None
    failure: str | None = None


class Disagreement(Exception):
    """Two contestants gave different results."""


def run(case: Case, peers: Sequence[str], *, even_without_us: bool) -> Result:
    names = [peer for peer in peers if peer not in case.without]
    try:
        if ours.find(case):
            names.append(OURS)
        elif not (even_without_us and names):
            return Result(case.name)
        ways, read, written = checked(case, {name: contestants.load(name) for name in names})
        if read + written >= floor.LEAST_BYTES:
            ways["floor"] = floor.ways(read, written)
        seconds = timing.best_medians(ways)
    except Exception as error:  # One broken case should not cost the rest of a long run.
        return failure(case, error)
    least = seconds.pop("floor", None)
    return Result(case.name, seconds, least)


def failure(case: Case, error: Exception) -> Result:
    if not isinstance(error, Disagreement):
        traceback.print_exception(error)
    return Result(case.name, failure=f"{type(error).__name__}: {error}".splitlines()[0])


def checked(
    case: Case, entrants: Mapping[str, Contestant]
) -> tuple[dict[str, list[Call]], int, int]:
    """Each entrant's ways, whose results agree; then the bytes that the case reads and writes."""
    data = case.data()
    ways: dict[str, list[Call]] = {}
    expected: list[np.ndarray] = []
    for name, contestant in entrants.items():
        ways[name] = contestant.prepare(case, data)
        for call in ways[name]:
            result = [contestant.to_numpy(each) for each in leaves(call())]
            if not expected:
                # With `out=`, a later call would write over it.
                expected = [each.copy() for each in result] if case.into else result
            elif how := agreement.difference(result, expected):
                raise Disagreement(f"{name} against {next(iter(entrants))}: {how}")
    return ways, *_bytes_moved(case, data, expected)


def _bytes_moved(case: Case, data: list[np.ndarray], result: list[np.ndarray]) -> tuple[int, int]:
    """The least that must be read and written: each input and each result, once."""
    read = sum(each.viewed(base).nbytes for each, base in zip(case.arrays, data, strict=True))
    if case.gradient:  # The outputs come before the gradients, and each has a cotangent.
        variables = sum("float" in each.dtype for each in case.arrays)
        read += sum(each.nbytes for each in result[:-variables])
    return read, sum(each.nbytes for each in result)
