"""The command: `python -m benchmarks.gpu [SUITE ...]`."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import machine, report
from benchmarks.contestants import OURS
from benchmarks.gpu import suites
from opsmith_runtime import DeviceError, backends

_TORCH_PEERS = ("torch", "compile")


def main() -> int:
    options = _options()
    try:
        cupy = backends.named("gpu").xp
    except DeviceError as error:
        sys.exit(f"the gpu benchmarks cannot run: {error}")
    machine.tune()
    facts = _describe(cupy)
    absent = _absent_peers(options.torch_device)
    facts |= {f"Left out, {peer}": why for peer, why in absent.items()}
    print(report.machine(facts), flush=True)

    record: dict[str, Any] = {"machine": facts, "suites": {}}
    races = suites.races(8, 16) if options.tiny else suites.races()
    for name in options.suites or races:
        for section in _run(name, races[name], absent, options):
            if name not in record["suites"]:
                print(f"\n## {name}")
            print(f"\n{section.text}", flush=True)
            record["suites"].setdefault(name, []).append(section.record)
        if options.json:
            options.json.write_text(json.dumps(record, indent=1) + "\n")
    if not record["suites"]:
        sys.exit(f"no case has {options.filter!r} in its name")
    return int(any(table["failed"] for tables in record["suites"].values() for table in tables))


def _run(
    name: str, suite: suites.Race, absent: dict[str, str], options: argparse.Namespace
) -> Iterator[report.Section]:
    from benchmarks.gpu import clocks, race  # Not before CuPy is known to be there.

    tables = [table for table in suite.tables if not absent.keys() & table.peers]
    peers = list(dict.fromkeys(peer for table in tables for peer in table.peers))
    cases = [case for case in tables[0].cases if options.filter in case.name]
    results = []
    for number, case in enumerate(cases, 1):
        print(f"{name} {number}/{len(cases)}: {case.name}", file=sys.stderr, flush=True)
        results.append(race.run(case, peers, getattr(clocks, suite.clock), options.torch_device))
        race.release_memory()
    for table in tables if results else ():
        shown = (OURS, *table.peers)
        narrowed = [
            replace(result, seconds={k: v for k, v in result.seconds.items() if k in shown})
            for result in results
        ]
        yield report.ratios(table, table.peers, narrowed)


def _describe(cupy: Any) -> dict[str, str]:
    runtime = cupy.cuda.runtime
    properties = runtime.getDeviceProperties(runtime.getDevice())
    memory = properties["totalGlobalMem"] / 2**30
    major, minor = divmod(runtime.driverGetVersion() // 10, 100)
    gpu = f"{properties['name'].decode()}, {memory:.0f} GiB, driver for CUDA {major}.{minor}"
    return {"GPU": f"{gpu}, CuPy {cupy.__version__}"} | machine.describe()


def _absent_peers(device: str) -> dict[str, str]:
    """The peers that cannot run, and why."""
    try:
        import torch
    except (ImportError, OSError) as error:
        return dict.fromkeys(_TORCH_PEERS, f"PyTorch did not import ({error})")
    if device == "cuda" and not torch.cuda.is_available():
        return dict.fromkeys(_TORCH_PEERS, "this PyTorch cannot use the GPU")
    try:
        torch.compile(lambda x: x + 1, fullgraph=True)(torch.ones(8, device=device))
    except Exception as error:  # It needs Triton and a C compiler, and fails in many ways without.
        return {"compile": f"torch.compile does not work here ({error}".splitlines()[0] + ")"}
    return {}


def _options() -> argparse.Namespace:
    names = list(suites.races())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description="Times opsmith on a GPU. Tables go to stdout, progress to stderr.",
        epilog="The exit status is 1 if a case fails or results disagree, not for a missed target.",
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(names)}")
    parser.add_argument("--filter", default="", metavar="TEXT", help="only cases named with this")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--tiny", action="store_true", help="tiny arrays, to check that it runs")
    parser.add_argument(
        "--torch-device", choices=("cuda", "cpu"), default="cuda", help="cpu, to check that it runs"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in names]:
        parser.error(f"{', '.join(unknown)}: not among {', '.join(names)}")
    return options


if __name__ == "__main__":
    sys.exit(main())
