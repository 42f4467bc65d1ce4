"""Large ops that do little but move memory."""

from functools import partial

from benchmarks.arrays import M, array
from benchmarks.cases import Case, Suite, Target

# A graph with hundreds of inputs or outputs takes minutes to compile.
_many = partial(Case, without=("compile",))

_CUBE = array(256, 256, 256)

_CUTS = [
    *(Case("split", _CUBE, 4, axis) for axis in (0, 1, 2)),
    *(_many("split", _CUBE, 64, axis) for axis in (0, 1, 2)),
    Case("split", array(1024, 1024), [100, 900, 24], 1),
    Case("unstack", array(4, 2048, 2048), 0),
    Case("unstack", array(2048, 4, 2048), 1),
    Case("unstack", array(2048, 2048, 4), 2),
    *(_many("unstack", array(128, 128, 128), axis) for axis in (0, 1, 2)),
]
_JOINS = [
    *(Case("concat", [array(256, 128, 128)] * 4, axis) for axis in (0, 1, 2)),
    *(_many("concat", [array(64, 64, 64)] * 64, axis) for axis in (0, 1, 2)),
    *(Case("stack", [array(2048, 2048)] * 4, axis) for axis in (0, 1, 2)),
    *(_many("stack", [array(128, 128)] * 128, axis) for axis in (0, 1, 2)),
]
_COMPARISONS = [
    Case("less_than", array(M), array(M)),
    Case("less_than", array(16 * M), array(16 * M)),
    Case("greater_equal", array(4096, 4096), array(4096)),
    Case("equal", *[array(4 * M, dtype="int64")] * 2),
    Case("equal_all", *[array(M, seed=0)] * 2),
    Case("equal_all", *[array(16 * M, seed=0)] * 2),
]
_RANGES = [
    Case("arange", M, dtype="int64"),
    Case("arange", 16 * M, dtype="int64"),
    Case("arange", 0.0, 8.0 * M, 0.5, dtype="float32"),
]

SUITE = Suite(
    "Large copies, comparisons and ranges. The last argument of a cut or a join is its axis.",
    [*_CUTS, *_JOINS, *_COMPARISONS, *_RANGES],
    Target(least=1),
    peers=("numpy", "torch", "compile", "jax", "paddle"),
)
