"""Entry points and `extends`, with distributions that the tests lay out themselves."""

import sys
import textwrap

import numpy as np
import pytest
from tests.arrays import assert_same
from tests.processes import run

from opsmith import DTypeError, KernelError
from opsmith_codegen import checks
from opsmith_codegen.cli import main
from opsmith_codegen.problems import SpecError

BASE = """
- name: scale
  inputs: [x]
  attrs: {by: float}
  dtypes: [float32]
  formula: x * by
"""
MORE = """
- extends: {}.scale
  backends:
    cpu: {{dtypes: [{}], {}}}
"""
BODY = "body: (x * by).astype(meta.dtype) + 1"


def install(folder, entry_points, **modules):
    (info := folder / "vendor-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: vendor\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("import no_such_driver", "did not load from vendor: ModuleNotFoundError"),
        ("def load(): raise OSError('no card')", "OSError('no card')"),
        ("def load(): return 3", "gave 3, not a Backend named 'xpu'"),
    ],
)
def test_a_broken_plug_in_fails_only_when_its_device_is_asked_for(tmp_path, module, message):
    points = "[opsmith.backends]\nxpu = vendor:load\n[opsmith.kernels]\nxpu = no_such_package\n"
    install(tmp_path, points, vendor=module)
    script = f"""
        import sys
        sys.path.append({str(tmp_path)!r})
        import opsmith
        assert "xpu" not in opsmith.__array_namespace_info__().devices()
        assert ("cpu", "any", "int8") in opsmith.registry.kernels("split")
        try:
            opsmith.arange(3, device="xpu")
        except opsmith.DeviceError as error:
            print(opsmith.arange(2), error)
    """
    assert (printed := run(script)).startswith("[0 1] arange: ")
    assert message in printed


def test_a_package_adds_a_body_to_anothers_op(generate):
    base = generate(BASE)
    with pytest.raises(DTypeError):
        base.scale(np.ones(2), 2)
    generate(MORE.format(base.__name__, "float64", BODY))
    for by in (2.0, 3.0, 2.0):
        assert_same(base.scale(np.ones(2), by), np.full(2, by + 1))
    assert_same(base.scale(np.ones(2, "float32"), 2), np.float32([2, 2]))
    assert ("cpu", "any", "float64") in base.registry.kernels("scale")


def test_a_package_adds_a_formula(generate):
    base = generate(BASE)
    generate(MORE.format(base.__name__, "float16", "formula: x * by - 1"))
    assert_same(base.scale(np.ones(2, "float16"), 3), np.float16([2, 2]))


def test_two_packages_with_one_key_are_an_error(generate):
    base = generate(BASE)
    first, second = (generate(MORE.format(base.__name__, "float64", BODY)) for _ in range(2))
    with pytest.raises(KernelError, match="two cpu kernels for float64") as raised:
        base.scale(np.ones(2), 2)
    assert first.__name__ in str(raised.value) and second.__name__ in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("extends: split, backends: {cpu: {}}", "expected `package.op`"),
        ("extends: no_such.split, backends: {cpu: {}}", "not an installed package of ops"),
        ("extends: math.sqrt, backends: {cpu: {}}", "not an installed package of ops"),
        ("extends: opsmith.spilt, backends: {cpu: {}}", "did you mean 'split'"),
        ("extends: opsmith.split", "the key 'backends' is missing"),
        ("extends: opsmith.split, inputs: [x], backends: {cpu: {}}", "unknown key 'inputs'"),
        ("extends: opsmith.split, backends: {tpu9: {}}", "unknown backend 'tpu9'"),
        ("extends: opsmith.split, backends: {gpu: {dtypes: string}}", "gpu needs a `formula`"),
        ("extends: opsmith.split, backends: {gpu: {dtypes: int8, body: x}}", "already has a gpu"),
        ("extends: opsmith.split, backends: {gpu: {dtypes: string, body: y}}", "unknown name 'y'"),
        ("extends: opsmith.split, backends: {gpu: {dtypes: string, formula: x}}", "no formula"),
        ("extends: opsmith.relu, backends: {gpu: {dtypes: bool, formula: -x}}", "not take bool"),
        ("extends: opsmith.relu, backends: {gpu: {dtypes: [], body: x}}", "gpu needs `dtypes`"),
        ("extends: opsmith.sin, backends: {gpu: {dtypes: int8, body: x}}", "promotes int8 to"),
    ],
)
def test_a_mistake_in_an_extension_is_a_spec_error(tmp_path, entry, message):
    (path := tmp_path / "ops.yaml").write_text(f"- {{{entry}}}")
    with pytest.raises(SpecError) as raised:
        checks.load(path)
    assert message in " ".join(problem.message for problem in raised.value.problems)


