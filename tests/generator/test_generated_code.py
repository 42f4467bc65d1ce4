"""Whatever names and text a spec holds, the code that comes of it works and is clean."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]

NAMES = [
    *("sum", "range", "same", "bool", "float", "list", "int", "type", "np", "ops", "meta", "out"),
    *("math", "suite", "l", "log2", "log10", "log1p", "FFT", "Conv"),
]

NAMED = "ops:\n" + "".join(
    f"""
  - name: {name}
    inputs: [self, isinstance, I]
    attrs:
      max: {{type: float, default: .inf}}
      keepdims: {{type: bool, default: false}}
      dtype: {{type: dtype, default: null}}
    outputs: [index, tuple]
    dtypes: [int64]
    infer_meta: same(self), same(self)
    body: self + isinstance, xp.asarray(sum(range(4)) * I)
    reference: self + isinstance, 6 * I
    examples: [{{args: {{self: 1, isinstance: 2, I: 1}}, out: [3, 6]}}]
"""
    for name in NAMES
)

TEXTS = [
    '"""; raise SystemExit #',
    "'''\nraise SystemExit\n'''",
    'ends in a quote"',
    '""""""" seven',
    "ends in a backslash\\",
    "C:\\new\\x \\N{oops}",
    "{{ 7 * 7 }} {% raw %} {0} %s",
    "<script>alert(1)</script> | --> ```",
    "naïve 名前 \u2028 \x00 \x1b \r \U0001f600 \u00d7",
    " _math.inf",
    "long" * 40,
]

HOSTILE = json.dumps(
    [
        {
            "name": f"f{index}",
            "doc": text,
            "inputs": {"x": {"doc": text}},
            "attrs": {"s": {"type": "str", "default": text, "choices": [text, "b"], "doc": text}},
            "dtypes": ["float64"],
            "formula": f"x if s == {text!r} else -x",
            "examples": [{"args": {"x": 1, "s": text}, "out": 1}],
        }
        for index, text in enumerate(TEXTS)
    ],
    ensure_ascii=False,
).replace("\u2028", "\\u2028")


def check(*command, folder):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def named(generate):
    return generate(NAMED)


@pytest.fixture(scope="module")
def hostile(generate):
    return generate(HOSTILE)


def home(package):
    return Path(package.__file__).parents[1]


@pytest.mark.parametrize("name", NAMES)
def test_an_op_may_be_named_like_a_builtin_a_rule_or_a_primitive(named, name):
    assert getattr(named, name)(self=1, isinstance=2, I=1) == (3, 6)
    assert getattr(named.infer, name)(1, 2, 1).tuple == named.Meta((), "int64")
    assert named.registry.ops[name].name == name


def test_the_generated_tests_of_such_ops_pass(named):
    check(
        "pytest",
        "-q",
        "-k",
        "cpu or refused",
        "-p",
        "no:cacheprovider",
        "tests",
        folder=home(named),
    )


@pytest.mark.parametrize("index", range(len(TEXTS)))
def test_text_stays_text(hostile, index):
    function, text = getattr(hostile, f"f{index}"), TEXTS[index]
    assert inspect.signature(function).parameters["s"].default == text
    assert "".join(function.__doc__.split()).startswith("".join(text.split()))
    assert (function(1.0), function(1.0, text), function(1.0, "b")) == (1, 1, -1)


def test_html_in_docs_is_only_text(hostile):
    index = (home(hostile) / "docs/README.md").read_text(encoding="utf-8")
    assert "<script>" not in index and "script>alert(1)" in index


def test_an_example_in_the_docs_runs(generate):
    package = generate(
        """
        - name: f
          inputs: [x]
          attrs: {s: str}
          dtypes: [floating]
          formula: -x if s == "_math.inf" else x
          examples:
            - {args: {x: {data: [1, -.inf], dtype: float32}, s: _math.inf}, out: [-1, .inf]}
        """,
        name="fast_math",
    )
    example = (home(package) / "docs/ops/f.md").read_text().split("```python")[-1].strip("`\n")
    assert eval(example, {"np": np, package.__name__: package}).tolist() == [-1, np.inf]


def test_code_keeps_its_strings_comments_and_imports(generate):
    package = generate('''
        - name: f
          inputs: [x]
          dtypes: [int64]
          infer_meta: |
            # A comment, then an expression over lines.
            same(
                x)
          setup: |
            """A docstring."""
            from os.path import *

            ONE = np.int64(1)
          body: |
            text = """a
            b"""
            return x * len(text) \\
            + ONE
          examples: [{args: {x: 1}, out: 4}]
    ''')
    assert package.f(1) == 4


def test_generated_code_is_clean_under_ruff(named, hostile, generate):
    samples = [generate(path.read_text()) for path in Path(__file__).with_name("specs").iterdir()]
    folders = [home(package) for package in (named, hostile, *samples)]
    options = ["--no-cache", "--config", ROOT / "pyproject.toml", "--output-format", "concise"]
    # An author's own long words, and names or signs that look like others, stay as written.
    options += ["--ignore", "E501,E741,E743,RUF001,RUF002"]
    check("ruff", "check", *options, *folders, folder=ROOT)
