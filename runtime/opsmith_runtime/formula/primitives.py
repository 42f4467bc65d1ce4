"""Every function of the formula language: its type rule and its spelling for each target.

`rule` says how the operands' common dtype, which must be of one of `kinds`, gives the result's:

- `same`: it is the result's too;
- `counting`: likewise, but bools are taken as int8;
- `inexact`: bools and integers become the smallest float that holds them;
- `ratio`: bools and integers become float64;
- `real`: a complex operand gives a real result;
- `compare`, `test`: the result is a bool, and `compare` is exact on any two integers;
- `logical`: operands are taken as bools;
- `choice`: the first operand is taken as a bool.

A spelling is one text, or one for each of some kinds. `xp` names a NumPy and CuPy function, and
`vector` one in `backends/cpu/vector/`, or in the C library. `c` is an expression for CUDA and its
like, in which `{U}` is the unsigned type, at least 32 bits wide, in which integers wrap. Where a
target has no spelling, it computes the `definition`. Names that start with `_` serve only those.

`slopes` has the gradient of each operand, given the result `out` and its gradient `d`; with none,
the function is piecewise constant. Where one reads `where(condition, ..., 0)`, the 0 is final: no
infinite slope further in can turn it into NaN. So it is where a function is `flat`, as far out as
its slope has underflowed. Ties and corners follow PyTorch.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

Spelling: TypeAlias = str | Mapping[str, str] | None
TargetName: TypeAlias = Literal["xp", "vector", "c"]


class Primitive(NamedTuple):
    name: str
    params: str
    rule: str
    kinds: str
    xp: Spelling = None
    vector: Spelling = None
    c: Spelling = None
    definition: Spelling = None
    # For a function that cannot be computed in float32 and then rounded.
    on_halves: str | None = None
    slopes: tuple[str | None, ...] = ()
    flat: str | None = None

    def sloping(self, *slopes: str | None, flat: str | None = None) -> "Primitive":
        return self._replace(slopes=slopes, flat=flat)

    def spelling(self, target: TargetName | Literal["definition"], kind: str) -> str | None:
        spelling: Spelling = getattr(self, target)
        if spelling is None or isinstance(spelling, str):
            return spelling
        return next((text for kinds, text in spelling.items() if kind in kinds), None)


def _math(name: str, home: str, params: str = "x", kinds: str = "fc", xp: str = "") -> Primitive:
    """A function that C and NumPy both have."""
    arguments = ", ".join(f"{{{param}}}" for param in params.split())
    return Primitive(
        name, params, "inexact", kinds, xp or name, f"{home}.{name}", f"{name}({arguments})"
    )


def _rounding(name: str, c_name: str) -> Primitive:
    vector, c = {"f": f"llvm.{c_name}"}, {"f": f"{c_name}({{x}})"}
    kinds = "biufc" if name == "round" else "biuf"
    return Primitive(name, "x", "same", kinds, {"fc": c_name}, vector, c, definition="x")


def _arithmetic(name: str, method: str, symbol: str, on_bools: str | None) -> Primitive:
    c = {"f": f"{{x}} {symbol} {{y}}", "iu": f"({{U}}){{x}} {symbol} ({{U}}){{y}}"}
    kinds = "biufc" if on_bools else "iufc"
    return Primitive(name, "x y", "same", kinds, name, {"iuf": f"operator.{method}"}, c, on_bools)


def _comparison(name: str, method: str, symbol: str, kinds: str = "biuf") -> Primitive:
    c = f"{{x}} {symbol} {{y}}"
    return Primitive(name, "x y", "compare", kinds, name, f"operator.{method}", c)


def _bitwise(name: str, method: str, symbol: str) -> Primitive:
    return Primitive(
        name, "x y", "same", "biu", name, f"operator.{method}", f"{{x}} {symbol} {{y}}"
    )


def _defined(
    name: str, params: str, rule: str, kinds: str, definition: Spelling, xp: Spelling = ""
) -> Primitive:
    """A function that compiled kernels build from others. NumPy's has the same name by default."""
    return Primitive(name, params, rule, kinds, name if xp == "" else xp, definition=definition)


