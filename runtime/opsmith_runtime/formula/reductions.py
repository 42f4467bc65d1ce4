"""The reductions of the formula language: how each combines two values, and its gradient."""

from math import inf
from typing import NamedTuple

from opsmith_runtime.dtypes import KIND, integer_range


class Reduction(NamedTuple):
    """`step` is the primitive that combines two values. A float's sum or product is a float64.

    `slope` is as for a primitive, and may itself reduce. `total` is `out` before it is rounded.
    """

    name: str
    step: str
    kinds: str
    slope: str | None = None

    def identity(self, dtype: str) -> float:
        if self.name not in ("max", "min"):
            return self.name in ("prod", "all")
        bounds = {"b": (0, 1), "f": (-inf, inf)}.get(KIND[dtype]) or integer_range(dtype)
        return bounds[self.name == "min"]


_EXTREME = """
hit = (x == out) | isnan(x)
out = where(hit, d / sum(astype(hit, dtype)), 0)
"""
# The product of the float64 `terms` as `fraction * 2 ** exponent`, for when `quick` has lost it.
SPLIT_PRODUCT = """
is_lost = _rarely(not 0 < abs(quick) < inf)
powers = _exponent(terms)
logs = sum(log2(abs(_ldexp(terms, -powers))))
whole = where(isfinite(logs), floor(logs), 0)
exponent = sum(powers) + whole
fraction = exp(log(2) * (logs - whole)) * where(sum(signbit(terms)) & 1, -1, 1)
"""
# The product of the others. It may be in range where that of all is not, or is 0 or infinite.
_OTHERS = f"""
quick = total
terms = astype(where(x == 0, 1, where(isinf(x), sign(x), x)), "float64")
{SPLIT_PRODUCT}
own = _ldexp(terms, -powers)
others = _ldexp(fraction / own, exponent - powers)
has_zero = sum(x == 0) > (x == 0)
infinite = where(isnan(others) | has_zero, nan, copysign(inf, others))
others = where(sum(isinf(x)) > isinf(x), infinite, where(has_zero, 0, others))
out = d * where(is_lost, others, quick / x)
"""

REDUCTIONS = {
    reduction.name: reduction
    for reduction in (
        Reduction("sum", "add", "biufc", "d"),
        Reduction("prod", "multiply", "biufc", _OTHERS),
        Reduction("max", "maximum", "biuf", _EXTREME),
        Reduction("min", "minimum", "biuf", _EXTREME),
        Reduction("any", "bitwise_or", "biufc"),
        Reduction("all", "bitwise_and", "biufc"),
    )
}
