"""The generated tests pass a right op, and fail a wrong one."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from opsmith_codegen.cli import main

RIGHT = Path(__file__).with_name("specs")

# Each op is named for its fault. One example is right, so that only drawn calls can find most.
WRONG = """
defaults:
  inputs: [x]
  dtypes: [float32]
  examples: [{args: {x: [0.0, 0.0]}, out: [0.0, 0.0]}]
ops:
  - {name: formula, formula: x * sigmoid(1.01 * x), reference: x / (1 + np.exp(-x))}
  - {name: formula_at_a_tie, inputs: [x, y], formula: x <= y, reference: x < y, examples: []}
  - {name: formula_in_a_half, dtypes: [float16], formula: 1.05 * x, reference: x}
  - {name: formula_nan, formula: sqrt(x), reference: np.sqrt(abs(x))}
  - {name: formula_no_reference, formula: x + 1}
  - name: formula_branch
    attrs: {flip: {type: bool, default: false}}
    formula: x
    reference: -x if flip else x
  - {name: body, infer_meta: same(x), body: abs(x), reference: x}
  - {name: body_dtype, infer_meta: same(x), body: x.astype("float64")}
  - {name: body_raises, infer_meta: same(x), body: x.no_such_method()}
  - {name: body_warns, infer_meta: same(x), body: "__import__('warnings').warn('old') or x + 0"}
  - name: body_needs_contiguous
    infer_meta: same(x)
    body: x.ravel("K").reshape(x.shape)
    examples: [{args: {x: [[0.0, 0.0], [0.0, 0.0]]}, out: [[0.0, 0.0], [0.0, 0.0]]}]
  - name: body_fails_when_empty
    infer_meta: same(x)
    body: x + 0 * x.max()
    reference: x
  - name: body_writes_its_input
    infer_meta: same(x)
    body: xp.negative(x, out=x)
    reference: -x
  - name: body_keeps_its_result
    infer_meta: same(x)
    setup: kept = {}
    body: xp.negative(x, out=kept.setdefault(x.shape, xp.empty(x.shape, x.dtype)))
  - {name: rule, infer_meta: "resized(x, 0, 3)", body: x + 0}
  - {name: rule_dtype, infer_meta: "same(x, 'int32')", body: x + 0}
  - {name: rule_when_empty, infer_meta: "Meta([max(n, 1) for n in x.shape], x.dtype)", body: x + 0}
  - {name: rule_of_a_formula, infer_meta: "same(x, 'bool')", formula: x}
  - name: example_does_not_raise
    formula: x
    examples: [{args: {x: [1.0]}, raises: ShapeError}]
"""


def outcomes(specs, out):
    """Each op's outcomes, from pytest as a user would run it, and the whole report."""
    assert main(["gen", "--specs", str(specs), "--out", str(out), "--package", "mine"]) == 0
    options = [
        "-q",
        "-rA",
        "--tb=line",
        "-Werror",
        "-k",
        "cpu or refuse or pytorch",
        "-p",
        "no:cacheprovider",
    ]
    command = [sys.executable, "-m", "pytest", *options, "tests"]
    report = subprocess.run(command, cwd=out, capture_output=True, text=True, check=False).stdout
    found = {}
    for outcome, op, test in re.findall(r"^([A-Z]+) tests/test_(\w+)\.py(\S*)", report, re.M):
        found.setdefault(op, []).append((outcome, test))
    return found, report


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrong")
    (folder / "wrong.yaml").write_text(WRONG)
    return outcomes(folder / "wrong.yaml", folder / "out")[0]


@pytest.mark.parametrize("name", re.findall(r"name: (\w+)", WRONG))
def test_a_wrong_op_fails(wrong, name):
    assert "FAILED" in {outcome for outcome, _ in wrong[name]}


def test_a_written_input_is_reported_as_that(wrong):
    failed = [test for outcome, test in wrong["body_writes_its_input"] if outcome == "FAILED"]
    assert (
        failed
        == [
            "::test_inputs_are_unchanged_and_not_aliased[cpu-float32]",
            "::test_pytorch_takes_it_as_a_custom_op",
        ][: 1 + bool(find_spec("torch"))]
    )


@pytest.mark.parametrize("file", ["formulas.yaml", "bodies.yaml"])
def test_right_ops_pass(file, tmp_path):
    found, report = outcomes(RIGHT / file, tmp_path)
    assert set(found) == set(re.findall(r"name: (\w+)", (RIGHT / file).read_text()))
    failures = [line for line in report.splitlines() if line.startswith(("FAILED", "ERROR", "E "))]
    assert not failures, "\n".join(failures)
