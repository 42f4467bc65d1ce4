"""Results as Markdown, and as records for JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks import scores
from benchmarks.cases import Suite
from benchmarks.contestants import OURS
from benchmarks.race import Result
from benchmarks.suites.startup import Check


class Section(NamedTuple):
    text: str
    record: dict[str, Any]


def machine(facts: Mapping[str, str]) -> str:
    lines = [f"- {key}: {value}" for key, value in facts.items()]
    legend = "A ratio is the fastest peer's time over opsmith's: above 1, opsmith is faster."
    return "\n".join(["# Benchmarks", "", *lines, "", legend])


def ratios(suite: Suite, peers: Sequence[str], results: Sequence[Result]) -> Section:
    timed = [(result, scores.score(suite, result)) for result in results if result.seconds]
    rated = [score for _, score in timed if score.ratio]
    verdicts = scores.verdicts(suite.target, rated)
    failed = {result.case: result.failure for result in results if result.failure}
    skipped = [result.case for result in results if not result.seconds and not result.failure]

    rows = [
        {"case": result.case}
        | {name: _time(result.seconds.get(name)) for name in (OURS, *peers)}
        | {"fastest peer": score.peer or "", "ratio": _factor(score.ratio)}
        | {"floor": _time(result.floor), "over floor": _factor(score.over_floor)}
        for result, score in timed
    ]
    notes = []
    mean = geometric_mean(score.ratio for score in rated) if rated else None
    worst = min(rated, key=lambda score: score.ratio, default=None)
    if worst:
        notes.append(f"Geometric mean {mean:.2f}x; minimum {worst.ratio:.2f}x ({worst.case}).")
    notes += [
        f"Target {_met(each.met)}: {each.target} (is {each.value:.2f}x)." for each in verdicts
    ]
    partial = len(rated) < len(suite.cases) or len(peers) < len(suite.peers)
    if verdicts and partial:
        notes.append(
            f"A partial run: {len(rated)} of {len(suite.cases)} cases, "
            f"{len(peers)} of {len(suite.peers)} peers."
        )
    if skipped:
        ops = dict.fromkeys(case.split()[0] for case in skipped)
        notes.append(f"Skipped {len(skipped)} case(s) that opsmith lacks: {', '.join(ops)}.")
    record = {
        "cases": [asdict(result) | score._asdict() for result, score in timed],
        "geometric_mean": mean,
        "minimum": worst.ratio if worst else None,
        "targets": [each._asdict() for each in verdicts],
        "partial": partial,
        "skipped": skipped,
        "failed": failed,
    }
    return Section(_blocks(suite.about, _table(rows), _notes(notes, failed)), record)


def limits(checks: Sequence[Check]) -> Section:
    rows = [
        {
            "case": each.case,
            "measured": "" if each.value is None else f"{each.value:.1f} {each.unit}",
            "limit": "" if each.limit is None else f"{each.limit:g} {each.unit}",
            "target": "" if each.met is None else _met(each.met),
        }
        for each in checks
    ]
    failed = {each.case: each.failure for each in checks if each.failure}
    record = {"cases": [asdict(each) | {"met": each.met} for each in checks], "failed": failed}
    return Section(_blocks("Each in fresh processes.", _table(rows), _notes([], failed)), record)


def _blocks(*blocks: str) -> str:
    return "\n\n".join(block for block in blocks if block)


def _notes(notes: Sequence[str], failed: Mapping[str, str]) -> str:
    failures = [f"**FAILED** {case}: {why}" for case, why in failed.items()]
    return "\n".join(f"- {note}" for note in (*notes, *failures))


def _table(rows: Sequence[Mapping[str, str]]) -> str:
    """Aligned, and without its empty columns."""
    columns = []
    for number, title in enumerate(rows[0] if rows else ()):
        cells = [row[title] for row in rows]
        if any(cells):
            width = max(map(len, [title, *cells]))
            pad, rule = (str.rjust, "-" * (width - 1) + ":") if number else (str.ljust, "-" * width)
            columns.append([pad(cell, width) for cell in (title, rule, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (seconds * 1e6, "us") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{(value < 10) + (value < 100)}f} {unit}"


def _factor(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _met(met: bool) -> str:
    return "met" if met else "**missed**"
