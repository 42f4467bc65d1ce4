"""Fit the polynomials of the CPU's vector math, and write them to its `coefficients.py`.

Run `python tools/derive_coefficients.py` after changing a fit below.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import mpmath as mp  # type: ignore[import-untyped]

Real: TypeAlias = Any
Curve: TypeAlias = Callable[[Real], Real]

OUTPUT = Path(__file__).parents[1] / "runtime/opsmith_runtime/backends/cpu/vector/coefficients.py"
PRECISION = {"float32": 24, "float64": 53}
GRID_POINTS = 600
MOST_EXCHANGES = 40
REWEIGHTINGS = 8

mp.mp.dps = 100


class Fit(NamedTuple):
    """The approximation of `curve` with the least greatest `weight * error` on an interval."""

    curve: Curve
    weight: Curve
    start: Real
    stop: Real
    terms: int
    denominator_terms: int = 0


# The fits. A weight turns the error of the polynomial into the relative error of the function.


def exp(terms: int) -> Fit:
    """exp(r) = 1 + r * P(r), for |r| <= ln 2 / 2."""
    edge = mp.ln2 / 2 * 1.0001
    # Errors count in last places here, and those are half as wide below 1.
    return Fit(lambda r: mp.expm1(r) / r, lambda r: -2 * r if r < 0 else r, -edge, edge, terms)


def expm1(terms: int) -> Fit:
    """exp(r) = 1 + r + r**2 * P(r), for |r| <= ln 2 / 2."""
    edge = mp.ln2 / 2 * 1.0001
    return Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r), -edge, edge, terms)


def expm1_for_erfc(terms: int) -> Fit:
    """As EXPM1, for r widened by the range of ERFC's x * P(x) / Q(x)."""
    narrow = expm1(terms)
    return narrow._replace(start=narrow.start - 0.07, stop=narrow.stop + 0.125)


def x_coth_x(terms: int) -> Fit:
    """x * coth(x) = 1 + x**2 * P(x**2), for |x| <= ln 2 / 4."""
    return _in_square(lambda x: x * mp.coth(x), mp.ln2 / 4 * 1.0001, terms)


def x_cot_x(terms: int) -> Fit:
    """x * cot(x) = 1 + x**2 * P(x**2), for |x| a little past pi / 4."""
    return _in_square(lambda x: x * mp.cot(x), mp.pi / 4 * 1.01, terms)


def sin(terms: int) -> Fit:
    """sin(x) = x + x**3 * P(x**2), for |x| a little past pi / 2."""
    return _in_square(mp.sinc, mp.pi / 2 * 1.01, terms)


def asin(terms: int) -> Fit:
    """asin(x) = x + x**3 * P(x**2), for |x| <= 1 / 2."""
    return _in_square(lambda x: mp.asin(x) / x, 0.5, terms)


def atan(terms: int) -> Fit:
    """atan(x) = x + x**3 * P(x**2), for |x| <= 1."""
    return _in_square(lambda x: mp.atan(x) / x, 1, terms)


def log(terms: int) -> Fit:
    """log((1 + s) / (1 - s)) = 2 * s + s**3 * P(s**2), for a ratio within sqrt(2) of 1."""
    return _in_square(lambda s: 2 * mp.atanh(s) / s, 3 - mp.sqrt(8), terms, at_zero=2)


def log_to_two(terms: int) -> Fit:
    """As LOG, for a ratio from 1 to 2."""
    return log(terms)._replace(stop=mp.mpf(1) / 9)


def log_for_pow(terms: int) -> Fit:
    """As LOG, but longer, and 2 * s + 2 / 3 * s**3 + s**5 * P(s**2)."""
    short = log(terms)
    return short._replace(
        curve=lambda z: (short.curve(z) - mp.mpf(2) / 3) / z, weight=lambda z: z * short.weight(z)
    )


def erf(terms: int, stop: float, k: float) -> Fit:
    """erf(x) = y / sqrt(pi / 4 * k**2 + y**2); y = k * x + x**3 * P(x**2) and k = 1 or 7 / 8."""

    def damping(x: Real) -> Real:
        return 1 - mp.erf(x) ** 2

    fit = _in_square(lambda x: k * mp.erf(x) * mp.sqrt(mp.pi / 4 / damping(x)) / x, stop, terms, k)
    return fit._replace(weight=lambda z: fit.weight(z) * damping(mp.sqrt(z)))


def erfc(terms: int, denominator_terms: int, stop: float) -> Fit:
    """erfc(x) = exp(x * P(x) / Q(x) - x**2) / (1 + 1.625 * x), from 0 until erfc rounds to 0."""

    def curve(x: Real) -> Real:
        return (mp.log(mp.erfc(x) * (1 + 1.625 * x)) + x**2) / x

    return Fit(curve, lambda x: x, 0, stop, terms, denominator_terms)


def ndtr(terms: int, denominator_terms: int, stop: float) -> Fit:
    """ndtr(-x) = exp(-x**2 / 2) * P(x) / Q(x), from 0 until it rounds to 0."""

    def curve(x: Real) -> Real:
        return mp.ncdf(-x) * mp.exp(x**2 / 2)

    return Fit(curve, lambda x: 1 / curve(x), 0, stop, terms, denominator_terms)


def _in_square(even: Curve, edge: Real, terms: int, at_zero: float = 1) -> Fit:
    """even(x) = at_zero + z * P(z), with z = x**2."""
    return Fit(
        lambda z: (even(mp.sqrt(z)) - at_zero) / z,
        lambda z: z / even(mp.sqrt(z)),
        0,
        mp.mpf(edge) ** 2,
        terms,
    )


