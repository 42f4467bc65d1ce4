"""The packages in `examples/` generate, pass their own tests, and run as their READMEs show."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from opsmith_codegen.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(path.parent for path in ROOT.glob("examples/*/pyproject.toml"))

pytestmark = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)


def test_an_example_passes_its_generated_tests(example, tmp_path, monkeypatch, capsys):
    copy = shutil.copytree(example, tmp_path / "copy", ignore=shutil.ignore_patterns("generated"))
    monkeypatch.chdir(copy)
    assert main(["gen"]) == 0
    assert capsys.readouterr().err == ""
    readme = Path("README.md").read_text()
    Path("test_session.txt").write_text(re.search(r"```pycon\n(.*?)```", readme, re.DOTALL)[1])
    chosen = "session or (cpu and (float32 or example))"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", chosen], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout

    assert main(["list", "--json"]) == 0
    ops = {op["name"] for op in json.loads(capsys.readouterr().out)}
    assert ops == set(re.findall(r"^\| `(\w+)`", readme, re.MULTILINE))


def test_an_example_needs_the_opsmith_of_this_clone(example):
    (requirement,) = WheelBuilder(str(example)).metadata.core.dependencies
    assert requirement.replace(" ", "") == f"opsmith@{ROOT.as_uri()}"
