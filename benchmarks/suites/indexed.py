"""Formulas with computed subscripts and loops: the standard library's, and the gallery's."""

from benchmarks.arrays import M, array
from benchmarks.cases import Case, Suite

_COEFFS = (0.5, -1.0, 0.25, 2.0, 1.0, -3.0, 0.75, 1.0)


def entropy(rows: int, classes: int, **options: bool) -> Case:
    labels = array(rows, dtype="int64", within=(0, classes - 1))
    return Case("cross_entropy", array(rows, classes), labels, **options)


def rope(*shape: int, **options: bool) -> Case:
    angles = array(shape[-2], shape[-1] // 2)
    return Case("rope", array(*shape), angles, angles, **options)


SUITE = Suite(
    "Stencils, gathers and iterations. Distances are compared as each library computes them.",
    [
        *(entropy(*shape) for shape in ((1024, 1000), (512, 32000), (100_000, 10))),
        *(rope(*shape) for shape in ((16, 512, 128), (8, 32, 1024, 64))),
        *(
            Case("pairwise_distance", array(n, d), array(m, d))
            for n, m, d in ((2000, 2000, 3), (1000, 1000, 64), (20_000, 20, 16))
        ),
        Case("correlate1d", array(1000, 1000), array(5)),
        Case("correlate1d", array(1000, 1000), array(31), "clamp"),
        Case("correlate1d", array(8 * M), array(9)),
        *(Case("polyval", array(size), _COEFFS) for size in (M, 16 * M)),
        *(
            Case("heat_step", array(*shape))
            for shape in ((1000, 1000), (4096, 4096), (256, 64, 64))
        ),
        Case("rgb_to_hsv", array(1080, 1920, 3, within=(0, 1))),
        Case("black_scholes", *[array(M, within=(80, 120))] * 2, array(M, within=(0.5, 2))),
        Case("kepler", array(M, within=(-3, 3)), array(M, within=(0, 0.8))),
        Case("mandelbrot", array(1024, within=(-2, 1)), array(1024, 1, within=(-1, 1)), 50),
    ],
)
