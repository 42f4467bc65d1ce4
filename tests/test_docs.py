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


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_a_pages_examples_work(page, tmp_path):
    specs = shutil.copytree(ROOT / "specs", tmp_path / "specs")
    (specs / "page.yaml").write_text("\n".join(blocks(page, "yaml")))
    assert main(["gen", "--specs", str(specs), "--out", str(tmp_path), "--package", "opsmith"]) == 0
    session = tmp_path / "test_session.txt"
    session.write_text("\n".join([">>> import numpy as np, opsmith\n", *blocks(page, "pycon")]))
    own = [f"tests/test_{d.op.name}.py" for d in checks.load(specs) if d.source == "page.yaml"]
    chosen = "session or (cpu and (float32 or example))"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", chosen, session.name, *own],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./][^)#]*)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
