"""Running sums and products, in array code, whose partial results never overflow or underflow.

Each takes a C-contiguous float64 or complex128 array. They scale only by powers of two, so where
a plain scan stays in range they give its very bits. Neither waits for a device.
"""

from types import ModuleType
from typing import Any

# Divided by this, no array's elements add up to an overflow.
SUM_SCALE = 2.0**64
# Scaled by 2 to this power, or by its inverse, anything near 1 is out of range.
_BEYOND = 1100


def running_sum(xp: ModuleType, x: Any, axis: int) -> Any:
    parts = _parts(x)
    plain, scaled = parts.cumsum(axis), (parts * (1 / SUM_SCALE)).cumsum(axis)
    return _whole(xp.where(xp.isfinite(plain), plain, scaled * SUM_SCALE), x)


def running_product(xp: ModuleType, x: Any, axis: int) -> Any:
    """Each factor is scaled to keep the product near 1, so the order of the scan is free too."""
    logarithms = xp.fmin(xp.fmax(xp.log2(abs(x)), -1075.0), 1025.0)
    exponents = xp.rint(logarithms.cumsum(axis))
    shifts, lead = -exponents, (slice(None),) * axis
    shifts[(*lead, slice(1, None))] += exponents[(*lead, slice(-1))]
    near_one = _times_power_of_two(xp, x, shifts).cumprod(axis)
    return _times_power_of_two(xp, near_one, exponents.clip(-_BEYOND, _BEYOND))


def _times_power_of_two(xp: ModuleType, x: Any, exponents: Any) -> Any:
    return _whole(
        xp.ldexp(_parts(xp.ascontiguousarray(x)), exponents.astype("int32")[..., None]), x
    )


def _parts(x: Any) -> Any:
    """With a last axis for the real and, if there is one, the imaginary part."""
    return x[..., None].view("float64")


def _whole(parts: Any, like: Any) -> Any:
    return parts.reshape(-1).view(like.dtype).reshape(like.shape)
