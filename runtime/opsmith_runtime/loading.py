"""The lock around lazy imports and compiles, which keeps them whole across a fork."""

import os
import sys
import threading
import time
from importlib import import_module
from types import ModuleType
from typing import Any

lock = threading.RLock()

# A setup may itself be waiting for the thread that forks, so the wait for it has an end.
_SETUP_SECONDS = 10

_held: list[Any] = []
_threads_in_setup: list[int] = []


def load(module: str) -> ModuleType:
    """Import a module that runs no code from a spec."""
    with lock:
        return import_module(module)


def load_with_setup(module: str) -> ModuleType:
    """Import a body's module. Its setup may take any lock, so it runs without ours."""
    with lock:
        _threads_in_setup.append(threading.get_ident())
    try:
        return import_module(module)
    finally:
        _threads_in_setup.remove(threading.get_ident())


def _before_fork() -> None:
    deadline = time.monotonic() + _SETUP_SECONDS
    _hold_locks()
    while set(_threads_in_setup) - {threading.get_ident()} and time.monotonic() < deadline:
        _release_locks()
        time.sleep(0.001)
        _hold_locks()


def _hold_locks() -> None:
    # A child would inherit a lock held by a thread that it does not have. Numba's compiler
    # shares LLVM with ours, so its lock counts too.
    numba_lock = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for each in filter(None, (numba_lock, lock)):
        each.acquire()
        _held.append(each)


def _release_locks() -> None:
    held = _held[::-1]
    _held.clear()
    for each in held:
        each.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_release_locks, after_in_child=_release_locks
    )
