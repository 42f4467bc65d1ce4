"""`make test-gpu` and `make bench-gpu`, as far as they can go without a GPU."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which("g++") and shutil.which("make")),
    reason="needs Linux, g++ and make",
)


def make(*arguments, **settings):
    command = ["make", f"PYTHON={sys.executable}", *arguments]
    environment = os.environ | settings
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("target", ["test-gpu", pytest.param("bench-gpu", marks=pytest.mark.slow)])
def test_a_command_fails_without_a_gpu(target):
    pytest.importorskip("cupy")  # Or make would install it.
    done = make(target, CUDA_VISIBLE_DEVICES="")
    assert done.returncode
    assert "cannot run: CuPy finds no usable GPU" in done.stderr


def test_a_python_without_the_packages_gets_a_venv():
    assert "pip install" in make("--dry-run", "--always-make", "PYTHON=false", "test-gpu").stdout


@pytest.mark.parametrize(
    "chosen", ["pieces --filter unstack", pytest.param("", marks=pytest.mark.slow, id="all")]
)
def test_the_benchmarks_run_on_the_stand_in(chosen, tmp_path):
    done = make(
        "bench-gpu",
        f"ARGS={chosen} --tiny --json {tmp_path / 'results.json'}",
        PYTHONPATH=str(Path(__file__).with_name("stand_in")),
        OPSMITH_CACHE_DIR=str(tmp_path),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    suites = json.loads((tmp_path / "results.json").read_text())["suites"]
    assert all(table["targets"] for tables in suites.values() for table in tables)
