"""What `torch.compile` traces in place of `package.op`."""

from typing import Any

import torch

from opsmith_runtime.bridges.torch.kernels import flat


def call(bridged: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if "out" in kwargs or not flat([*args, *kwargs.values()]):
        return _untraced(function, args, kwargs)
    return bridged(*args, **kwargs)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _untraced(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)
