"""Moves arrays between devices."""

from typing import Any

import numpy as np

from opsmith_runtime import backends
from opsmith_runtime.dispatch.inputs import as_array
from opsmith_runtime.errors import blaming


@blaming
def to_device(x: Any, device: Any) -> Any:
    """`x` as an array on `device`, such as "cpu" or "gpu". One that is there is not copied."""
    place, array = backends.device(device), as_array("x", x)
    return backends.moved(array if backends.owner(array) else np.asarray(array), *place)
