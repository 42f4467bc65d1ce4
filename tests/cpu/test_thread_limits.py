"""How many threads there are, when something else has set a limit."""

import os

import pytest
from tests.processes import run

from opsmith_runtime import cores

# Eight cores, whatever the machine has.
PRELUDE = """
import os, sys
from opsmith_runtime import cores
cores.usable = lambda: 8
"""


def printed(script, **environment):
    return run(PRELUDE + script, **{"OMP_NUM_THREADS": "", "OPSMITH_NUM_THREADS": ""} | environment)


@pytest.mark.parametrize(
    ("openmp", "own", "expected"),
    [("1", "", 1), ("3,2", "", 3), ("64", "", 8), ("0", "", 8), ("many", "", 8), ("1", "5", 5)],
)
def test_openmp_s_variable_is_a_limit_unless_ours_is_set(openmp, own, expected):
    script = "import opsmith; print(opsmith.get_num_threads())"
    assert printed(script, OMP_NUM_THREADS=openmp, OPSMITH_NUM_THREADS=own) == str(expected)


@pytest.mark.parametrize("imports", ["opsmith, threadpoolctl", "threadpoolctl, opsmith"])
def test_threadpoolctl_sets_a_limit_unless_the_user_chose_a_number(imports):
    script = f"""
import {imports}
for chosen in (None, 5):
    if chosen:
        opsmith.set_num_threads(chosen)
    with threadpoolctl.threadpool_limits(1):
        print(opsmith.get_num_threads())
    print(opsmith.get_num_threads())
print(type(threadpoolctl.__loader__).__name__)
"""
    assert printed(script).split() == ["1", "8", "1", "5", "SourceFileLoader"]


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_a_limited_call_starts_no_thread():
    script = """
import importlib.util, numpy as np, opsmith
assert importlib.util.find_spec("threadpoolctl") and "threadpoolctl" not in sys.modules
from threadpoolctl import threadpool_limits
for limit in (1, 3):
    with threadpool_limits(limit, "opsmith"):
        before = len(os.listdir("/proc/self/task"))
        opsmith.silu(np.zeros(1 << 20))
        print(len(os.listdir("/proc/self/task")) - before)
"""
    assert printed(script).split() == ["0", "2"]


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b:c", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "500000 100000"}, 3),
        ("0::/a", {"b/cpu.max": "100000 100000"}, 8),
        ("3:cpuset:/\n2:cpu,cpuacct:/a\n0::/", version_1("cpu/a", 400_000), 4),
        ("2:cpu,cpuacct:/docker/1f2e", version_1("cpu", 200_000), 2),
        ("1:cpu:/", version_1("cpu", -1), 8),
        (None, {}, 8),
    ],
)
def test_a_cgroup_s_quota_limits_the_cores(tmp_path, monkeypatch, memberships, files, expected):
    for name, content in (files | ({"self": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "self")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    assert cores.usable() == expected
