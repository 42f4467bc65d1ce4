"""Moves arrays between devices."""

from typing import Any

import numpy as np

from opsmith_runtime import backends
from opsmith_runtime.dispatch.inputs import as_array
from opsmith_runtime.errors import OpError


def to_device(x: Any, device: str) -> Any:
    """`x` as an array on `device`, such as "cpu" or "gpu". One that is there is not copied."""
    try:
        destination = backends.named(device)
        array = as_array("x", x)
        source = backends.owner(array)
        if source is destination:
            return array
        return destination.from_host(np.asarray(array) if source is None else source.to_host(array))
    except OpError as error:
        error.blame("to_device")
        raise