@pytest.mark.parametrize("formula", ["x > by", "'astype(x, \"float32\")'"])
def test_an_added_formula_must_give_what_the_op_infers(generate, formula):
    base = generate(BASE)
    generate(MORE.format(base.__name__, "float64", f"formula: {formula}"))
    for out in (None, np.ones(2)):
        with pytest.raises(KernelError, match=r"gives .* but .*float64.* was inferred"):
            base.scale(np.ones(2), 2, out=out)


def test_an_extended_package_that_fails_to_load_is_a_spec_error(tmp_path, monkeypatch):
    (tmp_path / "broken_ops.py").write_text("raise OSError('no card')")
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "ops.yaml").write_text(MORE.format("broken_ops", "float64", BODY))
    with pytest.raises(SpecError) as raised:
        checks.load(path)
    assert raised.value.problems[0].message == "broken_ops did not load: OSError('no card')"


def test_the_commands_cover_extensions(generate, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    name = f"{generate(BASE).__name__}.scale"
    (path := tmp_path / "ops.yaml").write_text(MORE.format(name[:-6], "float64", BODY))
    flags = ["--specs", str(path), "--out", str(tmp_path / "out"), "--package", "only_extends"]
    for command, expected in {
        "gen": "0 op(s) and 1 extension(s)",
        "list": name,
        "show scale": ".astype(meta.dtype) + 1",
        f"show {name}": f"that of {name}",
        "warm --backend cpu": "1 kernel(s)",
        "bench": "float64[",
    }.items():
        capsys.readouterr()
        assert main([*command.split(), *flags]) == 0
        assert expected in capsys.readouterr().out


LEAST = """
    import numpy as np
    from opsmith_runtime.backends.protocol import Backend

    class Array:
        def __init__(self, held):
            self.held = held
            for name in "shape ndim size dtype strides flags".split():
                setattr(self, name, getattr(held, name))

    class Least(Backend):
        name, array_type, allocator, prepare = "xpu", Array, None, None
        def from_host(self, array): return Array(array.copy())
        def to_host(self, array): return array.held.copy()
        def address(self, array): return array.held.ctypes.data
"""


def test_a_backend_needs_no_library_and_no_nests(tmp_path):
    install(tmp_path, "[opsmith.backends]\nxpu = vendor:Least\n", vendor=LEAST)
    kernel = "dtypes: int64, setup: from vendor import Array, body: Array(x.held + 10)"
    (tmp_path / "ops.yaml").write_text(
        f"- {{extends: opsmith.sort, backends: {{xpu: {{{kernel}}}}}}}"
    )
    script = f"""
        import os, sys, warnings, opsmith
        from opsmith_codegen.cli import main
        os.chdir({str(tmp_path)!r})
        sys.path.append(os.getcwd())
        main(["gen", "--specs", "ops.yaml", "--out", "out", "--package", "added"])
        sys.path.append(os.path.abspath("out"))
        import added
        x = opsmith.to_device([1, 2], "xpu")
        with warnings.catch_warnings(record=True, action="always") as caught:
            print(opsmith.sort(x).held, opsmith.sum(x).held, len(caught))
    """
    assert run(script).endswith("[11 12] 3 1")
