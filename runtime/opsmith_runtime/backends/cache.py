"""Compiled code on disk, safe beside other processes, truncation and changed sources."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import opsmith_runtime

_DIGEST_BYTES = 32


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, from disk if this runtime has stored it under `key` before."""
    name = hashlib.sha256(_runtime_digest() + key.encode()).hexdigest()
    path = _folder() / name
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        code = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] == _seal(name, code):
            return code
    code = build()
    # A full or read-only disk costs the next process a compile, and nothing else.
    with contextlib.suppress(OSError):
        _store(path, _seal(name, code) + code)
    return code


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        draft = Path(staging, "draft")
        draft.write_bytes(content)
        draft.replace(path)


def _folder() -> Path:
    if chosen := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opsmith")


@cache
def _runtime_digest() -> bytes:
    digest = hashlib.sha256()
    for source in sorted(Path(opsmith_runtime.__file__).parent.rglob("*")):
        if source.suffix in (".py", ".cuh"):
            digest.update(source.read_bytes())
    return digest.digest()
