"""Each primitive of `a + bi` and `c + di`, defined once for all backends, on the real parts."""

from collections.abc import Callable

from opsmith_runtime.formula import complex_arithmetic as arithmetic
from opsmith_runtime.formula import complex_exponentials as exponentials
from opsmith_runtime.formula import complex_logarithms as logarithms
from opsmith_runtime.formula.complex_arithmetic import Pair
from opsmith_runtime.formula.reals import Real, apply


def _rotated(function: Callable[[Real, Real], Pair]) -> Callable[[Real, Real], Pair]:
    """`f(iz) / i`, which turns a hyperbolic function into a circular one, and back."""

    def rotated(a: Real, b: Real) -> Pair:
        re, im = function(-b, a)
        return im, -re

    return rotated


# Each gives the parts of a complex result, or the one value of a real one.
COMPLEX_FUNCTIONS: dict[str, Callable[..., tuple[Real, ...]]] = {
    "add": lambda a, b, c, d: (a + c, b + d),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "negative": lambda a, b: (-a, -b),
    "positive": lambda a, b: (a, b),
    "stop_gradient": lambda a, b: (a, b),
    "with_gradient_of": lambda a, b, c, d: (a, b),
    "conj": lambda a, b: (a, -b),
    "round": lambda a, b: (apply("round", a), apply("round", b)),
    "real": lambda a, b: (a,),
    "imag": lambda a, b: (b,),
    "abs": lambda a, b: (apply("hypot", a, b),),
    "equal": lambda a, b, c, d: ((a == c) & (b == d),),
    "not_equal": lambda a, b, c, d: ((a != c) | (b != d),),
    "isnan": lambda a, b: (apply("isnan", a) | apply("isnan", b),),
    "isinf": lambda a, b: (apply("isinf", a) | apply("isinf", b),),
    "isfinite": lambda a, b: (arithmetic.is_finite(a, b),),
    "multiply": arithmetic.multiply,
    "square": lambda a, b: arithmetic.multiply(a, b, a, b),
    "divide": arithmetic.divide,
    "reciprocal": arithmetic.reciprocal,
    "sign": arithmetic.sign,
    "sqrt": arithmetic.sqrt,
    "rsqrt": arithmetic.rsqrt,
    "pow": exponentials.power,
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "sigmoid": exponentials.sigmoid,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "sin": exponentials.sin,
    "cos": exponentials.cos,
    "tan": _rotated(exponentials.tanh),
    "log": logarithms.log,
    "log1p": logarithms.log1p,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "asin": logarithms.asin,
    "acos": logarithms.acos,
    "atan": _rotated(logarithms.atanh),
    "asinh": _rotated(logarithms.asin),
    "acosh": logarithms.acosh,
    "atanh": logarithms.atanh,
}

# The operations of polynomials, in quicker forms that are right wherever the result is finite.
# An infinity or a NaN passes through each, so that one test at the end serves many of them.
TEXTBOOK: dict[str, Callable[..., tuple[Real, ...]]] = {
    "multiply": arithmetic.textbook_product,
    "square": arithmetic.textbook_square,
    **{op: COMPLEX_FUNCTIONS[op] for op in ("add", "subtract", "negative", "positive", "conj")},
}
