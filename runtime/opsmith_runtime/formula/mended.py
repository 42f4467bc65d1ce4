"""Complex functions for which NumPy lacks the Array API's values at infinities and NaNs."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

__all__ = ["expm1", "tanh"]

# Added, it turns a real part of -0.0 into 0.0, and changes nothing else.
_ZERO = complex(0.0, -0.0)


def expm1(xp: ModuleType, x: Any) -> Any:
    return _where_not_finite(xp, x, xp.expm1(x) + _ZERO, lambda _: xp.exp(x) - 1)


def tanh(xp: ModuleType, x: Any) -> Any:
    def signed(usual: Any) -> Any:
        # At an infinite real part, the imaginary zero has the sign of the argument's.
        differs = xp.isinf(x.real) & (xp.signbit(usual.imag) != xp.signbit(x.imag))
        return xp.where(differs, xp.conj(usual), usual)

    return _where_not_finite(xp, x, xp.tanh(x), signed)


def _where_not_finite(xp: ModuleType, x: Any, usual: Any, other: Callable[[Any], Any]) -> Any:
    finite = xp.isfinite(x)
    # To ask a device whether all are would mean to wait for it.
    if xp is np and np.count_nonzero(finite) == finite.size:
        return usual
    return xp.where(finite, usual, other(usual))
