"""Measurements that need a process of their own: `python -m benchmarks.probes NAME < case`."""

import pickle
import re
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.arrays import Array, leaves
from benchmarks.cases import Case
from benchmarks.contestants import ours


def first_call(case: Case) -> float:
    """Milliseconds to load the op, get its kernel and run it."""
    data = case.data()
    start = time.perf_counter()
    ours.prepare(case, data)[0]()
    return (time.perf_counter() - start) * 1e3


def extra_memory(case: Case) -> float:
    """Megabytes by which a call's peak resident memory exceeds its outputs. Linux only."""
    (call,) = ours.prepare(case, case.data())
    # A smaller call compiles the kernel, and leaves no large scratch block for this one to reuse.
    smaller = Case(case.op, *(_shortened(arg) for arg in case.args), **case.attrs)
    _held = ours.prepare(smaller, smaller.data())[0]()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _status("VmRSS")
    outputs = call()
    return (_status("VmHWM") - before - sum(each.nbytes for each in leaves(outputs))) / 1e6


def _shortened(arg: object) -> object:
    if isinstance(arg, Array) and len(arg.shape) == 2:
        return replace(arg, shape=(256, 256))
    return replace(arg, shape=(256 * 256,)) if isinstance(arg, Array) else arg


def _status(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


if __name__ == "__main__":
    probe = {"first_call": first_call, "extra_memory": extra_memory}[sys.argv[1]]
    print(probe(pickle.load(sys.stdin.buffer)))
