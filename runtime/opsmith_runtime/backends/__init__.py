"""Finds a backend by its name or by one of its arrays, and loads it on first use."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from opsmith_runtime import entry_points, loading
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.errors import DeviceError
from opsmith_runtime.strings import StringArray

# What a plug-in gives as entry points: the function that makes a backend, and its arrays' library.
BUILT_IN = {name: f"{__name__}.{name}.backend:load" for name in ("cpu", "gpu")}
LIBRARIES = {"numpy": "cpu", "cupy": "gpu"}

_loaded: dict[str, Backend] = {}


def names() -> list[str]:
    """The built-in backends, and then those of installed plug-ins."""
    others = {*_loaded, *(name for name, _ in entry_points.installed("backends"))}
    return [*BUILT_IN, *sorted(others - BUILT_IN.keys())]


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not (name in BUILT_IN or name in _loaded or name in names()):
        raise DeviceError(f"unknown device {name!r}; there are {names()}")
    return name


def named(name: str) -> Backend:
    if check_name(name) not in _loaded:
        with loading.lock:
            if name not in _loaded:
                _loaded[name] = _load(name)
    return _loaded[name]


def _load(name: str) -> Backend:
    sources = [BUILT_IN[name]] if name in BUILT_IN else []
    sources = sources or [value for key, value in entry_points.installed("backends") if key == name]
    if len(sources) > 1:
        raise DeviceError(f"several plug-ins offer the device {name!r}: {', '.join(sources)}")
    module, _, function = sources[0].partition(":")
    try:
        backend = getattr(loading.load(module), function)()
    except DeviceError:
        raise
    except Exception as error:
        raise DeviceError(f"the {name} backend did not load from {module}: {error!r}") from error
    if not isinstance(backend, Backend) or backend.name != name:
        raise DeviceError(f"{sources[0]} gave {backend!r}, not a Backend named {name!r}")
    return backend


def register(backend: Backend) -> None:
    """Add a backend that has no entry point."""
    _loaded[backend.name] = backend


def _of_library(value: Any) -> Backend | None:
    """The backend for the library from which a value's type, or one of its bases, comes."""
    for kind in type(value).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in sys.stdlib_module_names:
            continue
        if name := LIBRARIES.get(library) or dict(entry_points.installed("arrays")).get(library):
            return named(name)
    return None


def device(value: Any) -> tuple[Backend, Hashable]:
    """The backend and its device for a name, or for a library's own object for a device."""
    backend = None if isinstance(value, str) else _of_library(value)
    if backend and (number := backend.device_number(value)) is not None:
        return backend, number
    return named(value), None


def name_of_device(value: Any) -> str:
    """As `device`, but a name needs no device behind it."""
    return check_name(value) if isinstance(value, str) else device(value)[0].name


def owner(value: Any) -> Backend | None:
    """The backend of which `value` is an array, if any."""
    if isinstance(value, np.ndarray):
        return named("cpu")
    value = value.data if type(value) is StringArray else value
    for backend in list(_loaded.values()):
        if isinstance(value, backend.array_type):
            return backend
    found = _of_library(value) if hasattr(value, "strides") else None
    return found if found and found.holds(value) else None


def moved(array: Any, backend: Backend, number: Hashable) -> Any:
    """An array on a device: itself, if it is there. The number None is any of a backend's."""
    source = owner(array)
    assert source is not None
    if source is backend and number in (None, backend.device_of(array)):
        return array
    return backend.scope(backend.from_host, number, 0)(source.to_host(array))
