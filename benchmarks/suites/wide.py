"""Users' specs and the standard library, over many sizes, shapes, layouts and dtypes."""

from benchmarks.arrays import K, M, array
from benchmarks.cases import Case, Suite, Target

_X, _TURNED = array(1001, 999), array(999, 1001, view="transposed")
_UNIT = {"within": (0.1, 1)}


def _twice(op: str, *shape: int, gradient: bool = False, **options: object) -> Case:
    return Case(op, *[array(*shape, **options)] * 2, gradient=gradient)


_USERS = [
    *(_twice("huber", size) for size in (1, 1000, 100_000, 100 * M)),
    Case("huber", _X, _TURNED),
    _twice("huber", M, dtype="bfloat16"),
    Case("focal_loss", array(M), array(M, **_UNIT)),
    Case("lennard_jones", array(M, within=(0.9, 3))),
    Case("lennard_jones", array(M, dtype="float64", within=(0.9, 3))),
    Case("normal_logpdf", _X, array(999), array(999, **_UNIT)),
    Case("normal_logpdf", array(256 * K, 4), array(4), array(4, **_UNIT)),
    Case("mixed_hash", array(M, dtype="int32", within=(0, 2e9))),
    Case("dequantise", array(2048, 2048, dtype="int8", within=(-99, 99)), array(2048, 1)),
    _twice("cross_spectrum", M, dtype="complex64"),
    *(_twice("kl_divergence", *shape, **_UNIT) for shape in ((1001, 999), (50_000, 20))),
    _twice("kl_divergence", 999, 1001, view="transposed", **_UNIT),
    *(Case("unit_rows", array(*shape)) for shape in ((3, 5), (400_000, 3), (30_000, 33))),
    Case("unit_rows", _TURNED),
    _twice("quaternion_product", 256 * K, 4),
    Case("transformed", array(3, 3), array(400_000, 3)),
    Case("transformed", array(100_000, 3, 3), array(100_000, 3)),
    *(Case("edge_strength", x) for x in (_X, _TURNED)),
    Case("max_pool", array(64, 112, 112)),
    Case("interpolate", array(1000), array(M, within=(0, 998))),
    Case("potential", array(2000, 3)),
]
_LIBRARY = [
    *(_twice("add", M, dtype=d) for d in ("float16", "float64", "complex64")),
    _twice("add", 4 * M, dtype="int16", within=(-99, 99)),
    _twice("multiply", M, dtype="complex128"),
    _twice("logical_and", 4 * M, dtype="bool"),
    _twice("floor_divide", M, dtype="int64", within=(1, 1e6)),
    _twice("remainder", M, within=(0.5, 99)),
    Case("abs", array(M, dtype="complex64")),
    Case("exp", array(M, dtype="complex64")),
    Case("exp", array(M, dtype="float64")),
    Case("add", array(1000, 1), array(1000)),
    Case("sum", array(100 * M)),
    Case("sum", array(M, dtype="complex64")),
    Case("sum", array(M, dtype="int64", within=(0, 99))),
    Case("sum", array(500_000, 2), axis=0),
    Case("mean", array(101, 103, 107), axis=1),
    Case("max", array(2048, 2048, dtype="uint8", within=(0, 255)), axis=1),
    Case("max", _TURNED, axis=1),
]
_FORWARD_AND_BACKWARD = [
    _twice("huber", 1000, gradient=True),
    _twice("kl_divergence", 1001, 999, gradient=True, **_UNIT),
    Case("normal_logpdf", _X, array(999), array(999, **_UNIT), gradient=True),
    _twice("quaternion_product", 256 * K, 4, gradient=True),
    Case("max_pool", array(64, 112, 112), gradient=True),
    Case("interpolate", array(1000), array(M, within=(0, 998)), gradient=True),
]

SUITE = Suite(
    "The ops of `wide.yaml`, and some of the standard library's.",
    [*_USERS, *_LIBRARY, Case("add", _X, _X, into=True), *_FORWARD_AND_BACKWARD],
    Target(mean=2, least=0.9, or_floor=1.1),
)
