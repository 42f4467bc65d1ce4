"""The commands beside `gen`, and what editors and tracebacks get."""

import json
import os
import signal
import subprocess
import sys
import traceback
import zipfile
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from tests.processes import run

import opsmith
from opsmith_codegen.cli import main
from opsmith_codegen.outputs.editors import json_schema
from opsmith_codegen.problems import SourceFile
from opsmith_codegen.spec.tree import documents

ROOT = Path(__file__).parents[2]

SPEC = """\
- name: twice
  aliases: [double]
  doc: Größer.
  inputs: [x]
  dtypes: [float32, float64]
  formula: 2 * x
  reference: x + x
- name: head
  inputs: [x]
  attrs: {count: int}
  infer_meta: |
    if count < 0:
        raise AttrError("count is negative")
    return resized(x, 0, count)
  backends:
    cpu:
      dtypes: [integer]
      setup: |
        def checked(count):

            return 1 // count * 0 + count
      body: |

        size = checked(count)
        return x[:size]
  examples: [{args: {x: [1, 2], count: 1}, out: [1]}]
"""
COMMAND = "import sys; from opsmith_codegen.cli import main; sys.exit(main(sys.argv[1:]))"


@pytest.fixture
def mine(project):
    project.write(SPEC)
    (project.root / "pyproject.toml").write_text('[tool.opsmith]\npackage = "mine"\n')
    return project


def test_list_shows_each_ops_dtypes_by_backend(mine):
    assert mine.run("list").output.splitlines() == [
        "op              gradient  cpu               gpu",
        "head            -         integer           -",
        "twice (double)  yes       float32, float64  float32, float64",
    ]
    head, twice = json.loads(mine.run("list", "--json").output)
    assert (head["gradient"], twice["kernels"][1]["dtypes"]) == (None, ["float32", "float64"])


def test_show_has_the_signature_the_gradient_and_the_source(mine):
    shown = mine.run("show", "double").output
    for text in (
        "twice(x, *, out=None) -> out",
        "derived from the formula",
        "\n2 * x\n",
        "def twice(",
    ):
        assert text in shown
    assert json.loads(mine.run("show", "head", "--json").output)["spec"] == "specs/ops.yaml:8:3"
    assert mine.run("show", "twise") == (
        1,
        "",
        "opsmith: there is no op 'twise'; did you mean 'twice'?\n",
    )


def test_text_that_the_locale_lacks_is_escaped(mine):
    assert "Gr\\xf6\\xdfer." in run(COMMAND, "show", "twice", PYTHONIOENCODING="ascii")


def test_bench_times_small_and_large_calls_of_a_current_package(mine):
    assert "stale" in mine.run("bench").errors
    mine.gen()
    small, large, *others = json.loads(run(COMMAND, "bench", "twice", "--json"))
    assert [row["inputs"].split()[-1] for row in others] == ["strided", "transposed"]
    assert small["speedup"] == small["reference_seconds"] / small["seconds"]
    assert np.prod(json.loads(large["inputs"].removeprefix("float32"))) > 500_000
    assert run(COMMAND, "bench", "head").splitlines()[1].split()[-2:] == ["-", "-"]


def test_bench_enlarges_an_example_of_single_numbers(mine):
    mine.write(SPEC.replace("reference: x + x", "examples: [{args: {x: 1.0}, out: 2.0}]"))
    mine.gen()
    _, large, *_ = json.loads(run(COMMAND, "bench", "twice", "--json"))
    assert np.prod(json.loads(large["inputs"].removeprefix("float32"))) > 500_000


