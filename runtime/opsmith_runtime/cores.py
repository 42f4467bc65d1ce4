"""How many cores the process can keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable() -> int:
    """Those of its affinity mask, or fewer if a cgroup's quota pays for fewer."""
    affinity = getattr(os, "sched_getaffinity", None)
    return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """In cores, rounded up: that of the process's own cgroup, and those of the groups above it."""
    try:
        memberships = os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:  # Version 2.
            root, files = _CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = _CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(path.lstrip("/"))
        # A container may be told the host's path, and have only its own group, as the root.
        for each in (group, *group.parents):
            with suppress(OSError):
                quota, period = " ".join((root / each / f).read_text() for f in files).split()
                if quota not in ("max", "-1"):
                    yield math.ceil(int(quota) / int(period))
