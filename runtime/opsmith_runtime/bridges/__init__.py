"""Hands a call with another library's tensors or lazy arrays to the bridge for that library.

Nothing here imports such a library: if it is not loaded, no argument can come from it.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from opsmith_runtime import import_hooks, unrolling

# A bridge's name, which is that of its folder, with its library's module and array type.
_TYPES = {"torch": ("torch", "Tensor"), "dask": ("dask.array", "Array")}
# The types of argument that a bridge need not convert or copy.
PLAIN = {bool, int, float, str, type(None)}
# The types for which a bridge has been needed. It plans by itself, so they are all of a key.
seen: set[type] = set()


def needed_for(values: Sequence[Any]) -> str | None:
    """The bridge for some values, or for the items of those that are lists."""
    for name, (module, attribute) in _TYPES.items():
        if kind := getattr(sys.modules.get(module), attribute, None):
            for value in values:
                items = value if type(value) is list or type(value) is tuple else (value,)
                if found := [each for each in set(map(type, items)) if issubclass(each, kind)]:
                    seen.update(found)
                    return name
    return None


def tell_dynamo(function: Callable[..., Any], package: str, name: str) -> None:
    """`torch.compile` cannot follow an op's own dispatch, so it is given this to follow instead."""
    # It runs an import statement for real, but no function that imports.
    lines = [
        "from opsmith_runtime.bridges.torch.compiling import call",
        f"from {package}.torch import {name} as bridged",
        f"from {function.__module__} import _op as op",
        "return call(op, bridged, function, args, kwargs)",
    ]
    traced = unrolling.function(["*args", "**kwargs"], lines, function=function)
    vars(function)["_torchdynamo_inline"] = traced


def _tell_threadpoolctl() -> None:
    from opsmith_runtime.bridges.threadpoolctl import register

    register()


# A limit reaches only the controllers that exist as it is set, which may be before any op is used.
import_hooks.after_import("threadpoolctl", _tell_threadpoolctl)
