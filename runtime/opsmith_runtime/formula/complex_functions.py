"""Functions of `x = a + bi` and `y = c + di`, defined on the parts, so that they compile."""

# Smith's way, which squares nothing.
_COMPLEX_DIVIDE = """
is_wide = abs(c) >= abs(d)
ratio = where(is_wide, d, c) / where(is_wide, c, d)
scale = 1 / where(is_wide, c + d * ratio, d + c * ratio)
is_zero = (c == 0) & (d == 0)
re = where(is_zero, a * inf, where(is_wide, a + b * ratio, a * ratio + b) * scale)
im = where(is_zero, b * inf, where(is_wide, b - a * ratio, b * ratio - a) * scale)
"""
# The size alone may overflow where a part does not.
_COMPLEX_EXP = """
root = exp(where(a > 80, 0.5 * a, a))
rest = where(a > 80, root, 1)
is_lost = isinf(a) & ~isfinite(b)
re = where(is_lost, root, root * cos(b) * rest)
im = where(b == 0, b, where(is_lost & (a < 0), 0, root * sin(b) * rest))
"""
# Each sets `re` and, if the result is complex, `im`.
COMPLEX_PARTS = {
    "add": "re = a + c; im = b + d",
    "subtract": "re = a - c; im = b - d",
    "multiply": "re = a * c - b * d; im = a * d + b * c",
    "square": "re = a * a - b * b; im = 2 * (a * b)",
    "divide": _COMPLEX_DIVIDE,
    "negative": "re = -a; im = -b",
    "positive": "re = a; im = b",
    "conj": "re = a; im = -b",
    "round": "re = round(a); im = round(b)",
    "exp": _COMPLEX_EXP,
    "real": "re = a",
    "imag": "re = b",
    "abs": "re = hypot(a, b)",
    "equal": "re = (a == c) & (b == d)",
    "not_equal": "re = (a != c) | (b != d)",
    "isnan": "re = isnan(a) | isnan(b)",
    "isinf": "re = isinf(a) | isinf(b)",
    "isfinite": "re = isfinite(a) & isfinite(b)",
}
