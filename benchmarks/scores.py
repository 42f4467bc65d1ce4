"""From times to ratios, and from ratios to whether a target is met."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.cases import Suite, Target
from benchmarks.contestants import OURS
from benchmarks.race import Result


class Score(NamedTuple):
    case: str
    peer: str | None
    ratio: float | None
    over_floor: float | None


class Verdict(NamedTuple):
    target: str
    value: float
    met: bool


def score(suite: Suite, result: Result) -> Score:
    ours = result.seconds.get(OURS)
    rated = [name for name in result.seconds if name not in (OURS, *suite.unrated)]
    peer = min(rated, key=result.seconds.__getitem__, default=None)
    ratio = result.seconds[peer] / ours if peer and ours else None
    return Score(result.case, peer, ratio, ours / result.floor if ours and result.floor else None)


def verdicts(target: Target, scores: Sequence[Score]) -> list[Verdict]:
    rated = [(each.ratio, each.over_floor) for each in scores if each.ratio]
    found = []
    if rated and target.mean:
        wording, credited = f"geometric mean {target.mean:g}x", []
        for ratio, over_floor in rated:
            at_floor = target.or_floor and over_floor and over_floor <= target.or_floor
            credited.append(max(ratio, target.mean) if at_floor else ratio)
        if target.or_floor:
            wording += f", where a case within {target.or_floor - 1:.0%} of the floor earns that"
        mean = round(geometric_mean(credited), 9)  # The mean of twos must not fall short of two.
        found.append(Verdict(wording, mean, mean >= target.mean))
    if rated and target.least:
        least = min(ratio for ratio, _ in rated)
        found.append(Verdict(f"no case below {target.least:g}x", least, least >= target.least))
    return found
