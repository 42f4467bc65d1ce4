"""A mistake gets `file:line:column: message` and its source line, and changes no file."""

import random
import re
from pathlib import Path

import pytest
import yaml

from opsmith_codegen import checks, outputs
from opsmith_codegen.problems import SpecError, UsageError

GOOD = {"name": "f", "inputs": "[x]", "dtypes": "[float32]", "formula": "x", "reference": "x"}
BODY = {"formula": None, "body": "x", "infer_meta": "x", "examples": "[{args: {x: 1}, out: 1}]"}

# Where the error must point.
HERE = "§"
ROUNDS = 200


def op(**keys):
    lines = [f"{key}: {value}" for key, value in (GOOD | keys).items() if value is not None]
    return "- " + "\n  ".join(lines) + "\n"


def body(**keys):
    return op(**BODY | keys)


def block(*lines):
    return "|" + "".join(f"\n    {line}" for line in lines)


MISTAKES = [
    # YAML
    (op() + "§\tdoc: a\n", "tab"),
    (op(doc="Note§: this"), "in quotes"),
    (op().replace("inputs: ", "inputs:\xa0").replace("dtypes:", "§dtypes:"), "no-break space"),
    ("§```yaml\n" + op(), "Markdown fence"),
    (op() + "  §name: g\n", "already on line 1"),
    (op(doc="§*nowhere"), "anchor"),
    (op(doc="§!!python/name:os.system a"), "tag"),
    (op(doc="a§\x01"), "U+0001"),
    (op(backends="{cpu: {formula: §where(x, 1, 2)}}"), "put it in quotes"),
    (op(doc="[" * 63 + "§" + "[" * 9 + "]" * 72), "nested"),
    ("§name: f\n", "list of ops"),
    ("ops: []\n§default: {}\n", "did you mean 'defaults'"),
    ("- §just text\n", "a mapping"),
    # Keys
    (op(**{"§formla": "x"}), "did you mean 'formula'"),
    (op(inputs="{x: {§optinal: true}}"), "did you mean 'optional'"),
    (op(inputs="{x: {draw: np.sort(§xs)}}"), "unknown name 'xs'"),
    (op(inputs="{x: {draw: §y = x}}"), "must `return`"),
    (op(inputs="{x: {draw: x §x}}"), "invalid Python"),
    (op(inputs="{x: {special: §no}}"), "true or false"),
    (op(inputs="{x: {}, m: {dtype: bool, special: §true}}"), "no special values"),
    (op(name=None).replace("- ", "- §"), "'name' is missing"),
    (op(dtypes="[float32, §flaot64]"), "did you mean 'float64'"),
    (op(dtypes="§[]"), "needs `dtypes`"),
    (op(attrs="{k: §integer}"), "unknown attr type"),
    (op(attrs="{k: {type: int, default: §1.5}}"), "must be an integer"),
    (op(attrs="{k: {type: bool, default: §on}}"), "must be a bool"),
    (op(attrs="{k: {type: int, min: 1, default: §0}}"), "at least 1"),
    (op(attrs="{k: {type: int, min: §low}}"), "a number"),
    (op(attrs="{k: {type: str, choices: [a], default: §b}}"), "one of"),
    (body(inputs="{x: {variadic: §true}, y: {}}"), "variadic input is the last"),
    (body(inputs="{x: {number: §true}}"), "`dtype` of its own"),
    (body(compile="§large"), "only a formula"),
    (op(outputs="{out: {§tuple: true}}"), "only a body"),
    (op(bench="[{x: §[n, m]}]"), "expected a shape"),
    (op(formula='x if isdtype(x, §"flaoting") else x'), "did you mean 'floating'"),
    ("exports: {math: [pi, §infer]}\n", "reserved"),
    ("exports: {math: [§f]}\n---\n" + op(), "already declared"),
    ("exports: {§a-b: [pi]}\n", "not a module's name"),
    (op(align="§axis"), "not an attr of type int"),
    (op(layout="§packed"), "'contiguous'"),
    (op(backends="{§cuda: {}}"), "unknown backend"),
    (op(inputs="{x: {domain: §[1, 0]}}"), "[low, high]"),
    (op(inputs="{x: {§list: true}}"), "only a body"),
    (op(dtypes="[§string]"), "strings"),
    (op(inputs="{x: , s: {dtype: §string}}"), "strings"),
    (op(outputs="{out: {dtype: §string}}"), "strings"),
    (body(outputs="{out: {view_of: §y}}"), "not an input"),
    (op(**{"§body": "x"}), "not both"),
    (op(formula=None).replace("- ", "- §"), "needs a `formula` or a `body`"),
    (body(infer_meta=None).replace("- ", "- §"), "needs `infer_meta`"),
    (body(examples=None).replace("- ", "- §"), "`examples`"),
    # Names
    (op(name="§my-op"), "not a name"),
    (op(name="§../escape"), "not a name"),
    (op(name="§lambda"), "keyword"),
    (op(name="§infer"), "reserved"),
    (op(aliases="[g, §Meta]"), "reserved"),
    (op(inputs="[x, §xp]"), "reserved"),
    (op(attrs="{§out: int}"), "reserved"),
    (op(attrs="{§x: int}"), "already one of the inputs"),
    (op(inputs="§[x, x]"), "listed twice"),
    (op() + op(name="§f"), "already declared at"),
    (op() + op(name="§F"), "only in case"),
    # Formulas
    (op(formula="x + §y"), "unknown name 'y'"),
    (op(formula='"x + §expp(x)"'), "did you mean 'exp'"),
    (op(formula="1 + §exp(x, x)"), "takes 1 argument"),
    (op(formula="x + §* 2"), "invalid Python"),
    (op(formula="§__import__('os').system('true')"), "unknown function"),
    (op(formula="§x & 1"), "does not take float32"),
    (op(formula="§x + 300", dtypes="[int64, int8]"), "300 does not fit int8"),
    (op(formula="x * (§9 ** 9 ** 9)"), "out of range"),
    (op(formula="x * (§1 // 0)"), "zero"),
    (op(formula="astype(x, §'half')"), "not the name of a dtype"),
    (op(formula=block("y = x", "§z = y")), "'out' is not assigned"),
    (op(formula=block("y = 'é' if x is None else §z", "out = z = 1")), "before it is assigned"),
    (op(formula=block("if §x > 0:", "    out = x")), "compile time"),
    (op(formula=block("§import os", "out = x")), "cannot use this syntax"),
    (op(formula="x + §y", inputs="{x: , y: {optional: true}}"), "is None here"),
    (op(formula="x + §k", attrs="{k: int_arrays}"), "cannot use an attr"),
    (op(formula="x + §k", attrs="{k: int_array}"), "`k` is an array attr here, not a number"),
    # Python
    (body(body=block("y = x", "return §z")), "unknown name 'z'"),
    (body(body=block("y = x", "§y += 1")), "must `return`"),
    (body(body=block("§break", "return x")), "invalid Python"),
    (body(infer_meta="§sme(x)"), "did you mean 'same'"),
    (body(setup="import §1"), "invalid Python"),
    (body(setup="§from __future__ import annotations"), "__future__"),
    (op(reference="§xp.exp(x)"), "unknown name 'xp'"),
    # Examples
    (op(examples="[{args: {x: 1, §y: 2}, out: 1}]"), "no argument 'y'"),
    (op(examples="[{args: §{}, out: 1}]"), "lacks x"),
    (op(examples="[§{args: {x: 1}}]"), "either `out` or `raises`"),
    (op(examples="[{args: {x: §[1, [2]]}, out: 1}]"), "not an array"),
    (op(examples="[{args: {x: 1}, raises: §ValueError}]"), "unknown error"),
    (op(attrs="{k: axes}", examples="[{args: {x: 1, k: [§{dtype: []}]}, out: 1}]"), "an array"),
    (op(attrs="{k: scalar}", examples="[{args: {x: 1, k: §{size: 2}}, out: 1}]"), "an array is"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_shown_where_it_is(project, text, message):
    before = text[: text.index(HERE)].split("\n")
    text = text.replace(HERE, "")
    project.write(text.encode())
    outcome = project.gen()
    assert outcome.status == 1 and not project.out.exists()
    lines = outcome.errors.split("\n")
    place = f"{Path('specs/ops.yaml')}:{len(before)}:{len(before[-1]) + 1}: "
    at = [i for i, line in enumerate(lines) if line.startswith(place) and message in line]
    assert at, outcome.errors
    source = text.split("\n")[len(before) - 1]
    if source.isprintable() and len(source) < 120:
        assert lines[at[0] + 1 : at[0] + 3] == [source, " " * len(before[-1]) + "^"]


def test_every_mistake_is_reported_and_no_file_changes(project):
    project.write(op())
    project.gen()
    before = project.files()
    project.write(op(formula="2 * x") + op(name="g", formula="y") + op(name="h", dtypes="[real]"))
    project.write("- [", "second.yaml")
    outcome = project.gen()
    assert (outcome.status, project.files()) == (1, before)
    assert re.findall(r"^specs.(\w+)\.yaml:(\d+):", outcome.errors, re.M) == [
        ("ops", "9"),
        ("ops", "13"),
        ("second", "2"),
    ]


def test_aliases_cannot_make_a_small_file_huge(project):
    levels = [f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    project.write("\n".join(["- &a0 x", *levels]))
    assert "aliases expanded" in project.gen().errors


SAMPLES = [
    yaml.safe_dump([document["defaults"] | each], default_flow_style=None, sort_keys=False)
    for path in sorted(Path(__file__).with_name("specs").iterdir())
    for document in [yaml.safe_load(path.read_text().replace("1e-2", "0.01"))]
    for each in document["ops"]
]
VALUES = [
    *(None, True, 0, -1, 2**70, 10**399, 1e308, float("nan"), float("inf"), "", " ", "x", "é"),
    *("\0", "a\rb", "string", "all", "bfloat16", "complex64", "float_array", "device", "axes"),
    *([], {}, [[]], [None], [1, "a"], ["x", "x"], {"x": None}, {"data": 1, "dtype": []}),
    *({"dtype": "string"}, {"list": True}, {"optional": True}, {"type": "dtype"}, {"cpu": None}),
]
TEXTS = [*"[]{}()'\"#:,-|>&*!?\t\n\r\\\0\x85\u2028\ufeff", "<<: ", "\n---\n", "&a ", "*a", "  "]
TERMS = [
    *("x", "k", "b", "s", "0", "-1", "2", "0.5", "300", "2**64", "10**300", "1e999", "nan", "1j"),
    *("True", "None", "'a'", "'int8'", "'float16'", "'complex64'", "b''", "..."),
]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in "+ - * / // % ** << >> & | < == and or is".split()),  # noqa: SIM905
    *(f"{name}({{}})" for name in "- ~ abs sign exp erf floor round imag signbit sigmoid".split()),  # noqa: SIM905
    *(f"{name}({{}}, {{}})" for name in ("astype", "maximum", "nextafter", "logaddexp", "atan2")),
    *("where({}, {}, {})", "clip({}, {}, {})", "({} if {} else {})"),
]


def with_text_changed(choose):
    text = choose.choice(SAMPLES)
    for _ in range(choose.randint(1, 3)):
        at = choose.randrange(len(text))
        text = text[:at] + choose.choice(TEXTS) + text[at + choose.choice([0, 1, 5]) :]
    return text


def with_value_changed(choose):
    def places(node):
        for key, child in list(node.items() if isinstance(node, dict) else enumerate(node)):
            yield node, key
            yield from places(child) if isinstance(child, dict | list) else ()

    document = yaml.load(choose.choice(SAMPLES), yaml.CSafeLoader)
    node, key = choose.choice(list(places(document)))
    node[key] = choose.choice(VALUES)
    return yaml.dump(document, Dumper=yaml.CSafeDumper)


def with_random_formula(choose):
    def expression(depth):
        if not depth or choose.random() < 0.3:
            return choose.choice(TERMS[: choose.choice([2, 14, None])])
        return choose.choice(FORMS).format(*(expression(depth - 1) for _ in range(3)))

    dtype = choose.choice(["bool", "uint8", "int64", "float16", "float64", "complex64"])
    attrs = "{k: scalar, b: bool, s: str}"
    return op(dtypes=dtype, attrs=attrs, formula=block(expression(3)))


INDEXED = [
    document["defaults"] | each
    for name in ("specs/indexed.yaml", "examples/gallery/specs/ops.yaml")
    for document in [yaml.safe_load((Path(__file__).parents[2] / name).read_text())]
    for each in document["ops"]
]
WORDS = [*TERMS, *"ijkn[](),:=-", "out", "sum", "max", "break", "if", "+=", "//", "[i]", "[0]"]


def with_a_word_of_a_formula_changed(choose):
    entry = dict(choose.choice(INDEXED))
    key = choose.choice(["formula"] * 4 + ["signature"] * ("signature" in entry))
    words = re.split(r"(\w+|\S)", entry[key])
    for _ in range(choose.randint(1, 2)):
        at = choose.randrange(1, len(words), 2)
        alike = [word for word in words[1::2] if word.isalnum() == words[at].isalnum()]
        words[at] = choose.choice(choose.choice([WORDS, alike, alike]))
    return yaml.dump([entry | {key: "".join(words)}], Dumper=yaml.CSafeDumper)


@pytest.mark.parametrize(
    "spoiled",
    [with_text_changed, with_value_changed, with_random_formula, with_a_word_of_a_formula_changed],
)
def test_a_spoiled_spec_gets_a_message_or_valid_python_and_never_a_traceback(spoiled, tmp_path):
    path = tmp_path / "ops.yaml"
    for seed in range(ROUNDS):
        text = spoiled(random.Random(seed))
        path.write_bytes(text.encode())
        try:
            for name, source in outputs.render("mine", checks.load(path)).items():
                if name.endswith((".py", ".pyi")):
                    compile(source, name, "exec")
        except SpecError as error:
            assert re.match(rf"{re.escape(str(path))}:\d+:\d+: \S", str(error))
        except UsageError as error:
            assert "no op" in str(error)
        except Exception as error:
            error.add_note(text)
            raise
