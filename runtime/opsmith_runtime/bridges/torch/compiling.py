"""What `torch.compile` traces in place of `package.op`."""

from importlib import import_module
from typing import Any

import torch

from opsmith_runtime.bridges.torch.frames import never_entered
from opsmith_runtime.bridges.torch.tensors import flat


def call(
    op: Any, bridged: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    _never_enter(op.schema.package, op.schema.name)
    given = {name: value for name, value in kwargs.items() if name != "out"}
    if not flat([*args, *given.values()]):
        return _untraced(function, args, kwargs)
    result, out = bridged(*args, **given), kwargs.get("out")
    return result if out is None else op.bridge("torch").write(result, out)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _never_enter(package: str, name: str) -> None:
    """After a graph break, `torch.compile` would try the op's function and all that it calls."""
    never_entered(getattr(import_module(package), name))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _untraced(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)
