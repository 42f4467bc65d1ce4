import os
import platform
import shutil
from pathlib import Path

import pytest
from tests.processes import finish, run, start

import opsmith_runtime
from opsmith_runtime.backends.cache import cached

SCRIPT = """
    import sys
    import numpy as np
    from opsmith_runtime.blocks import fused

    for dtype in sys.argv[2:] or ["float32"]:
        print(int(fused(sys.argv[1], "x")(np.full(100, 3, dtype)).sum()))
"""


def entries(folder):
    """A file that is written again has a new inode."""
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert run(SCRIPT, "x * 2", OPSMITH_CACHE_DIR=folder) == "600"
    return folder


@pytest.fixture
def folder(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_a_second_process_compiles_nothing(folder):
    before = entries(folder)
    assert run(SCRIPT, "x * 2", OPSMITH_CACHE_DIR=folder) == "600"
    assert before and entries(folder) == before


def test_a_changed_formula_is_compiled_anew(folder):
    assert run(SCRIPT, "x * 4", OPSMITH_CACHE_DIR=folder) == "1200"


def test_a_changed_runtime_is_compiled_anew(folder, tmp_path):
    copy = shutil.copytree(Path(opsmith_runtime.__file__).parent, tmp_path / "opsmith_runtime")
    with (copy / "backends/cpu/llvm/values.py").open("a") as source:
        source.write("# Any change may be one to the code that is emitted.\n")
    before = entries(folder)
    assert run(SCRIPT, "x * 2", OPSMITH_CACHE_DIR=folder, PYTHONPATH=tmp_path) == "600"
    assert len(entries(folder)) == 2 * len(before)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 level")
def test_another_processor_has_entries_of_its_own(folder):
    before = entries(folder)
    assert run(SCRIPT, "x * 2", OPSMITH_CACHE_DIR=folder, OPSMITH_CPU="x86-64") == "600"
    assert len(entries(folder)) == 2 * len(before)


def test_truncated_entries_are_repaired(folder):
    whole = {path: path.read_bytes() for path in folder.iterdir()}
    for path, content in whole.items():
        path.write_bytes(content[: len(content) // 2])
    assert run(SCRIPT, "x * 2", OPSMITH_CACHE_DIR=folder) == "600"
    assert {path: path.read_bytes() for path in folder.iterdir()} == whole


def test_processes_may_fill_one_cache_at_once(tmp_path):
    dtypes = ["int32", "float32", "float64", "uint16"]
    orders = [dtypes[turn:] + dtypes[:turn] for turn in range(4)] * 2
    for process in [start(SCRIPT, "x * 2", *order, OPSMITH_CACHE_DIR=tmp_path) for order in orders]:
        assert finish(process).split() == ["600"] * 4
    before = entries(tmp_path)
    assert run(SCRIPT, "x * 2", *dtypes, OPSMITH_CACHE_DIR=tmp_path).split() == ["600"] * 4
    assert entries(tmp_path) == before
    assert all(path.is_file() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own[:-1] + b"?",
        lambda own, other: own + b"\0",
        lambda own, other: bytes(len(own)),
        lambda own, other: other,
    ],
    ids=["empty", "short", "changed", "long", "zeroed", "another entry"],
)
def test_a_damaged_entry_is_never_used(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    cached("own", lambda: b"own code")
    (own,) = tmp_path.iterdir()
    cached("other", lambda: b"other code")
    (other,) = set(tmp_path.iterdir()) - {own}
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert cached("own", lambda: b"built again") == b"built again"
    assert cached("own", pytest.fail) == b"built again"


@pytest.mark.parametrize("name", ["read-only", "file/below"])
def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch, name):
    (tmp_path / "read-only").mkdir(0o500)
    (tmp_path / "file").touch()
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / name))
    assert [cached("key", lambda: b"code") for _ in range(2)] == [b"code"] * 2


def test_a_full_disk_costs_only_time(tmp_path):
    script = """
        import resource, signal, opsmith
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(opsmith.relu([-1.0, 2.0]))
    """
    assert run(script, OPSMITH_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "[0. 2.]"
    assert not list(tmp_path.iterdir())


def test_a_failed_compile_leaves_no_entry(tmp_path, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        cached("key", interrupted)
    assert not entries(tmp_path)


def store(number):
    return cached(f"entry {number}", lambda: bytes([number % 256]) * 9000)


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("OPSMITH_CACHE_MIB", "1")
    return tmp_path


def test_the_entries_that_were_used_longest_ago_make_room(small):
    for number in range(400):
        store(number)
        cached("favourite", pytest.fail if number else lambda: b"code")
    assert 1 << 19 < sum(path.stat().st_size for path in small.iterdir()) <= 1 << 20
    for number in range(360, 400):
        cached(f"entry {number}", pytest.fail)
    assert cached("entry 0", lambda: b"built again") == b"built again"


def test_only_our_own_files_are_deleted_or_counted(small):
    theirs = [small / name for name in ("notes.opsmith", "a" * 64, f"{'b' * 64}.opsmith.bak")]
    abandoned = small / f"{'c' * 64}.{'0' * 16}.opsmith"
    for path in [*theirs, abandoned]:
        path.write_bytes(bytes(1 << 20))
        os.utime(path, (0, 0) if path == abandoned else None)
    theirs += [small / f"{letter * 64}.opsmith" for letter in "de"]
    theirs[-2].mkdir()
    theirs[-1].symlink_to(theirs[0])
    for number in range(200):
        store(number)
    assert all(path.exists() for path in theirs) and not abandoned.exists()
    assert len(list(small.iterdir())) > 50


def test_processes_may_prune_one_cache_at_once(small):
    script = """
        import sys
        from opsmith_runtime.backends.cache import cached

        for number in range(int(sys.argv[1]), 300):
            code = bytes([number % 256]) * 9000
            assert cached(f"entry {number}", lambda: code) == code
    """
    for process in [start(script, first) for first in (0, 0, 100)]:
        finish(process)
    assert sum(path.stat().st_size for path in small.iterdir()) <= 1 << 20


def test_a_kernel_links_when_free_pages_lie_gigabytes_apart():
    script = """
        import mmap, numpy as np, opsmith
        x = np.zeros(999, "float32")
        opsmith.gelu(x)
        pages = [mmap.mmap(-1, 4096) for _ in range(3000)]
        gap = mmap.mmap(-1, 3 << 30)
        for number, op in enumerate([opsmith.erf, opsmith.silu, opsmith.sigmoid], 1):
            pages[-10 * number].close()
            print(op(x)[0], end=" ")
    """
    assert run(script).split() == ["0.0", "0.0", "0.5"]
