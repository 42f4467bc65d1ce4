"""Elementwise formulas away from the easy case."""

from benchmarks.arrays import K, M, array
from benchmarks.cases import Case, Suite

_SQUARE = array(1024, 1024)
_TRANSPOSED = array(1024, 1024, view="transposed")

_DTYPES = [
    case
    for x in (array(M, dtype=dtype) for dtype in ("float16", "bfloat16", "float64"))
    for case in (Case("silu", x), Case("gelu", x), Case("swiglu", x, x))
]
_SHAPES = [
    Case("gelu", array(10_007)),
    Case("swiglu", array(1001, 999), array(1001, 999)),
    Case("swiglu", _SQUARE, array(1024)),
    Case("swiglu", _SQUARE, array(1024, 1)),
    Case("swiglu", _SQUARE, array()),
    Case("swiglu", array(256 * K, 3), array(3)),
    Case("swiglu", array(256 * K, 3), array(256 * K, 1)),
]
_STRIDES = [
    Case("silu", _TRANSPOSED),
    Case("swiglu", _SQUARE, _TRANSPOSED),
    Case("silu", array(1024, 2048, view="every-other")),
    Case("swiglu", *[array(1024, 2048, view="left-half")] * 2),
    Case("sigmoid", array(M), into=True),
    Case("swiglu", array(16 * M), array(16 * M), into=True),
]
_USER_FORMULAS = [
    Case("haversine", *[array(M, within=(-1, 1))] * 4),
    Case("haversine", *[array(M, dtype="float64", within=(-1, 1))] * 4),
    Case("wave", array(64 * K), array(64 * K, within=(0.5, 2))),
    Case("wave", array(M), array(M, within=(0.5, 2))),
    Case("smoothstep", array(M)),
]

SUITE = Suite(
    "Other dtypes, odd sizes, broadcasts, strides, `out=`, and ops generated from a user's spec.",
    [*_DTYPES, *_SHAPES, *_STRIDES, *_USER_FORMULAS],
)
