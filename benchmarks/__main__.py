"""The command: `python -m benchmarks [SUITE ...]`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from benchmarks import chart, machine, race, report
from benchmarks.contestants import PEERS
from benchmarks.suites import (
    copies,
    fused,
    gradients,
    indexed,
    layouts,
    out_of_core,
    pytorch,
    rows,
    small,
    standard,
    startup,
    strings,
    wide,
)

RACES = {
    "fused": fused.SUITE,
    "layouts": layouts.SUITE,
    "small": small.SUITE,
    "copies": copies.SUITE,
    "rows": rows.SUITE,
    "gradients": gradients.SUITE,
    "standard": standard.SUITE,
    "indexed": indexed.SUITE,
    "wide": wide.SUITE,
    "strings": strings.SUITE,
}
BRIDGES = {"pytorch": pytorch, "dask": out_of_core}
SUITES = (*RACES, *BRIDGES, "startup")


def main() -> int:
    options = _options()
    machine.tune()
    record: dict[str, Any] = {"machine": machine.describe(), "suites": {}}
    print(report.machine(record["machine"]), flush=True)
    for name in options.suites or SUITES:
        section = _run(name, options)
        if section is None:
            continue
        print(f"\n## {name}\n\n{section.text}", flush=True)
        record["suites"][name] = section.record
        if options.json:
            options.json.write_text(json.dumps(record, indent=1) + "\n")
        if options.chart:
            options.chart.write_text(chart.svg(record["suites"]))
    if not record["suites"]:
        sys.exit(f"no case has {options.filter!r} in its name")
    return int(any(suite["failed"] for suite in record["suites"].values()))


def _run(name: str, options: argparse.Namespace) -> report.Section | None:
    if name == "startup":
        checks = startup.run(options.filter)
        return report.limits(checks) if checks else None
    if bridge := BRIDGES.get(name):
        timed = bridge.run(options.filter)
        return report.ratios(bridge.SUITE, bridge.PEERS, timed) if timed else None
    suite = RACES[name]
    peers = [peer for peer in suite.peers if peer in options.peers]
    cases = [case for case in suite.cases if options.filter in case.name]
    results = []
    for number, case in enumerate(cases, 1):
        print(f"{name} {number}/{len(cases)}: {case.name}", file=sys.stderr, flush=True)
        results.append(race.run(case, peers, even_without_us=options.check_peers))
    return report.ratios(suite, peers, results) if results else None


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times opsmith beside its peers. Tables go to stdout, progress to stderr.",
        epilog="The exit status is 1 if a case fails or results disagree, not for a missed target.",
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--filter", default="", metavar="TEXT", help="only cases named with this")
    parser.add_argument(
        "--peers",
        type=lambda text: [] if text == "none" else text.split(","),
        default=list(PEERS),
        metavar="A,B",
        help=f"of {','.join(PEERS)}; or none",
    )
    parser.add_argument(
        "--check-peers", action="store_true", help="run the peers even on ops that opsmith lacks"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios, as SVG")
    options = parser.parse_args()
    for chosen, known in ((options.suites, SUITES), (options.peers, PEERS)):
        if unknown := [name for name in chosen if name not in known]:
            parser.error(f"{', '.join(unknown)}: not among {', '.join(known)}")
    return options


if __name__ == "__main__":
    sys.exit(main())
