"""Entry points and `extends`, with distributions that the tests lay out themselves."""

import textwrap

import numpy as np
import pytest
from tests.arrays import assert_same
from tests.processes import run

from opsmith import DTypeError, KernelError
from opsmith_codegen import checks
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
    ],
)
def test_a_mistake_in_an_extension_is_a_spec_error(tmp_path, entry, message):
    (path := tmp_path / "ops.yaml").write_text(f"- {{{entry}}}")
    with pytest.raises(SpecError) as raised:
        checks.load(path)
    assert message in " ".join(problem.message for problem in raised.value.problems)
