"""One module a contestant. Each is imported only when a case needs it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, Protocol, TypeAlias

import numpy as np

from benchmarks.cases import Case

Call: TypeAlias = Callable[[], Any]

OURS = "opsmith"
PEERS = {
    "numpy": "numpy_scipy",
    "torch": "torch_eager",
    "compile": "torch_compile",
    "jax": "jax_jit",
    "paddle": "paddle_eager",
}


class Contestant(Protocol):
    def prepare(self, case: Case, data: list[np.ndarray]) -> list[Call]:
        """Each way to do the case, with the inputs already in the library's own memory.

        A call returns the outputs, or for a gradient case the outputs and the gradients.
        """

    def to_numpy(self, result: Any) -> np.ndarray:
        """One array of what a call returned."""


class OnDevice:
    """A contestant whose `prepare` takes a device, bound to one."""

    def __init__(self, contestant: Any, device: str) -> None:
        self.prepare = partial(contestant.prepare, device=device)
        self.to_numpy = contestant.to_numpy


def load(name: str) -> Contestant:
    return import_module(f"{__name__}.{'ours' if name == OURS else PEERS[name]}")
