"""opsmith: the standard library, and packages generated from the benchmarks' own specs."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import opsmith
from benchmarks.cases import Case
from benchmarks.contestants import Call

_ROOT = Path(__file__).parents[2]
_SPECS = {
    "benchmark_formulas": _ROOT / "benchmarks/formulas.yaml",
    "wide_formulas": _ROOT / "benchmarks/wide.yaml",
    "gallery": _ROOT / "examples/gallery/specs/ops.yaml",
}


def to_numpy(result: Any) -> np.ndarray:
    return np.asarray(opsmith.to_device(result, "cpu"))


def find(case: Case) -> Callable[..., Any] | None:
    """The case's function, if there is one."""
    homes = [name for name, spec in _SPECS.items() if f"name: {case.op}\n" in spec.read_text()]
    package = _generated(homes[0]) if homes else opsmith
    return getattr(getattr(package, "vjp", None) if case.gradient else package, case.op, None)


def prepare(case: Case, data: list[np.ndarray], device: str = "cpu") -> list[Call]:
    function = find(case)
    assert function is not None
    place = partial(opsmith.to_device, device=device)
    out = {"out": place(np.ones_like(data[0]))} if case.into else {}
    forward = partial(function, *case.arguments(map(place, data)), **case.attrs, **out)
    if not case.gradient:
        return [forward]
    cotangents = list(map(place, case.cotangents(forward()[0])))

    def both_ways() -> tuple[Any, Any]:
        outputs, pullback = forward()
        return outputs, pullback(*cotangents)

    return [both_ways]


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    # Kept until exit, because a package loads its ops on first use.
    return tempfile.TemporaryDirectory(prefix="opsmith-bench-")


@cache
def _generated(package: str) -> ModuleType:
    out = str(Path(_folder().name, package))
    flags = ["--specs", str(_SPECS[package]), "--out", out, "--package", package]
    command = [sys.executable, "-m", "opsmith_codegen", "gen", *flags]
    subprocess.run(command, check=True, capture_output=True)
    sys.path.append(out)
    return import_module(package)
