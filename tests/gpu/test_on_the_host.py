"""Runs the tests that need a GPU without one, in a process in which `cupy` is the stand-in.

The dispatcher, the backend and the CUDA source are the real ones. This says nothing of the driver,
of streams, of CUDA's math library or of speed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++"
)


@pytest.fixture(scope="module")
def names():
    """What the real CuPy offers. The stand-in then refuses all else."""
    try:
        import cupy
    except ImportError:
        return ""
    return " ".join({*dir(cupy), *dir(cupy.ndarray)})


@pytest.fixture
def run(names, tmp_path):
    def run(*arguments, **settings):
        environment = os.environ | settings
        paths = [str(Path(__file__).with_name("stand_in")), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        environment["OPSMITH_CACHE_DIR"] = str(tmp_path)
        environment["STAND_IN_NAMES"] = names
        # A sanitizer's report goes straight to the descriptor, which must stay uncaptured.
        options = ["-q", "--capture=sys", "-p", "no:cacheprovider", "-m", "gpu and not slow"]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *options, *arguments],
            cwd=ROOT,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[:4000]
        assert re.search(r"\d+ passed", done.stdout), done.stdout

    return run


def sanitizers():
    paths = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libubsan.so")
    ]
    if not all(map(os.path.isabs, paths)):
        pytest.skip("g++ has no sanitizers")
    checks = "address,alignment,bounds,bool,shift,signed-integer-overflow,float-cast-overflow"
    flags = f"-fsanitize={checks},integer-divide-by-zero -fno-sanitize-recover=all"
    return {
        # Guarding the stack too would slow every compile.
        "STAND_IN_FLAGS": f"{flags} --param=asan-stack=0 --param=asan-globals=0",
        "LD_PRELOAD": " ".join(paths),
        "ASAN_OPTIONS": "detect_leaks=0",
    }


def test_the_kernels_under_sanitizers(run):
    run("tests/gpu/test_kernels.py", **sanitizers())


def test_the_row_kernels_under_sanitizers(run):
    run("tests/gpu/test_rows.py", **sanitizers())


def test_cuts_and_joins_under_sanitizers(run):
    run("tests/gpu/test_pieces.py", **sanitizers())


def test_drawn_formulas_under_sanitizers(run):
    run("tests/formula/test_drawn_formulas.py", **sanitizers())


def test_the_backend(run):
    run("tests/gpu/test_backend.py")


def test_the_bodies_in_which_cupy_differs_from_numpy(run):
    run("tests/ops/test_scans.py", "tests/ops/test_searching.py", "tests/gpu/test_waits.py")


def test_strings(run):
    run("tests/gpu/test_strings.py", *map(str, ROOT.glob("generated/tests/test_strings_*.py")))


def test_paddles_cases(run):
    run("tests/gpu/test_paddle_cases.py")


def test_the_generated_tests_for_one_dtype(run):
    # `test_rows.py` has the two families that would cost the most compiles.
    run("generated/tests", "-k", "gpu-float16 and matches_the_reference and not (norm or softmax)")


@pytest.mark.slow
def test_all_the_generated_tests(run):
    run("generated/tests", **sanitizers())
