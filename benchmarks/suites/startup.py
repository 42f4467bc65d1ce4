"""What a user waits for before the first result, and the memory that a call needs."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.arrays import M, array
from benchmarks.cases import Case
from benchmarks.contestants import ours
from benchmarks.suites.rows import LARGE, MEDIUM, weighted

_IMPORT_MS, _COLD_MS, _CACHED_MS, _EXTRA_MB = 30, 1500, 500, 8

_FIRST_CALLS = [
    Case("swiglu", array(M), array(M)),
    Case("gelu", array(M, dtype="float64")),
    Case("less_than", MEDIUM, MEDIUM),
    Case("split", MEDIUM, 4, 1),
    Case("softmax", MEDIUM),
    weighted("layer_norm", MEDIUM),
]
_LARGE_CALLS = [
    Case("swiglu", array(16 * M), array(16 * M)),
    Case("swiglu", LARGE, array(4096, 4096, view="transposed")),
    Case("gelu", array(16 * M, dtype="float16")),
    Case("equal_all", *[array(16 * M, seed=0)] * 2),
    Case("softmax", LARGE),
    Case("softmax", LARGE, axis=0),
    Case("var", LARGE),
]


@dataclass(frozen=True)
class Check:
    case: str
    unit: str
    limit: float | None = None
    value: float | None = None
    failure: str | None = None

    @property
    def met(self) -> bool | None:
        return None if self.value is None or self.limit is None else self.value <= self.limit


def run(name_part: str) -> list[Check]:
    done = []
    with tempfile.TemporaryDirectory(prefix="opsmith-bench-") as scratch:
        for check, measure in _checks(scratch):
            if name_part not in check.case:
                continue
            print(f"startup: {check.case}", file=sys.stderr, flush=True)
            try:
                done.append(replace(check, value=measure()))
            except subprocess.CalledProcessError as error:
                done.append(replace(check, failure=str(error)))
    return done


def _checks(scratch: str) -> Iterator[tuple[Check, Callable[[], float]]]:
    yield Check("import numpy", "ms"), partial(_import, "pass", "import numpy")
    after_numpy = partial(_import, "import numpy")
    yield (
        Check("import opsmith, after numpy", "ms", _IMPORT_MS),
        partial(after_numpy, "import opsmith"),
    )
    # The package is lazy, so this shows what its import has put off.
    one_op = "from opsmith import swiglu"
    yield Check(f"{one_op}, after numpy", "ms"), partial(after_numpy, one_op)
    for case in filter(ours.find, _FIRST_CALLS):
        call = partial(_probe, "first_call", case, tempfile.mkdtemp(dir=scratch))
        yield Check(f"first call, cold: {case.name}", "ms", _COLD_MS), call
        yield Check(f"first call, cached: {case.name}", "ms", _CACHED_MS), partial(_cached, call)
    for case in filter(ours.find, _LARGE_CALLS if sys.platform == "linux" else ()):
        peak = partial(_probe, "extra_memory", case, scratch)
        yield Check(f"memory beyond the output: {case.name}", "MB", _EXTRA_MB), peak


def _import(before: str, statement: str) -> float:
    timed = f"t = time.perf_counter(); {statement}; print((time.perf_counter() - t) * 1e3)"
    command = [sys.executable, "-c", f"import time; {before}; {timed}"]
    return min(float(subprocess.check_output(command)) for _ in range(5))


def _cached(first_call: Callable[[], float]) -> float:
    """The better of two, of which the first fills the cache if the cold check was left out."""
    return min(first_call(), first_call())


def _probe(name: str, case: Case, cache: str) -> float:
    command = [sys.executable, "-m", "benchmarks.probes", name]
    environment = os.environ | {"OPSMITH_CACHE_DIR": cache}
    return float(subprocess.check_output(command, input=pickle.dumps(case), env=environment))
