"""Runs one case on the GPU: every contestant on the same values, checked and then timed."""

import sys
from collections.abc import Sequence
from functools import partial

import cupy

from benchmarks import contestants, race
from benchmarks.cases import Case
from benchmarks.contestants import OURS, Call, Contestant, cupy_arrays
from benchmarks.gpu import clocks

# These do other work than the case's, so they have no result to check.
_YARDSTICKS = ("copy", "ufunc")


def run(case: Case, peers: Sequence[str], clock: clocks.Clock, torch_device: str) -> race.Result:
    entrants = {name: _entrant(name, torch_device) for name in peers if name not in _YARDSTICKS}
    try:
        ways, read, written = race.checked(case, entrants | {OURS: _entrant(OURS, torch_device)})
        if "copy" in peers:
            ways["copy"] = [_copy(read + written)]
        if "ufunc" in peers:
            x = cupy.asarray(case.data()[0])
            ways["ufunc"] = [partial(cupy.add, x, x)]
        return race.Result(case.name, clocks.medians(ways, clock))
    except Exception as error:  # One broken case should not cost the rest of the run.
        return race.failure(case, error)


def release_memory() -> None:
    """Neither library can use what the other's pool holds."""
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _entrant(name: str, torch_device: str) -> Contestant:
    if name == "cupy":
        return cupy_arrays
    return contestants.OnDevice(contestants.load(name), "gpu" if name == OURS else torch_device)


def _copy(moved: int) -> Call:
    """A copy reads and writes each byte, so one of half the size moves as many."""
    source, target = (cupy.ones(moved // 2, "uint8") for _ in range(2))
    return partial(target.data.copy_from_device_async, source.data, source.nbytes)
