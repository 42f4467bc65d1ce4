"""Lets a generated module offer its ops without importing them."""

import sys
from collections.abc import Mapping
from typing import Any

from opsmith_runtime import bridges, loading


def export_lazily(
    module: str,
    ops: Mapping[str, str],
    function: str | None = None,
    others: Mapping[str, str] | None = None,
) -> None:
    """Each of `ops` gives `function` of its op's module, by default the op itself.

    `others` has the module of each further name; "." stands for a submodule of that name.
    """
    namespace = vars(sys.modules[module])
    package, homes = namespace["__package__"], others or {}

    def fetch(name: str) -> Any:
        if name in ops:
            value = getattr(loading.load(f"{package}._ops.{ops[name]}"), function or ops[name])
            if function is None:
                bridges.tell_dynamo(value, package, name)
        elif name == "torch" and homes:  # It is not listed, since it needs PyTorch.
            value = loading.load_with_setup(f"{package}.torch")
        elif homes.get(name) == ".":
            value = loading.load(f"{package}.{name}")
        elif name in homes:
            value = getattr(loading.load(homes[name]), name)
        else:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        namespace[name] = value
        return value

    names = sorted([*ops, *homes])
    namespace.update(__all__=names, __getattr__=fetch, __dir__=lambda: names)