_FLOAT_FLOOR_DIVIDE = """
rest = _fmod(x, y)
ratio = (x - rest) / y - ((rest != 0) & ((y < 0) != (rest < 0)))
whole = floor(ratio) + (ratio - floor(ratio) > 0.5)
out = where(y == 0, x / y, where(ratio == 0, copysign(0, x / y), whole))
"""
# The processor traps on a zero divisor, and on the least integer over -1.
_SIGNED_FLOOR_DIVIDE = """
safe = where((y == 0) | (y == -1), 1, y)
ratio = _quotient(x, safe)
rest = x - ratio * safe
out = where(y == 0, 0, where(y == -1, -x, ratio - ((rest != 0) & ((rest < 0) != (y < 0)))))
"""
_FLOAT_REMAINDER = """
rest = _fmod(x, y)
out = where(rest == 0, copysign(0, y), where((y < 0) != (rest < 0), rest + y, rest))
"""
# Five eighths of the relative spacing rounds to the neighbour, on either side of a power of two.
_HALF_NEXTAFTER = """
step = maximum(abs(x) * (0.625 * eps), tiny)
moved = where(isinf(x), copysign(huge, x), where(y > x, x + step, x - step))
moved = where(moved == 0, copysign(0, x), moved)
out = astype(where((x < y) | (x > y), moved, where(x == y, y, nan)), dtype)
"""
_SIGNED_POW = "where((y >= 0) | (abs(x) == 1), _power(x, where(y >= 0, y, y & 1)), 0)"
_SHIFT_FITS = "(y >= 0) & (y < _width(x))"
_SIGMOID = "where(real(x) < 0, exp(x) / (1 + exp(x)), 1 / (1 + exp(-x)))"

# The lesser of `out` and `1 - out`, with all its digits.
_TAIL = "sigmoid(-abs(x))"
_WINNER = "where(not ({}), where(x == y, d * 0.5, d), 0)"
_ANGLE = """
length = hypot(x, y)
out = where((length != 0) & (length != inf), d * ({} / length) / length, 0)
"""
_ALONG_RADIUS = "where(out != 0, d * where(isinf({0}), sign({0}), {0} / out), 0)"
# Further out than these, the slope of a float64 is 0.
_FLAT_BELOW, _FLAT = "x < -750", "abs(x) > 750"

# That of the nearest power of two. No scale helps 0, an infinity or NaN.
_EXPONENT = "where((x != 0) & isfinite(x), round(log2(abs(x))), 0)"
# In two steps, since `2 ** y` alone may not be a float.
_LDEXP = """
power = clip(y, 2 - 2 * _bias(x), 2 * _bias(x))
out = x * _exp2(floor(0.5 * power)) * _exp2(ceil(0.5 * power))
"""

