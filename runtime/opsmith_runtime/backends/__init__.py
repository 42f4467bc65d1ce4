"""Finds a backend by its name or by one of its arrays, and loads it on first use."""

import sys
from collections.abc import Hashable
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


def names() -> list[str]:
    return sorted({*_SOURCES, *_loaded})


def check_name(name: Any) -> str:
    if not isinstance(name, str) or (name not in _SOURCES and name not in _loaded):
        raise DeviceError(f"unknown device {name!r}; there are {names()}")
    return name


def device(value: Any) -> tuple[Backend, Hashable]:
    """The backend and its device for a name, or for the `device` of an array."""
    for name, (_, library) in _SOURCES.items():
        if type(value).__module__.partition(".")[0] == library and not isinstance(value, str):
            number = named(name).device_number(value)
            if number is not None:
                return named(name), number
    return named(value), None


def name_of_device(value: Any) -> str:
    """As `device`, but a name needs no device behind it."""
    return check_name(value) if isinstance(value, str) else device(value)[0].name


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


def moved(array: Any, backend: Backend, number: Hashable) -> Any:
    """An array on a device: itself, if it is there. The number None is any of a backend's."""
    source = owner(array)
    assert source is not None
    if source is backend and number in (None, backend.device_of(array)):
        return array
    return backend.scope(backend.from_host, number, 0)(source.to_host(array))