@pytest.mark.slow
@pytest.mark.parametrize("bench", ["[]", "[{x: [n, n]}]"])
def test_bench_and_warm_give_an_input_its_draw(mine, bench):
    mine.write(f"""
        - name: rising
          inputs: {{x: {{draw: np.sort(x)}}}}
          dtypes: [float32]
          infer_meta: same(x)
          body: |
            assert (xp.diff(x) >= 0).all()
            return x + 0
          examples: [{{args: {{x: [1.0, 2.0, 3.0]}}, out: [1.0, 2.0, 3.0]}}]
          bench: {bench}
    """)
    mine.gen()
    _, large, *_ = json.loads(run(COMMAND, "bench", "rising", "--json"))
    assert np.prod(json.loads(large["inputs"].removeprefix("float32"))) > 500_000
    assert run(COMMAND, "warm", "--backend", "cpu").startswith("1 ")


def test_after_warm_a_call_and_its_gradient_compile_nothing(mine):
    mine.gen()
    cache = mine.root / "cache"
    assert run(COMMAND, "warm", "twice", "--backend", "cpu", OPSMITH_CACHE_DIR=cache).startswith(
        "2 "
    )
    before = set(cache.iterdir())
    script = """
        import sys; sys.path.append("generated")
        import mine, numpy as np
        print(mine.vjp.twice(np.ones(77))[1](np.ones(77))[0][0], mine.twice(np.float32([1]))[0])
    """
    assert run(script, OPSMITH_CACHE_DIR=cache) == "2.0 2.0"
    assert set(cache.iterdir()) == before