# Each fit's arguments for float32 and for float64.
FITS: dict[Callable[..., Fit], tuple[tuple[float, ...], tuple[float, ...]]] = {
    exp: ((5,), (11,)),
    expm1: ((5,), (10,)),
    expm1_for_erfc: ((5,), (11,)),
    x_coth_x: ((2,), (5,)),
    x_cot_x: ((4,), (9,)),
    sin: ((4,), (8,)),
    asin: ((5,), (12,)),
    atan: ((8,), (20,)),
    log: ((3,), (7,)),
    log_to_two: ((4,), (10,)),
    log_for_pow: ((3,), (7,)),
    erf: ((8, 3.9, 1), (27, 5.9, 7 / 8)),
    erfc: ((5, 5, 10.1), (11, 11, 27.3)),
    ndtr: ((5, 5, 14.2), (10, 10, 38.5)),
}


# The Remez exchange


def minimax(rows: Sequence[Sequence[Real]], targets: Sequence[Real]) -> tuple[list[Real], Real]:
    """The `c` with the least greatest `|row . c - target|`, and that error."""
    size = len(rows[0]) + 1
    reference = [(2 * index + 1) * len(rows) // (2 * size) for index in range(size)]
    for _ in range(MOST_EXCHANGES):
        system = [[*rows[point], (-1) ** index] for index, point in enumerate(reference)]
        *solution, level = mp.lu_solve(system, [targets[point] for point in reference])
        errors = [mp.fdot(row, solution) - aim for row, aim in zip(rows, targets, strict=True)]
        worst = max(map(abs, errors))
        if worst <= abs(level) * 1.001:
            return solution, worst
        reference = _alternating_peaks(errors, size)
    raise ArithmeticError(f"a fit of {size - 1} terms does not converge")


def _alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    def height(point: int) -> Real:
        return abs(errors[point])

    def peaks_among(points: Sequence[int]) -> list[int]:
        return [max(run, key=height) for _, run in groupby(points, lambda at: errors[at] > 0)]

    peaks = peaks_among(range(len(errors)))
    while len(peaks) > count:
        # Dropping an inner peak merges its neighbours, which loses two.
        peaks.remove(min(peaks if len(peaks) > count + 1 else (peaks[0], peaks[-1]), key=height))
        peaks = peaks_among(peaks)
    return peaks


def solve(fit: Fit) -> tuple[list[Real], list[Real], Real]:
    """The numerator, the denominator (which starts with 1) and the error."""
    angles = [mp.pi * (index + 0.5) / (2 * GRID_POINTS) for index in range(GRID_POINTS)]
    grid = [fit.start + (fit.stop - fit.start) * mp.sin(angle) ** 2 for angle in angles]
    if fit.denominator_terms:
        # The ripples of a ratio crowd toward the start.
        grid = [x**2 / fit.stop for x in grid]
    samples = [(x, fit.curve(x), fit.weight(x)) for x in grid]
    denominator = [mp.binomial(fit.denominator_terms, k) for k in range(fit.denominator_terms + 1)]
    # P / Q - y is (P - y * Q) / Q, which is linear once the last Q stands in below the line.
    for _ in range(REWEIGHTINGS if fit.denominator_terms else 1):
        rows, targets = [], []
        for x, y, weight in samples:
            scale = weight / abs(sum(c * x**power for power, c in enumerate(denominator)))
            above = [scale * x**power for power in range(fit.terms)]
            below = [-scale * y * x ** (power + 1) for power in range(fit.denominator_terms)]
            rows.append(above + below)
            targets.append(scale * y)
        solution, error = minimax(rows, targets)
        denominator = [mp.mpf(1), *solution[fit.terms :]]
    return solution[: fit.terms], denominator, error


# The module's text


def rounded(number: Real, bits: int) -> float:
    with mp.workprec(bits):
        return float(+number)


def parts(number: Real, *widths: int) -> list[float]:
    """Floats of so many bits each that add up to `number`."""
    found: list[float] = []
    for bits in widths:
        found.append(rounded(number - mp.fsum(found), bits))
    return found


def table(name: str, comment: str, rows: Sequence[Sequence[Real]]) -> str:
    lines = [*(f"# {line}" for line in comment.splitlines()), f"{name} = {{"]
    for (dtype, bits), row in zip(PRECISION.items(), rows, strict=True):
        lines += [f'    "{dtype}": (', *(f"        {rounded(c, bits)!r}," for c in row), "    ),"]
    return "\n".join([*lines, "}"])


def tables() -> Iterator[str]:
    yield table(
        "LN2_PARTS",
        "ln 2. The first part is short enough that its product with any exponent is exact.",
        [parts(mp.ln2, 15, 24), parts(mp.ln2, 41, 53)],
    )
    yield table(
        "LOG10_OF_2_PARTS",
        "log10(2), in two parts that are both positive, so that they carry an infinity.",
        [parts(mp.log10(2), 12, 24), parts(mp.log10(2), 42, 53)],
    )
    yield table("PI_PARTS", "pi.", [parts(mp.pi, *[bits] * 3) for bits in PRECISION.values()])
    for describe, arguments in FITS.items():
        numerators, denominators, errors = zip(
            *(solve(describe(*each)) for each in arguments), strict=True
        )
        name = describe.__name__.upper()
        bounds = " and ".join(f"2**{float(mp.log(error, 2)):.1f}" for error in errors)
        yield table(name, f"{describe.__doc__}\nErrors before rounding: {bounds}.", numerators)
        if len(denominators[0]) > 1:
            yield table(f"{name}_DENOMINATOR", f"The Q of {name}.", denominators)


def main() -> None:
    title = '"""Coefficients, lowest power first. Written by tools/derive_coefficients.py."""'
    OUTPUT.write_text("\n\n".join([title, *tables()]) + "\n")


if __name__ == "__main__":
    main()
