"""The manual's specs generate and pass their own tests, and its Python sessions run as shown."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opsmith_codegen import checks
from opsmith_codegen.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted(ROOT.glob("[ep]*/*/README.md"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_a_pages_examples_work(page, tmp_path):
    # A page that starts a project of its own adds its ops to that, and any other to ours.
    started = re.search(r"^opsmith init (\w+)$", "".join(blocks(page, "sh")), re.MULTILINE)
    package, specs = started[1] if started else "opsmith", tmp_path / "specs"
    if started:
        assert main(["init", str(tmp_path), "--package", package, "--opsmith", str(ROOT)]) == 0
    else:
        shutil.copytree(ROOT / "specs", specs)
    (specs / "page.yaml").write_text("\n".join(blocks(page, "yaml")))
    out = tmp_path / "generated"
    assert main(["gen", "--specs", str(specs), "--out", str(out), "--package", package]) == 0
    session = out / "test_session.txt"
    session.write_text("\n".join([">>> import numpy as np, opsmith\n", *blocks(page, "pycon")]))
    own = [
        f"tests/test_{d.op.name}.py"
        for d in checks.load(specs).declarations
        if d.source == "page.yaml"
    ]
    chosen = "session or (cpu and (float32 or example))"
    path = os.pathsep.join(filter(None, [str(out), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", chosen, session.name, *own],
        cwd=out,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("page", [*PAGES, *EXAMPLES], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\(([\w./][^)#]*)", prose)
    targets = [target for target in targets if "://" not in target]
    assert [target for target in targets if not (page.parent / target).exists()] == []