def test_watch_outlives_a_mistake_and_follows_each_change(mine):
    command = [sys.executable, "-m", "opsmith_codegen", "gen", "--watch"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as watcher:

        def save(text):
            Path("draft").write_text(text)
            os.replace("draft", "specs/ops.yaml")

        def wait_for(text):
            assert any(text in line for line in watcher.stdout)

        try:
            wait_for("2 op(s)")
            save(SPEC.replace("2 * x", "2 * y"))
            wait_for("unknown name 'y'")
            save(SPEC[: SPEC.index("- name: head")])
            wait_for("1 op(s)")
        finally:
            watcher.send_signal(signal.SIGINT)
    assert watcher.returncode == 0
    assert not (mine.out / "mine/_ops/head.py").exists()


def test_init_overwrites_nothing_and_never_names_opsmith_alone(project):
    assert project.run("init", "my-ops", "--opsmith", ROOT).status == 0
    made = project.files(project.root / "my-ops")
    assert f'["opsmith @ {ROOT.as_uri()}"]' in made["pyproject.toml"].decode()
    assert "generated/my_ops/_ops/softclip.py" in made
    assert "already there" in project.run("init", "my-ops", "--opsmith", ROOT).errors
    assert project.files(project.root / "my-ops") == made
    assert "choose one with --package" in project.run("init", "3d").errors
    assert not (project.root / "3d").exists()


@pytest.mark.parametrize("name", ["numba", "pytest", "yaml", "opsmith"])
def test_a_new_package_may_not_hide_one_that_it_needs(project, name):
    assert "reserved" in project.run("init", name, "--opsmith", ROOT).errors


def test_a_project_installs_if_generated_is_ignored_or_still_to_come(project):
    def built(version):
        (wheel,) = WheelBuilder(str(root)).build(directory=str(project.root), versions=[version])
        with zipfile.ZipFile(wheel) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    root = project.root / "myops"
    project.run("init", root, "--opsmith", ROOT)
    (root / ".gitignore").write_text("generated/\n")
    assert "myops/_ops/softclip.py" in built("standard")
    (root / "generated").rename(root / "gone")
    (path,) = [text for name, text in built("editable").items() if name.endswith(".pth")]
    assert Path(path.decode().strip()) == root / "generated"


def test_a_project_can_override_extend_and_add_templates(mine):
    templates = {
        "index.md.j2": "{% include 'opsmith/index.md.j2' %}Ours.\n",
        "package/names.py.j2": "NAMES = {{ ops | map(attribute='name') | list }}\n",
        "docs/c/{op}.h.j2": "void {{ package }}_{{ op.name }}(void);\n",
    }
    for name, text in templates.items():
        (path := mine.root / "own" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert mine.gen("--templates", "own").status == 0
    files = mine.files()
    assert files["docs/README.md"].endswith(b" |\nOurs.\n")
    assert files["mine/names.py"].endswith(b"\nNAMES = ['head', 'twice']\n")
    assert files["docs/c/head.h"].startswith(b"// ")
    assert files["docs/c/head.h"].endswith(b"\nvoid mine_head(void);\n")

    (mine.root / "own/index.md.j2").write_text("\n{{ opz }}")
    assert "index.md.j2:2: 'opz' is undefined" in mine.gen("--templates", "own").errors
    assert mine.files() == files
    mine.gen()
    assert not {"mine/names.py", "docs/c/head.h"} & mine.files().keys()


@pytest.mark.parametrize(("count", "lines"), [(-1, [13]), (0, [24, 21])])
def test_a_traceback_shows_the_lines_of_the_spec(generate, count, lines):
    ops = generate(SPEC)
    with pytest.raises(ops.OpError) as raised:
        ops.head([1, 2], count)
    shown = "".join(traceback.format_exception(raised.value))
    for line in lines:
        assert (
            f'.yaml", line {line}, in the spec\n    {SPEC.splitlines()[line - 1].strip()}' in shown
        )


def test_two_packages_with_an_op_of_one_name_keep_apart(generate):
    spec = "- {name: relu, inputs: [x], dtypes: [float64], formula: %s, reference: x}"
    one, other, x = generate(spec % "x + 1"), generate(spec % "x + 2"), np.array([-1.0])
    for _ in range(2):
        assert [each.relu(x)[0] for each in (one, other, opsmith)] == [0, 1, 0]
    assert list(one.registry.ops) == ["relu"]


def test_mypy_catches_a_misspelt_attr_and_a_misspelt_op(tmp_path):
    (tmp_path / "use.py").write_text(
        "import opsmith\nopsmith.gelu(1, aproximate='tanh')\nopsmith.gelo(1)\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "use.py")],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert 'Unexpected keyword argument "aproximate"' in done.stdout
    assert 'no attribute "gelo"' in done.stdout


def parsed(text):
    return documents(SourceFile(Path(), "", text), [])[0].plain()


@pytest.mark.parametrize("path", sorted(ROOT.glob("specs/*.yaml")), ids=lambda path: path.name)
def test_an_editor_finds_the_schema_and_accepts_our_specs(path):
    text = path.read_text()
    schema = json.loads((path.parent / text.split("$schema=")[1].split()[0]).read_text())
    jsonschema.validate(parsed(text), schema)


@pytest.mark.parametrize(("right", "wrong"), [("formula", "formular"), ("integer", "int")])
def test_the_schema_refuses_a_wrong_word(right, wrong):
    jsonschema.validate(parsed(SPEC), json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(parsed(SPEC.replace(right, wrong)), json_schema())


def test_the_schema_describes_every_key():
    records = json_schema()["definitions"].values()
    assert [k for r in records for k, v in r["properties"].items() if "description" not in v] == []


def test_every_unknown_name_of_a_formula_is_reported(project):
    project.write("- {name: f, inputs: [x], dtypes: [float32], formula: ex(y) + z + y}")
    assert project.gen().errors.count("unknown") == 3


def test_an_example_must_fit_the_signature(project):
    project.write("""
        - name: f
          inputs: [x]
          signature: (3)->()
          dtypes: [float32]
          formula: sum(x[i])
          examples: [{args: {x: [1, 2]}, out: 3}]
    """)
    assert "ops.yaml:7:21: the example does not fit (3)->()" in project.gen().errors


def test_an_ascii_locale_gives_the_same_package(mine):
    (mine.root / "specs/ops.yaml").rename("specs/größe.yaml")
    mine.gen("--out", "wanted")
    run(COMMAND, "gen", LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)
    assert mine.files() == mine.files(mine.root / "wanted")


@pytest.mark.parametrize("command", ["", "init", "gen", "list", "show", "bench", "warm"])
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert capsys.readouterr().out.startswith(f"usage: opsmith {command}")
