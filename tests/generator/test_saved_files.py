"""Specs as editors save them and as people write them."""

import pytest

SPEC = """\
# Ops for the façade.
- name: scaled
  doc: Größer.
  inputs: [x]
  attrs:
    eps: {type: float, default: 1e-6}
  dtypes: [float32]
  formula: |
    y = x * eps
    out = y + 1
  reference: x * eps + 1
"""

SAVED = {
    "byte order mark": SPEC.encode("utf-8-sig"),
    "CRLF": SPEC.replace("\n", "\r\n").encode(),
    "CR": SPEC.replace("\n", "\r").encode(),
    "no last newline": SPEC.rstrip().encode(),
    "document markers": f"%YAML 1.2\n---\n{SPEC}...\n---\n".encode(),
    "indented": "".join(f"    {line}\n" for line in SPEC.splitlines()).encode(),
    "under ops": f"ops:\n{SPEC}".encode(),
    "a name for a list": SPEC.replace("[x]", "x").replace("[float32]", "float32").encode(),
    "merged": SPEC.replace("inputs: [x]", "<<: {inputs: [x], doc: Overridden.}").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_that_a_spec_is_saved_changes_nothing(project, way):
    project.write(SPEC)
    project.gen()
    project.write(SAVED[way])
    assert project.gen("--check").status == 0


@pytest.mark.parametrize(("encoding", "place"), [("cp1252", "1:17"), ("utf-16", "1:1")])
def test_another_encoding_is_named_as_the_cause(project, encoding, place):
    project.write(SPEC.encode(encoding))
    assert f"ops.yaml:{place}: the file is not UTF-8" in project.gen().errors


def test_an_empty_file_among_others_is_no_mistake(project):
    project.write(SPEC)
    project.write("# Nothing yet.\n", "later.yaml")
    assert project.gen().status == 0


def test_specs_that_were_emptied_do_not_delete_the_package(project):
    project.write(SPEC)
    project.gen()
    before = project.files()
    project.write("")
    assert "there is no op in specs" in project.gen().errors
    assert project.files() == before


def test_scalars_are_those_of_yaml_1_2(generate):
    package = generate("""
        - name: f
          inputs: [y]
          attrs:
            n: {type: int, default: 010}
            eps: {type: float, default: 1e-6}
            on: {type: str, default: no}
            at: {type: str, default: 1:30}
          dtypes: [float32]
          formula: y
    """)
    assert package.f.__defaults__ == (10, 1e-6, "no", "1:30")


def test_an_ops_own_keys_replace_the_defaults(generate):
    package = generate("""
        defaults: {inputs: [x], dtypes: [int64], formula: x + 1}
        ops:
          - {name: inherited}
          - {name: own, infer_meta: x, body: x - 1, examples: [{args: {x: 1}, out: 0}]}
    """)
    assert (package.inherited(5), package.own(5)) == (6, 4)
