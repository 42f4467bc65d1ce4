"""Whether two contestants did the same work. Accuracy to the last bits is for the tests."""

from collections.abc import Sequence

import numpy as np

# Loose, because some peers round every step to 16 bits, or sum a million terms in float32.
_TOLERANCES = {"float64": 1e-9, "float32": 5e-4, "float16": 5e-2, "bfloat16": 1e-1}
_TOLERANCES |= {"complex64": 5e-4, "complex128": 1e-9}
_CHUNK = 1 << 16


def difference(ones: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> str | None:
    """How two results differ, if they do."""
    if len(ones) != len(others):
        return f"{len(ones)} arrays against {len(others)}"
    for number, (one, other) in enumerate(zip(ones, others, strict=True)):
        one, other = (a.astype("T") if a.dtype.kind == "U" else a for a in (one, other))
        if (one.shape, one.dtype) != (other.shape, other.dtype):
            return f"array {number} is {one.dtype}{one.shape} against {other.dtype}{other.shape}"
        one, other = one.ravel(), other.ravel()
        for start in range(0, one.size, _CHUNK):
            close = _close(one[start : start + _CHUNK], other[start : start + _CHUNK])
            if not close.all():
                at = start + close.argmin()
                return f"array {number} has {one[at]} against {other[at]} at {at}"
    return None


def _close(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    if one.dtype == np.int8:  # A quantised value that is near a tie may round either way.
        return abs(one.astype("int16") - other) <= 1
    if one.dtype == np.int32:  # The rounds of a chaotic iteration differ with a peer's FMA.
        return (one == other) | (np.mean(one != other) < 1e-3)
    tolerance = _TOLERANCES.get(one.dtype.name)
    if tolerance is None:
        return one == other
    if one.itemsize == 2:
        one, other = one.astype("float32"), other.astype("float32")
    # The mean allows for a value that is small because larger ones cancelled.
    size = abs(other)
    return np.isfinite(size) & (abs(one - other) <= tolerance * (size + size.mean()))
