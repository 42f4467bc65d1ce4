"""Killed, out of disk or run twice at once, `gen` leaves a tree that the next run repairs."""

import signal

import pytest
from tests.processes import finish, run, start

GEN = """
from opsmith_codegen.cli import main
status = main(["gen", "--package", "mine", *sys.argv[2:]])
"""

# Dies just before the nth time that a file is moved into place or removed.
KILLED = """
import itertools, os, signal, sys
steps = itertools.count(1)
def die(event, arguments):
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith("generated"):
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die)
"""

# A write stops partway through a file, as on a full disk.
FULL = """
import resource, sys
sys.dont_write_bytecode, sys.stderr = True, sys.stdout
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
"""


def spec(names, factor):
    line = "- {{name: {}, inputs: [x], dtypes: [float32], formula: {} * x, reference: x}}\n"
    return "".join(line.format(name, factor) for name in names)


@pytest.fixture
def wanted(project):
    """The files of a spec that has gained, changed and lost an op since the last `gen`."""
    project.write(spec("ab", 2))
    project.gen()
    project.write(spec("bc", 3))
    project.gen("--out", "fresh")
    return project.files(project.root / "fresh")


@pytest.mark.parametrize("step", [1, 4, 8, 12])
def test_the_next_run_repairs_what_a_killed_one_left(project, wanted, step):
    with start(KILLED + GEN, step) as process:
        assert process.wait() == -signal.SIGKILL
    assert project.gen("--check").status == 1
    assert project.gen().status == 0
    assert project.files() == wanted


def test_a_failed_write_names_the_file_and_leaves_none_cut_short(project, wanted):
    before = project.files()
    message, status = run(FULL + GEN + "print(status)", 600).splitlines()
    assert message.startswith("opsmith: cannot write generated/") and status == "1"
    for name, content in project.files().items():
        assert content in (before.get(name), wanted.get(name))
    assert project.gen().status == 0
    assert project.files() == wanted


def test_two_runs_at_once_take_turns(project):
    names = [f"op{number}" for number in range(40)]
    project.write(spec(names, 2))
    script = f"import sys\n{GEN}sys.exit(status)"
    summaries = [finish(process) for process in [start(script), start(script)]]
    assert sorted("up to date" in summary for summary in summaries) == [False, True]
    assert project.gen("--check").status == 0
