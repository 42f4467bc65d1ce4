"""How far the plain form can rely on NumPy for complex numbers. The rest goes to our own kernels.

It never relies on CuPy, whose functions flush subnormals and have other special values.
"""

from collections.abc import Callable
from contextvars import Context
from types import ModuleType
from typing import Any

import numpy as np

# NumPy has none of these, or one that is wrong with no floating-point error to tell: it loses the
# real part of `log1p` near 0, and the others lack the Array API's values at zeros or infinities.
NOT_IN_NUMPY = frozenset({"expm1", "log1p", "sigmoid", "sign", "tan", "tanh"})

# With sizes between 1/2 and 2, a product of this many is a normal float64.
_MOST_FACTORS = 512
# A power of two beyond this takes any such product to 0 or to infinity.
_MOST_EXPONENT = 4096


def _raising(*errors: str) -> Callable[[], Context]:
    context = Context()
    actions: dict[str, Any] = dict.fromkeys(errors, "raise")
    context.run(np.seterr, all="ignore", **actions)
    return context.copy


# NumPy's are right unless they raise a `FloatingPointError` in a context that these give.
CHECKED = {
    "multiply": _raising("over"),
    "square": _raising("over"),
    "divide": _raising("over", "under"),
    "prod": _raising("over", "under"),
    "reciprocal": _raising("over", "under", "invalid"),
    "pow": _raising("over", "under", "invalid", "divide"),
}


def scaled_product(xp: ModuleType, rows: Any) -> Any:
    """The product of each row of a complex128 matrix, with the powers of two added up apart."""
    total = 0
    while (length := rows.shape[1]) > 1:
        _, exponents = xp.frexp(xp.maximum(abs(rows.real), abs(rows.imag)))
        rows, total = _scaled(xp, rows, -exponents), total + exponents.sum(1, dtype="int64")
        count, rest = divmod(length, _MOST_FACTORS)
        groups = [rows[:, rest:].reshape(len(rows), count, _MOST_FACTORS)] if count else []
        groups += [rows[:, None, :rest]] if rest else []
        rows = xp.concatenate([group.prod(2) for group in groups], 1)
    limited = xp.clip(xp.asarray(total), -_MOST_EXPONENT, _MOST_EXPONENT)
    return _scaled(xp, rows[:, 0], limited.astype("int32"))


def _scaled(xp: ModuleType, z: Any, exponents: Any) -> Any:
    result = xp.empty(z.shape, z.dtype)
    xp.ldexp(z.real, exponents, out=result.real)
    xp.ldexp(z.imag, exponents, out=result.imag)
    return result
