"""Compiled code on disk: bounded, and safe beside other processes, damage and changed sources."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import opsmith_runtime
from opsmith_runtime import environment

_DIGEST_BYTES = 32
# An entry, or the draft of one. Users choose the folder, so any other file in it is theirs.
_OURS = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?\.opsmith")
# The folder is pruned about this often while the limit's worth of code is stored, and each time to
# a share of the limit that leaves room until the next.
_PRUNINGS = 64
_KEPT_SHARE = 3 / 4


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, from disk if this runtime has stored it under `key` before."""
    name = hashlib.sha256(runtime_digest() + key.encode()).hexdigest()
    path = _folder() / f"{name}.opsmith"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        code = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] == _seal(name, code):
            with contextlib.suppress(OSError):
                os.utime(path)
            return code
    limit = environment.whole_number("OPSMITH_CACHE_MIB", 256, 1, 1 << 20) << 20
    code = build()
    # A full or read-only disk costs the next process a compile, and nothing else.
    with contextlib.suppress(OSError):
        _store(path, _seal(name, code) + code)
        # The hash draws the lots, in proportion to size, so processes need share no counter.
        if int(name, 16) % (limit // _PRUNINGS) < _DIGEST_BYTES + len(code):
            _prune(path.parent, limit * _KEPT_SHARE)
    return code


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}.opsmith")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _prune(folder: Path, room: float) -> None:
    """Delete the entries that were used longest ago. Another process may be doing the same."""
    entries = []
    for entry in list(os.scandir(folder)):
        with contextlib.suppress(OSError):
            if _OURS.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry.path))
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _folder() -> Path:
    if chosen := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opsmith")


@cache
def runtime_digest() -> bytes:
    digest = hashlib.sha256()
    for source in sorted(Path(opsmith_runtime.__file__).parent.rglob("*")):
        if source.suffix in (".py", ".cuh"):
            digest.update(source.read_bytes())
    return digest.digest()
