"""Formulas that reduce."""

from typing import Any

from benchmarks.arrays import Array, M, array
from benchmarks.cases import Case, Suite

SMALL, MEDIUM, LARGE = array(64, 1024), array(1024, 1024), array(4096, 4096)
CUBE, TRIPLES, LONG = array(64, 256, 256), array(M, 3), array(4, M)
HALVES = array(1024, 1024, dtype="float16")


def weighted(op: str, x: Array, **options: Any) -> Case:
    """A norm of `x`, with its other inputs."""
    row = Array(x.shape[-1:], x.dtype)
    others = {"layer_norm": (row, row), "rms_norm": (row,), "add_rms_norm": (x, row)}[op]
    return Case(op, x, *others, **options)


def masked(x: Array, **options: Any) -> Case:
    return Case("masked_softmax", x, Array(x.shape, "bool"), **options)


def adamw(x: Array) -> Case:
    squares = Array(x.shape, within=(0.1, 1))
    # The step, lr, beta1, beta2, eps and weight_decay.
    return Case("adamw_step", x, x, x, squares, 10, 0.1, 0.9, 0.999, 1e-8, 0.01)


_LAST_AXIS = [
    *(Case("softmax", x) for x in (SMALL, MEDIUM, LARGE)),
    *(weighted(op, x) for op in ("layer_norm", "rms_norm") for x in (SMALL, MEDIUM, LARGE)),
    *(Case("sum", x, axis=-1) for x in (SMALL, MEDIUM, LARGE)),
    *(Case(op, MEDIUM, axis=-1) for op in ("mean", "max", "var", "logsumexp", "log_softmax")),
    Case("var", LARGE, axis=-1),
    masked(MEDIUM),
    weighted("add_rms_norm", MEDIUM),
    Case("cosine_similarity", MEDIUM, MEDIUM),
    Case("quantize", MEDIUM),
    Case("quantize", LARGE),
    adamw(array(M)),
]
_OTHER_AXES = [
    Case("sum", LARGE, axis=0),
    *(Case(op, MEDIUM, axis=0) for op in ("max", "var", "softmax")),
    *(Case(op, CUBE, axis=1) for op in ("mean", "logsumexp", "softmax")),
    Case("sum", LARGE),
    *(Case(op, MEDIUM) for op in ("max", "var", "logsumexp")),
]
_EXTREME_ROWS = [
    *(Case(op, x, axis=-1) for x in (TRIPLES, LONG) for op in ("sum", "softmax")),
    Case("cosine_similarity", TRIPLES, TRIPLES),
    weighted("rms_norm", LONG),
]
_FLOAT16 = [
    Case("sum", HALVES, axis=0),
    Case("softmax", HALVES),
    weighted("layer_norm", HALVES),
    weighted("rms_norm", HALVES),
]

SUITE = Suite(
    "Formulas that reduce. With no axis, a plain reduction takes all and any other op the last.",
    [*_LAST_AXIS, *_OTHER_AXES, *_EXTREME_ROWS, *_FLOAT16],
)
