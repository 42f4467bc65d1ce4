"""Functions that are written in the language itself, and expanded where a formula calls them."""

from opsmith_runtime.dtypes import KIND
from opsmith_runtime.formula.graph import Index, Over
from opsmith_runtime.formula.reductions import SPLIT_PRODUCT
from opsmith_runtime.formula.terms import Algebra, Term, TermError, register

# Partial products leave the range of a float64 in an order that depends on the lanes and threads.
_PROD = f"""
terms = astype(x, "float64")
{SPLIT_PRODUCT}
out = with_gradient_of(where(is_lost, _ldexp(fraction, exponent), quick), quick)
"""

# What underflows in the second route is far below the rounding errors of what overflowed.
_SAFE_TOTAL = """
quick = {0}(x)
small = {0}(x * 2.0**-64)
scaled = small * 2.0**64
if isdtype(x, "complex"):  # To scale an infinite part makes the other NaN.
    scaled = where(isfinite(small), scaled, quick)
out = with_gradient_of(where(_rarely(not isfinite(quick)), scaled, quick), quick)
"""

# `log(sum(exp(x - top)))`. A total near 1 has lost the digits of all terms but the greatest.
_LOG_OF_SHIFTED_SUM = """
terms = exp(gap(x, top))
total = sum(terms)
accurate = log1p(where(total < 1.5, sum(where(x == top, 0, terms)), total - 1))
out = with_gradient_of(accurate, log(total))
"""

# Within these limits, a sum of squares has room for its gradient.
_SAFE_SCALE = """
bias = _bias(largest)
limit = 2.0 ** (100 if bias == 127 else 900)
power = clip(-_exponent(largest), 1 - bias, bias - 1)
out = where(_rarely(not 1 / limit < squares < limit), _exp2(power), 1)
"""


def prod(algebra: Algebra, x: Term, over: tuple[Index, ...]) -> Term:
    """Of floats."""
    dtype = register(x.dtype)
    quick = algebra.graph.reduction("prod", "float64", algebra.coerce(x, dtype), Over(over))
    product = algebra.expanded(_PROD, {"x": x, "quick": Term.of(quick)}, Over(over))
    return Term(algebra.coerce(product, dtype), x.dtype, x.weak)


def safe_total(algebra: Algebra, name: str, x: Term, over: tuple[Index, ...]) -> Term:
    """A "sum" or a "mean". float16 is added in float32, where it cannot overflow."""
    if KIND[x.dtype] not in "fc" or x.dtype == "float16":
        return algebra.reduce(name, x, Over(over))
    return algebra.expanded(_SAFE_TOTAL.format(name), {"x": x}, Over(over))


def logsumexp(algebra: Algebra, x: Term, over: tuple[Index, ...]) -> Term:
    def log_of_shifted_sum(values: Term, top: Term) -> Term:
        return algebra.expanded(_LOG_OF_SHIFTED_SUM, {"x": values, "top": top}, Over(over))

    if x.node.op == "gap":  # `gap(y, max(y))` needs no further shift.
        values, top = (x._replace(node=arg) for arg in x.node.args)
        if top.node is algebra.reduce("max", values, Over(over, needs_elements=True)).node:
            return log_of_shifted_sum(values, top)
    top = algebra.reduce("max", x, Over(over))
    return algebra.apply("add", top, log_of_shifted_sum(x, top))


def safe_scale(algebra: Algebra, squares: Term, largest: Term) -> Term:
    if KIND[squares.dtype] + KIND[largest.dtype] != "ff":
        raise TermError(f"safe_scale takes floats, not {squares.dtype} and {largest.dtype}")
    computed = largest._replace(node=algebra.coerce(largest, register(largest.dtype)))
    return algebra.expanded(_SAFE_SCALE, {"squares": squares, "largest": computed})