_TABLE = [
    _arithmetic("add", "add", "+", on_bools="x | y").sloping("d", "d"),
    _arithmetic("subtract", "sub", "-", on_bools=None).sloping("d", "-d"),
    _arithmetic("multiply", "mul", "*", on_bools="x & y").sloping("d * y", "d * x"),
    Primitive("divide", "x y", "ratio", "fc", "divide", "operator.truediv", "{x} / {y}").sloping(
        "d / y", "-d * (out / y)"
    ),
    Primitive(
        "negative",
        "x",
        "same",
        "iufc",
        "negative",
        "operator.neg",
        {"f": "-{x}", "iu": "0 - ({U}){x}"},
    ).sloping("-d"),
    _defined("positive", "x", "same", "iufc", "x").sloping("d"),
    _defined("square", "x", "counting", "iufc", "x * x").sloping("2 * d * x"),
    _defined("reciprocal", "x", "ratio", "fc", "1 / x").sloping("-d * out * out"),
    Primitive(
        "abs",
        "x",
        "real",
        "biufc",
        "abs",
        {"f": "llvm.fabs"},
        {"f": "fabs({x})"},
        {"i": "where(x < 0, -x, x)", "bu": "x"},
    ).sloping("d * sign(x)"),
    _defined(
        "sign",
        "x",
        "same",
        "iufc",
        {"if": "where(x > 0, 1, where(x < 0, -1, abs(x)))", "u": "minimum(x, 1)"},
    ),
    _defined(
        "floor_divide",
        "x y",
        "counting",
        "iuf",
        {
            "f": _FLOAT_FLOOR_DIVIDE,
            "i": _SIGNED_FLOOR_DIVIDE,
            "u": "where(y == 0, 0, _quotient(x, maximum(y, 1)))",
        },
    ),
    _defined(
        "remainder",
        "x y",
        "counting",
        "iuf",
        {"f": _FLOAT_REMAINDER, "iu": "where(y == 0, 0, x - x // y * y)"},
    ).sloping("d", "-d * (x // y)"),
    Primitive(
        "pow",
        "x y",
        "counting",
        "iufc",
        {"fc": "power"},
        {"f": "power.pow"},
        {"f": "pow({x}, {y})"},
        {"i": _SIGNED_POW, "u": "_power(x, y)"},
    ).sloping(
        "where(y != 0, d * y * x ** (y - 1), 0)",
        "where(((x != 0) | (y < 0)) & (out != 0), d * out * log(x), 0)",
    ),
    _defined("maximum", "x y", "same", "biuf", "where(isnan(x), x, where(x > y, x, y))").sloping(
        _WINNER.format("x < y"), _WINNER.format("y < x")
    ),
    _defined("minimum", "x y", "same", "biuf", "where(isnan(x), x, where(x < y, x, y))").sloping(
        _WINNER.format("x > y"), _WINNER.format("y > x")
    ),
    _defined("clip", "x min max", "same", "biuf", "minimum(maximum(x, min), max)", xp=None).sloping(
        "where((x >= min) & (x <= max), d, 0)",
        "where((x < min) & (min < max), d, 0)",
        "where((x > max) | (max < min), d, 0)",
    ),
    Primitive(
        "where", "c x y", "choice", "biufc", "where", "basic.where", "{c} ? {x} : {y}"
    ).sloping(None, "where(c, d, 0)", "where(not c, d, 0)"),
    _defined("gap", "x y", "inexact", "f", "where(x == y, 0, x - y)", xp=None).sloping("d", "-d"),
    _defined("stop_gradient", "x", "same", "biufc", "x", xp=None),
    _defined("with_gradient_of", "x y", "same", "biufc", "x", xp=None).sloping(None, "d"),
    # See `second_routes`.
    _defined("_rarely", "x", "logical", "b", "x", xp=None),
    Primitive(
        "_second_route", "c x y", "choice", "biufc", "where", "basic.where", "{c} ? {x} : {y}"
    ),
    Primitive("_guarded", "c x", "choice", "biufc", None, "basic.guarded", "{x}", "x"),
    _rounding("floor", "floor"),
    _rounding("ceil", "ceil"),
    _rounding("trunc", "trunc"),
    _rounding("round", "rint"),
    _comparison("less", "lt", "<"),
    _comparison("less_equal", "le", "<="),
    _comparison("greater", "gt", ">"),
    _comparison("greater_equal", "ge", ">="),
    _comparison("equal", "eq", "==", "biufc"),
    _comparison("not_equal", "ne", "!=", "biufc"),
    _defined("isnan", "x", "test", "biufc", "x != x"),
    _defined("isinf", "x", "test", "biufc", {"f": "abs(x) == inf", "biu": "x != x"}),
    _defined("isfinite", "x", "test", "biufc", {"f": "abs(x) < inf", "biu": "x == x"}),
    _defined("signbit", "x", "test", "biuf", {"f": "copysign(1, x) < 0", "biu": "x < 0"}),
    _bitwise("bitwise_and", "and_", "&"),
    _bitwise("bitwise_or", "or_", "|"),
    _bitwise("bitwise_xor", "xor", "^"),
    Primitive(
        "bitwise_invert",
        "x",
        "same",
        "biu",
        "invert",
        "operator.invert",
        {"b": "!{x}", "iu": "~{x}"},
    ),
    _defined(
        "bitwise_left_shift",
        "x y",
        "counting",
        "iu",
        f"where({_SHIFT_FITS}, _shift_left(x, y & (_width(x) - 1)), 0)",
        xp="left_shift",
    ),
    _defined(
        "bitwise_right_shift",
        "x y",
        "counting",
        "iu",
        {
            "i": f"_shift_right(x, where({_SHIFT_FITS}, y, _width(x) - 1))",
            "u": f"where({_SHIFT_FITS}, _shift_right(x, y & (_width(x) - 1)), 0)",
        },
        xp="right_shift",
    ),
    _defined("logical_and", "x y", "logical", "b", "x & y"),
    _defined("logical_or", "x y", "logical", "b", "x | y"),
    _defined("logical_xor", "x y", "logical", "b", "x ^ y"),
    _defined("logical_not", "x", "logical", "b", "~x"),
    _defined("real", "x", "real", "biufc", "x")
    ._replace(vector={"c": "basic.real"}, c={"c": "{x}.re"})
    .sloping("d"),
    _defined("imag", "x", "real", "iufc", "0", xp={"c": "imag"})._replace(
        vector={"c": "basic.imag"}, c={"c": "{x}.im"}
    ),
    _defined("conj", "x", "same", "biufc", "x", xp={"c": "conj"}).sloping("d"),
    _math("sqrt", "llvm").sloping("d / (2 * out)"),
    _defined("rsqrt", "x", "inexact", "fc", "1 / sqrt(x)", xp=None).sloping("-0.5 * d * out / x"),
    _math("exp", "exponential").sloping("d * out", flat=_FLAT_BELOW),
    _math("expm1", "exponential").sloping("d * exp(x)", flat=_FLAT_BELOW),
    _math("tanh", "exponential").sloping("d * _tanh_slope(x)", flat=_FLAT),
    _math("sinh", "exponential").sloping("d * cosh(x)"),
    _math("cosh", "exponential").sloping("d * sinh(x)"),
    _math("log", "logarithm").sloping("d / x"),
    _math("log1p", "logarithm").sloping("d / (1 + x)"),
    _math("log2", "logarithm").sloping("d / (x * log(2))"),
    _math("log10", "logarithm").sloping("d / (x * log(10))"),
    _math("sin", "trigonometric").sloping("d * cos(x)"),
    _math("cos", "trigonometric").sloping("-d * sin(x)"),
    _math("tan", "trigonometric").sloping("d * (1 + out * out)"),
    _math("asin", "inverse_trigonometric", xp="arcsin").sloping("d / sqrt((1 - x) * (1 + x))"),
    _math("acos", "inverse_trigonometric", xp="arccos").sloping("-d / sqrt((1 - x) * (1 + x))"),
    _math("atan", "inverse_trigonometric", xp="arctan").sloping("d / (1 + x * x)", flat="isinf(x)"),
    _math("asinh", "inverse_hyperbolic", xp="arcsinh").sloping("d / hypot(x, 1)"),
    _math("acosh", "inverse_hyperbolic", xp="arccosh").sloping("d / (sqrt(x - 1) * sqrt(x + 1))"),
    _math("atanh", "inverse_hyperbolic", xp="arctanh").sloping("d / ((1 - x) * (1 + x))"),
    _math("atan2", "inverse_trigonometric", "x y", "f", xp="arctan2").sloping(
        _ANGLE.format("y"), _ANGLE.format("-x")
    ),
    _math("hypot", "hypotenuse", "x y", "f").sloping(
        _ALONG_RADIUS.format("x"), _ALONG_RADIUS.format("y")
    ),
    _math("nextafter", "libm", "x y", "f")._replace(on_halves=_HALF_NEXTAFTER).sloping("d", None),
    _math("copysign", "llvm", "x y", "f").sloping("d * sign(x) * copysign(1, y)", None),
    _math("erf", "error_function", kinds="f")
    ._replace(xp=None)
    .sloping("d * (2 / sqrt(pi)) * exp(-x * x)", flat=_FLAT),
    _math("erfc", "error_function", kinds="f")
    ._replace(xp=None)
    .sloping("d * (-2 / sqrt(pi)) * exp(-x * x)", flat=_FLAT),
    Primitive(
        "sigmoid",
        "x",
        "inexact",
        "fc",
        vector="exponential.sigmoid",
        c={"f": "({x} < 0 ? exp(-fabs({x})) : 1) / (1 + exp(-fabs({x})))"},
        definition=_SIGMOID,
    ).sloping(f"d * {_TAIL} * (1 - {_TAIL})", flat=_FLAT),
    Primitive(
        "ndtr",
        "x",
        "inexact",
        "f",
        vector="error_function.ndtr",
        definition="0.5 * erfc(x * -sqrt(0.5))",
    ).sloping("d * rsqrt(2 * pi) * exp(-0.5 * x * x)", flat=_FLAT),
    Primitive(
        "softplus",
        "x",
        "inexact",
        "f",
        vector="logarithm.softplus",
        definition="maximum(x, 0) + log1p(exp(-abs(x)))",
    ).sloping("d * sigmoid(x)", flat=_FLAT_BELOW),
    _defined(
        "logaddexp",
        "x y",
        "inexact",
        "f",
        "where(x == y, x + log(2), maximum(x, y) + softplus(-abs(x - y)))",
    ).sloping("d * sigmoid(gap(x, y))", "d * sigmoid(gap(y, x))"),
    # As `1 - out * out` it would cancel.
    Primitive(
        "_tanh_slope",
        "x",
        "same",
        "f",
        vector="exponential.tanh_slope",
        definition="4 * exp(-2 * abs(x)) / (1 + exp(-2 * abs(x))) ** 2",
    ),
    # For a whole number, where the result is a normal float.
    Primitive("_exp2", "x", "same", "f", "exp2", "basic.exp2", "ldexp({x} * 0 + 1, (int){x})"),
    _defined("_exponent", "x", "same", "f", _EXPONENT, xp=None),
    _defined("_ldexp", "x y", "same", "f", _LDEXP, xp=None),
    # A product that is 0 once it is subnormal, so that it cannot come back with its digits lost.
    _defined(
        "_flushed_product",
        "x y",
        "same",
        "f",
        "where(abs(x * y) < 2.0 ** (1 - _bias(x)), 0, x * y)",
        xp=None,
    ),
    # A subscript `x` in a dimension of size `y`.
    _defined("_clamp", "x y", "same", "i", "maximum(minimum(x, y - 1), 0)", xp=None),
    _defined("_wrap", "x y", "same", "i", "x % y", xp=None),
    _defined("_checked", "x y", "same", "i", "x", xp=None),
    Primitive("_complex", "x y", "same", "f", vector="basic.joined", c="joined({x}, {y})"),
    Primitive("_fmod", "x y", "same", "f", "fmod", "basic.fmod", "fmod({x}, {y})"),
    Primitive("_quotient", "x y", "same", "iu", None, "basic.quotient", "{x} / {y}"),
    Primitive("_power", "x y", "same", "iu", "power", "basic.power", "integer_power({x}, {y})"),
    Primitive("_shift_left", "x y", "same", "iu", None, "operator.lshift", "({U}){x} << {y}"),
    Primitive("_shift_right", "x y", "same", "iu", None, "operator.rshift", "{x} >> {y}"),
]

PRIMITIVES = {primitive.name: primitive for primitive in _TABLE}


def is_costly(op: str) -> bool:
    """Whether it is a division or more, and so slower than to read its result from memory."""
    return op == "pow" or (op in PRIMITIVES and PRIMITIVES[op].rule in ("inexact", "ratio"))
