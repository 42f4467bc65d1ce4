"""The lock around lazy imports and compiles, which keeps them whole across a fork."""

import os
import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any

lock = threading.RLock()

_held: list[Any] = []


def load(module: str) -> ModuleType:
    """Import a module of ours, or a generated one that holds no code from a spec."""
    with lock:
        return import_module(module)


def _before_fork() -> None:
    # A child would inherit a lock held by a thread that it does not have. Numba's compiler
    # shares LLVM with ours, so its lock counts too.
    numba_lock = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for each in filter(None, (numba_lock, lock)):
        each.acquire()
        _held.append(each)


def _after_fork() -> None:
    held = _held[::-1]
    _held.clear()
    for each in held:
        each.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
