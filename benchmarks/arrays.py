"""A case's arrays: declared by shape, and filled only when the case runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import ml_dtypes  # noqa: F401  (gives NumPy the name "bfloat16")
import numpy as np

K = 1 << 10
M = 1 << 20

_VIEWS = {
    "transposed": lambda x: x.T,
    "every-other": lambda x: x[:, ::2],
    "left-half": lambda x: x[:, : x.shape[1] // 2],
}


@dataclass(frozen=True)
class Array:
    """Normal values, or values `within` bounds. With a `view`, `shape` is that of its base."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    view: Literal["transposed", "every-other", "left-half"] | None = None
    within: tuple[float, float] | None = None
    seed: int | None = None

    def __str__(self) -> str:
        words = ["x".join(map(_short, self.shape)) or "0-d", self.dtype, self.view]
        return " ".join(word for word in words if word not in (None, "float32"))

    def filled(self, position: int) -> np.ndarray:
        """The base array. Its values depend on `seed`, or else on its position in the call."""
        start = (position if self.seed is None else self.seed) * 1009
        if self.dtype[0] in "TU":
            length = int(self.dtype[1:])
            codes = np.random.default_rng(start).integers(32, 127, (*self.shape, length), "uint32")
            return codes.view(f"U{length}")[..., 0].astype(self.dtype[0])
        values = _noise()[start : start + math.prod(self.shape)]
        if self.within:
            low, high = self.within
            values = low + (high - low) * (1 + np.tanh(values)) / 2
        if self.dtype.startswith("complex"):
            values = values + 1j * values[::-1]
        if self.dtype == "bool":
            values = values > -0.5
        return np.resize(values.astype(self.dtype), self.shape).copy()

    def viewed(self, base: Any) -> Any:
        """The argument itself, from the base in any library's array type."""
        return _VIEWS[self.view](base) if self.view else base


def array(*shape: int, **options: Any) -> Array:
    return Array(shape, **options)


def leaves(value: Any) -> Iterator[Any]:
    """What nested lists and tuples hold, apart from None."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from leaves(each)
    elif value is not None:
        yield value


@cache
def _noise() -> np.ndarray:
    # Repeating this is quicker than drawing 16M values. Its odd length keeps the rows different.
    return np.random.default_rng(0).standard_normal(1_500_007)


def _short(size: int) -> str:
    if size >= M and size % M == 0:
        return f"{size // M}M"
    return f"{size // K}K" if size >= 16 * K and size % K == 0 else str(size)
