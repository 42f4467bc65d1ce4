"""The cases, and the targets against which each is judged."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from benchmarks.arrays import Array, array
from benchmarks.cases import Case, Suite, Target
from benchmarks.suites import rows


class Race(NamedTuple):
    """Each of `tables` judges the same cases against other peers. The first needs only CuPy."""

    clock: Literal["device", "host"]
    tables: Sequence[Suite]


def races(height: int = 8192, width: int = 4096) -> dict[str, Race]:
    """At the default size, one array is larger than a GPU's cache. Both must be multiples of 8."""
    x = array(height, width)
    return {
        "bandwidth": _bandwidth(x),
        "fused": _fused(x),
        "small": _small(array(8, 8)),
        "pieces": _pieces(x),
    }


def _bandwidth(x: Array) -> Race:
    halves, row = Array(x.shape, "float16"), Array(x.shape[-1:])
    cases = [
        *(Case(op, x) for op in ("relu", "sigmoid", "gelu")),
        *(Case("swiglu", each, each) for each in (x, halves)),
        Case("swiglu", x, row),
        Case("less_than", x, x),
        *(Case("softmax", each) for each in (x, halves)),
        *(rows.weighted(op, x) for op in ("layer_norm", "rms_norm")),
        *(Case("sum", x, axis=axis) for axis in (-1, 0, None)),
    ]
    about = "`copy` moves as many bytes from device to device. CuPy is left out of the ratio."
    table = Suite(about, cases, Target(least=0.9), peers=("copy", "cupy"), unrated=("cupy",))
    return Race("device", [table])


def _fused(x: Array) -> Race:
    angles, positive = Array(x.shape, within=(-1, 1)), Array(x.shape, within=(0.5, 2))
    cases = [
        *(Case(op, x, x) for op in ("swiglu", "geglu", "cosine_similarity")),
        *(Case(op, x) for op in ("smoothstep", "quantize")),
        Case("haversine", *[angles] * 4),
        Case("wave", x, positive),
        rows.masked(x),
        rows.weighted("add_rms_norm", x),
        rows.adamw(x),
    ]
    twice = Target(mean=2, least=1)
    tables = [
        Suite("Formulas against CuPy's array code.", cases, twice, peers=("cupy",)),
        Suite("Formulas against eager PyTorch.", cases, twice, peers=("torch",)),
        Suite("Formulas against `torch.compile`.", cases, Target(least=1), peers=("compile",)),
    ]
    return Race("device", tables)


def _small(x: Array) -> Race:
    cases = [
        *(Case(op, x) for op in ("sigmoid", "softmax")),
        *(Case(op, x, x) for op in ("less_than", "swiglu")),
    ]
    tables = [
        Suite("Host time against one `cupy.add`.", cases, Target(least=1), peers=("ufunc",)),
        Suite("Host time against `torch.compile`.", cases, Target(least=2), peers=("compile",)),
    ]
    return Race("host", tables)


def _pieces(x: Array) -> Race:
    height, width = x.shape
    quarter, sliver = array(height // 2, width // 2), array(height // 8, width // 8)
    cases = [
        *(Case("split", x, 4, axis) for axis in (0, 1)),
        Case("split", x, [1, width - 4, 3], 1),
        Case("split", x, width // 8, 1),
        *(Case("unstack", array(height // 8, 8, width), axis) for axis in (0, 1)),
        *(Case("concat", xs, axis) for xs in ([quarter] * 4, [sliver] * 64) for axis in (0, 1)),
        *(Case("stack", [quarter] * 4, axis) for axis in (0, 2)),
    ]
    about = "Cuts and joins; the last argument is the axis. `copy` is left out of the ratio."
    table = Suite(about, cases, Target(least=1), peers=("cupy", "copy"), unrated=("copy",))
    return Race("device", [table])
