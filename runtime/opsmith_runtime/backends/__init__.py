"""Finds a backend by its name or by one of its arrays, and loads it on first use."""

import sys
from typing import Any

import numpy as np

from opsmith_runtime import loading
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.errors import DeviceError
from opsmith_runtime.strings import StringArray

# A backend's module, whose `load()` makes it, and the library that its arrays come from.
_SOURCES = {
    "cpu": ("opsmith_runtime.backends.cpu.backend", "numpy"),
    "gpu": ("opsmith_runtime.backends.gpu.backend", "cupy"),
}

_loaded: dict[str, Backend] = {}


def check_name(name: Any) -> str:
    if not isinstance(name, str) or (name not in _SOURCES and name not in _loaded):
        raise DeviceError(f"unknown device {name!r}; there are {sorted({*_SOURCES, *_loaded})}")
    return name


def named(name: str) -> Backend:
    if check_name(name) not in _loaded:
        with loading.lock:
            _loaded.setdefault(name, loading.load(_SOURCES[name][0]).load())
    return _loaded[name]


def register(backend: Backend) -> None:
    _loaded[backend.name] = backend


def owner(value: Any) -> Backend | None:
    """The backend of which `value` is an array, if any."""
    if isinstance(value, np.ndarray):
        return named("cpu")
    value = value.data if type(value) is StringArray else value
    for backend in list(_loaded.values()):
        if isinstance(value, backend.array_type):
            return backend
    for name, (_, library) in _SOURCES.items():
        if isinstance(value, getattr(sys.modules.get(library), "ndarray", ())):
            return named(name)
    return None
