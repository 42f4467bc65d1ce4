"""`opsmith gen`: its settings, `--check`, and which files it may touch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

DOUBLE = "- {name: double, inputs: [x], dtypes: [float32], formula: 2 * x, reference: x + x}\n"
NEGATE = "- {name: negate, inputs: [x], dtypes: [float32], formula: -x, reference: 0 - x}\n"


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_gen_writes_a_package_its_tests_and_its_docs(project):
    project.write(DOUBLE)
    assert project.gen().status == 0
    assert {"mine/__init__.py", "tests/test_double.py", "docs/README.md"} <= project.files().keys()


def test_the_committed_package_is_what_any_run_generates(tmp_path):
    flags = ["--specs", ROOT / "specs", "--out", ROOT / "generated", "--package", "opsmith"]
    for seed in ("1", "2"):
        command = [sys.executable, "-m", "opsmith_codegen", "gen", "--check", *flags]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)


def test_the_output_depends_on_neither_the_order_of_ops_nor_the_folder(project):
    project.write(DOUBLE + NEGATE)
    project.gen()
    project.write(NEGATE + DOUBLE)
    project.gen("--specs", project.root / "specs", "--out", "else/where")
    assert project.files(project.root / "else/where") == project.files()


def test_only_changed_files_are_written(project):
    project.write(DOUBLE + NEGATE)
    project.gen()
    for path in times(project.out):
        os.utime(path, ns=(0, 0))
    project.write(DOUBLE.replace("2 * x", "x * 2") + NEGATE)
    project.gen()
    assert {path.stem for path, time in times(project.out).items() if time} == {"double"}


def test_a_change_of_the_same_size_within_a_second_is_not_hidden_by_bytecode(project):
    script = "import mine, numpy; print(mine.double(numpy.float32(1)))"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    for factor in (2, 3):
        project.write(DOUBLE.replace("2 *", f"{factor} *"))
        project.gen()
        for path in project.out.rglob("*.py"):
            os.utime(path, (1e9, 1e9))
        command = [sys.executable, "-c", script]
        assert float(subprocess.check_output(command, cwd=project.out, env=environment)) == factor


@pytest.mark.parametrize(
    ("change", "state"),
    [
        (lambda project: project.write(DOUBLE.replace("2 *", "3 *") + NEGATE), "double.py: stale"),
        (lambda project: project.write(DOUBLE), "negate.py: left over"),
        (lambda project: (project.out / "mine/infer.py").unlink(), "infer.py: missing"),
    ],
)
def test_check_names_what_is_stale_and_writes_nothing(project, change, state):
    project.write(DOUBLE + NEGATE)
    project.gen()
    assert project.gen("--check").status == 0
    change(project)
    before = project.files()
    outcome = project.gen("--check")
    assert (outcome.status, project.files()) == (1, before)
    assert state in outcome.errors
    assert project.gen().status == project.gen("--check").status == 0


def test_check_creates_no_folder(project):
    project.write(DOUBLE)
    assert project.gen("--check").status == 1
    assert not project.out.exists()


def test_a_removed_op_leaves_no_file(project):
    project.write(DOUBLE + NEGATE)
    project.gen()
    project.write(DOUBLE)
    project.gen()
    assert not [name for name, text in project.files().items() if b"negate" in name.encode() + text]


def test_files_of_the_user_are_left_alone(project):
    project.write(DOUBLE + NEGATE)
    project.gen()
    own = {
        "mine/extra.py": b"x = 1\n",
        "docs/ops/logo.png": b"\x89PNG\xff\x00",
        "tests/test_copy.py": project.files()["tests/test_negate.py"],
        "notes.txt": b"",
    }
    for name, content in own.items():
        (project.out / name).write_bytes(content)
    project.write(DOUBLE)
    assert project.gen().status == project.gen("--check").status == 0
    assert own.items() <= project.files().items()


@pytest.mark.parametrize("name", ["tests/conftest.py", "mine/__init__.py", "docs", "mine/_ops"])
def test_a_file_in_the_way_stops_gen_before_it_writes(project, name):
    project.write(DOUBLE)
    (project.out / name).parent.mkdir(parents=True)
    (project.out / name).write_text("mine")
    outcome = project.gen()
    assert (outcome.status, project.files()) == (1, {name: b"mine"})
    assert name in outcome.errors


def test_a_link_is_not_written_through(project):
    project.write(DOUBLE)
    project.gen()
    link, target = project.out / "mine/infer.py", project.root / "kept.py"
    link.rename(target)
    link.symlink_to(target)
    assert project.gen().status == 1


def test_another_packages_files_are_not_overwritten(project):
    project.write(DOUBLE)
    project.gen()
    before = project.files()
    assert project.gen("--package", "other").status == 1
    assert project.files() == before


def test_settings_are_found_from_a_subfolder_and_flags_override_them(project, monkeypatch):
    project.write(DOUBLE, "deep/er/ops.yml")
    project.write("not: [yaml", ".hidden.yaml")
    Path("pyproject.toml").write_text('[tool.opsmith]\npackage = "named"\nout = "build"\n')
    monkeypatch.chdir("specs/deep")
    assert project.run("gen").status == project.run("gen", "--out", "here").status == 0
    assert (project.root / "build/named/__init__.py").exists()
    assert Path("here/named/__init__.py").exists()


def test_flags_suffice_whatever_pyproject_holds(project):
    project.write(DOUBLE)
    Path("pyproject.toml").write_text("not toml")
    assert project.gen("--specs", "specs/ops.yaml", "--out", "a folder/ü").status == 0


@pytest.mark.parametrize(
    ("toml", "flags", "message"),
    [
        ("", [], "--package NAME"),
        ("", ["--package", "my-ops"], "not a name"),
        ("", ["--package", "../up"], "not a name"),
        ("", ["--package", "tests"], "reserved"),
        ("", ["--package", "math"], "reserved"),
        ("", ["--package", "mine", "--specs", "nowhere"], "no spec file or folder"),
        ("", ["--package", "mine", "--out", "pyproject.toml"], "pyproject.toml"),
        ("not toml", [], "pyproject.toml"),
        ("tool = 3", [], "--package NAME"),
        ("[tool.opsmith]\npackge = 'a'", [], "did you mean 'package'"),
        ("[tool.opsmith]\npackage = 3", [], "must be a string"),
    ],
)
def test_a_wrong_setting_gets_one_line(project, toml, flags, message):
    project.write(DOUBLE)
    Path("pyproject.toml").write_text(toml)
    outcome = project.run("gen", *flags)
    assert outcome.status == 1 and not project.out.exists()
    assert message in outcome.errors and outcome.errors.count("\n") == 1


def test_an_op_that_no_test_checks_is_named(project):
    project.write(DOUBLE + NEGATE.replace(", reference: 0 - x", ""))
    outcome = project.gen()
    assert outcome.status == 0
    assert "negate has no reference" in outcome.errors and "double" not in outcome.errors


def test_gen_runs_no_code_of_a_spec(project):
    project.write("""
        - name: f
          inputs: [x]
          dtypes: [float32]
          setup: open("ran", "w")
          infer_meta: open("ran", "w")
          body: open("ran", "w")
          reference: open("ran", "w")
          examples: [{args: {x: 1}, out: 1}]
    """)
    assert project.gen().status == 0
    assert not Path("ran").exists()
