"""The case of ASCII strings."""

from benchmarks.arrays import K, array
from benchmarks.cases import Case, Suite, Target

SUITE = Suite(
    "ASCII text beside `np.strings`: T8 is StringDType with 8 characters, and U8 is fixed-width.",
    [
        Case(op, array(size, dtype=dtype))
        for op in ("strings_lower", "strings_upper")
        for size, dtype in (
            (1000, "T8"),
            (32 * K, "T8"),
            (32 * K, "T60"),
            (32 * K, "U8"),
            (K, "U60"),
        )
    ],
    Target(least=2),
    peers=("numpy",),
)
