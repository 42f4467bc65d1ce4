"""The lower bounds in pyproject.toml are true."""

import os
import subprocess
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())

CALLS = """
import dask.array as da, ml_dtypes, numpy as np, torch
import mine, opsmith

x = np.linspace(-3, 3, 40_000).reshape(200, 200)
softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
np.testing.assert_allclose(mine.softmax(x), softmax)
np.testing.assert_allclose(opsmith.vjp.square(x)[1](x)[0], 2 * x * x)
assert opsmith.relu(np.array([-1, 2], ml_dtypes.bfloat16)).tolist() == [0, 2]

lazy = opsmith.var(opsmith.softmax(da.from_array(x, 70)), axis=1)
np.testing.assert_allclose(lazy.compute(), softmax.var(1))

tensor = torch.tensor(x, requires_grad=True)
loss = torch.compile(lambda t: opsmith.square(t).sum(), backend="aot_eager", fullgraph=True)
loss(tensor).backward()
np.testing.assert_allclose(tensor.grad, 2 * x)
"""


def lowest(text):
    requirement = Requirement(text)
    (bound,) = (each.version for each in requirement.specifier if each.operator == ">=")
    requirement.specifier &= f"=={bound}"
    return str(requirement)


@pytest.mark.slow
def test_the_lowest_versions_generate_and_call(tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program, *arguments):
        command = [tmp_path / "venv/bin" / program, *arguments]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    extras = SETTINGS["project"]["optional-dependencies"]
    wanted = [*SETTINGS["build-system"]["requires"], *SETTINGS["project"]["dependencies"]]
    wanted += [*extras["dask"], *extras["torch"]]
    run("pip", "install", "--no-compile", *map(lowest, wanted))
    run("pip", "install", "--no-deps", "--no-build-isolation", ROOT)
    run("pip", "check")
    run("opsmith", "gen", "--specs", ROOT / "specs", "--out", ".", "--package", "mine")
    run("python", "-c", CALLS)
