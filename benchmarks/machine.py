"""The hardware, the libraries and the settings that the figures belong to."""

import ctypes
import os
import platform
import re
from importlib import metadata
from pathlib import Path

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_LIBRARIES = ("opsmith", "llvmlite", "numpy", "scipy", "torch", "jax", "paddlepaddle")
_SETTINGS = ("THP_MEM_ALLOC_ENABLE", "OPSMITH_NUM_THREADS", "OPSMITH_CPU")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune() -> None:
    """Gives the peers their best. PyTorch reads its settings once, so this comes before it."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # No workers beside the timings.
    if platform.libc_ver()[0] == "glibc":
        # By default glibc moves these with what ran before, and may unmap a temporary after every
        # call. With huge pages, that makes PyTorch several times slower on arrays of a few MB.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def describe() -> dict[str, str]:
    model = _found("/proc/cpuinfo", r"model name\s*: (.*)") or platform.machine()
    vectors = [
        flag for flag in ("avx2", "avx512f", "sve") if _found("/proc/cpuinfo", rf" ({flag})\s")
    ]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    huge_pages = _found("/sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)\]") or "unknown"
    versions = [f"{name} {version}" for name in _LIBRARIES if (version := _version(name))]
    return {
        "Processor": ", ".join([model, f"{CORES} cores", *vectors]),
        "Memory": f"{memory:.0f} GiB, huge pages: {huge_pages}",
        "System": f"{platform.system()} {platform.release()}, Python {platform.python_version()}",
        "Libraries": ", ".join(versions),
        "Settings": ", ".join(f"{key}={os.environ[key]}" for key in _SETTINGS if key in os.environ),
    }


def _found(path: str, pattern: str) -> str | None:
    match = re.search(pattern, Path(path).read_text()) if Path(path).exists() else None
    return match[1] if match else None


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
