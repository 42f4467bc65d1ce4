"""The activations on contiguous float32."""

from benchmarks.arrays import Array, K, M, array
from benchmarks.cases import Case, Suite


def activations(x: Array) -> list[Case]:
    return [
        *(Case(op, x) for op in ("sigmoid", "softplus", "relu", "silu", "erf", "gelu")),
        Case("gelu", x, approximate="tanh"),
        Case("swiglu", x, x),
        Case("geglu", x, x),
    ]


SUITE = Suite(
    "Elementwise formulas on contiguous float32.",
    [case for size in (64 * K, M, 16 * M) for case in activations(array(size))],
)
