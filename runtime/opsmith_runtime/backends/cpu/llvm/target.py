"""The processor that kernels are compiled for."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from opsmith_runtime.errors import DeviceError


class Target(NamedTuple):
    name: str
    features: str
    register_bytes: int
    fma: bool
    converts_float16: bool


_LEVELS = {
    "x86-64": Target("x86-64", "", 16, fma=False, converts_float16=False),
    "x86-64-v2": Target("x86-64-v2", "", 16, fma=False, converts_float16=False),
    "x86-64-v3": Target("x86-64-v3", "", 32, fma=True, converts_float16=True),
}


def is_x86() -> bool:
    return str(llvm.get_process_triple()).startswith("x86_64")


@cache
def target() -> Target:
    """This machine's processor, or the older level that `OPSMITH_CPU` names."""
    host = _host()
    level = os.environ.get("OPSMITH_CPU")
    if not level:
        return host
    usable = [
        name
        for name, known in _LEVELS.items()
        if is_x86() and known.register_bytes <= host.register_bytes
    ]
    if level not in usable:
        raise DeviceError(f"OPSMITH_CPU is {level!r}; this machine can run {usable}")
    return _LEVELS[level]


def _host() -> Target:
    name, has = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    if not is_x86():
        return Target(name, has.flatten(), 16, fma=True, converts_float16=True)
    width = 64 if has.get("avx512f") else 32 if has.get("avx2") else 16
    return Target(name, has.flatten(), width, bool(has.get("fma")), bool(has.get("f16c")))
