"""A new user's way, outside the checkout: install, `init`, `make`, and ship a wheel."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = ["pyproject.toml", "README.md", "LICENSE", ".gitignore"]
SOURCE_FOLDERS = ["codegen", "runtime", "generated/opsmith", "templates"]
INHERITED = {"PYTHONPATH", "MAKEFLAGS", "MAKELEVEL", "MFLAGS", "PYTEST_ADDOPTS"}
USE = """
import myops
out, pullback = myops.vjp.softclip([0.0, 100.0], limit=2.0)
print(out, pullback([1.0, 1.0])[0], myops.__file__)
"""


def run(*command, cwd):
    # Compiling every module of NumPy and Numba ahead would take most of an install's time.
    settings = {"PYTHON": sys.executable, "PIP_COMPILE": "0"}
    inherited = {k: v for k, v in os.environ.items() if k not in INHERITED and k[:4] != "GIT_"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(requirement, folder):
    """The commands of a new environment, which has one requirement and what that needs."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--quiet", requirement, cwd=folder)
    return folder / "bin"


def started(source, project):
    """The requirements of a project, which an opsmith from some source starts."""
    tools = installed(source, project.parent / "tools")
    run(tools / "opsmith", "init", project.name, cwd=project.parent)
    return tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]


def check_that_it_builds_and_ships(project):
    assert "myops: 1 op(s) in generated; up to date" in run("make", "gen", cwd=project)
    assert " passed" in run("make", "test", cwd=project)
    run("make", "wheel", cwd=project)
    (wheel,) = (project / "dist").iterdir()
    clean = installed(wheel, project.parent / "clean")
    assert run(clean / "python", "-c", USE, cwd=clean).startswith(
        f"[0. 2.] [1.00000000e+00 1.48803039e-43] {clean.parent}/lib"
    )


@pytest.fixture
def home(tmp_path):
    """A folder with spaces in its path, removed afterwards since environments are large."""
    (home := tmp_path / "my home").mkdir()
    yield home
    shutil.rmtree(home)


@pytest.fixture
def git_url(home):
    """A repository with the working tree's sources, and its one commit."""
    clone = home / "a clone"
    for name in SOURCE_FOLDERS:
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in SOURCES:
        shutil.copy(ROOT / name, clone)
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=0"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Start"]):
        run(*git, *arguments, cwd=clone)
    return f"git+{clone.as_uri()}", run("git", "rev-parse", "HEAD", cwd=clone).strip()


def test_from_a_wheel_to_a_wheel_of_ones_own(home):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home / "dist", cwd=ROOT)
    (wheel,) = (home / "dist").iterdir()
    assert started(wheel, home / "myops") == [f"opsmith @ {wheel.as_uri()}"]
    check_that_it_builds_and_ships(home / "myops")


def test_a_project_needs_the_commit_that_started_it(home, git_url):
    url, commit = git_url
    with_host = url.replace(":///", "://localhost/")
    assert started(url, home / "myops") == [f"opsmith @ {with_host}@{commit}"]


@pytest.mark.slow
def test_from_a_git_url_to_a_wheel_of_ones_own(home, git_url):
    started(git_url[0], home / "myops")
    check_that_it_builds_and_ships(home / "myops")
