import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from tests.processes import run

ROOT = Path(__file__).parents[2]

SPEC = "- {name: double, inputs: [x], dtypes: [int64], formula: 2 * x, reference: x + x}"


def test_a_wheel_has_the_three_packages_and_can_generate_a_fourth(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"opsmith", "opsmith_codegen", "opsmith_runtime"}
    templates = {path.name for path in (site / "opsmith_codegen/templates").rglob("*")}
    assert templates == {path.name for path in (ROOT / "templates").rglob("*")}

    (tmp_path / "ops.yaml").write_text(SPEC)
    script = """
        import os, sys
        import opsmith, opsmith_codegen.cli, opsmith_runtime

        for module in (opsmith, opsmith_codegen, opsmith_runtime):
            assert module.__file__.startswith(os.environ["PYTHONPATH"])
        os.chdir(sys.argv[1])
        opsmith_codegen.cli.main("gen --specs ops.yaml --out out --package mine".split())
        sys.path.append("out")
        import mine

        print(opsmith.relu(mine.double([-1, 2])))
    """
    assert run(script, tmp_path, PYTHONPATH=site).endswith("[0 4]")
