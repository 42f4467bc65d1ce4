import textwrap
from typing import NamedTuple

import pytest

from opsmith_codegen.cli import main


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str


class Project:
    """A folder, the current one, with `specs/` and what `gen` makes of it in `generated/`."""

    def __init__(self, root, capsys):
        self.root, self.out, self._capsys = root, root / "generated", capsys

    def write(self, text, name="ops.yaml"):
        path = self.root / "specs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())

    def run(self, *arguments):
        return Outcome(main(list(map(str, arguments))), *self._capsys.readouterr())

    def gen(self, *flags):
        return self.run("gen", "--package", "mine", *flags)

    def files(self, folder=None):
        folder = folder or self.out
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def project(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    return Project(tmp_path, capsys)
