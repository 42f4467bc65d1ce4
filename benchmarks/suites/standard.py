"""The Array API's elementwise ops, reductions and copies, beside the eager libraries."""

from benchmarks.arrays import M, array
from benchmarks.cases import Case, Suite, Target


def _cases(side: int) -> list[Case]:
    x, positive = array(side, side), array(side, side, within=(0.1, 4))
    turned, whole = (
        array(side, side, view="transposed"),
        array(side, side, dtype="int32", within=(1, 99)),
    )
    rows = array(side, dtype="int64", within=(0, side - 1))
    return [
        *(Case(op, x) for op in ("abs", "floor", "isnan", "exp", "sin", "tanh", "atan")),
        *(Case(op, positive) for op in ("sqrt", "log")),
        *(Case(op, positive, x) for op in ("add", "divide", "maximum", "pow", "atan2")),
        Case("multiply", x, array(side)),
        Case("add", x, turned),
        Case("exp", array(side, 2 * side, view="every-other")),
        Case("remainder", whole, whole),
        Case("where", array(side, side, dtype="bool"), x, x),
        Case("clip", x, -1.0, 1.0),
        *(
            Case(op, x, axis=axis)
            for op in ("sum", "max", "var", "argmax")
            for axis in (None, 0, 1)
        ),
        Case("count_nonzero", array(side, side, dtype="bool"), axis=1),
        Case("permute_dims", x, (1, 0), copy=True),
        Case("permute_dims", array(side, side // 16, 16), (2, 0, 1), copy=True),
        *(Case("concat", [x, x], axis) for axis in (0, 1)),
        *(Case("roll", x, 37, axis) for axis in (0, 1)),
        *(Case("take", x, rows, axis) for axis in (0, 1)),
    ]


SUITE = Suite(
    "Large calls of the Array API. `--peers numpy` gives the ratios to NumPy alone.",
    [
        *_cases(1000),
        *_cases(3000),
        Case("take", array(M), array(M, dtype="int64", within=(0, M - 1)), 0),
    ],
    Target(least=1),
    peers=("numpy", "torch"),
)
