"""The cost of a call itself."""

from benchmarks.arrays import array
from benchmarks.cases import Case, Suite, Target
from benchmarks.suites.fused import activations

_X = array(8, 8)
_COMPARISONS = ("less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal")

SUITE = Suite(
    "Calls on 8x8 float32. Pieces are copies for all. NumPy is left out of the ratio.",
    [
        *(Case(op, _X, _X) for op in _COMPARISONS),
        Case("equal_all", *[array(8, 8, seed=0)] * 2),
        Case("split", _X, 2, 0),
        Case("split", _X, [3, 5], 1),
        Case("unstack", _X, 0),
        Case("concat", [_X, _X], 0),
        Case("stack", [_X, _X], 0),
        Case("arange", 64),
        Case("arange", 0.0, 8.0, 0.125, dtype="float32"),
        *activations(_X),
    ],
    Target(mean=2),
    peers=("numpy", "torch", "paddle"),
    unrated=("numpy",),
)
