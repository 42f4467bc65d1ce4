"""The values of drawn inputs: ordinary ones from a seed, and special ones put among them."""

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.testing.calls import Host, Trial
from opsmith_runtime.testing.comparing import widened

Domain = tuple[float, float]
Shape = tuple[int, ...]

DOMAIN = (-4, 4)
# These get their limits too. A wider one may count the rounds of a loop, which would then not end.
NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")
_GRID_POINTS = 64
_WORDS = ("", "a", "Op", "straße", "名前", "a text too long to lie inside its array")


class Drawn(NamedTuple):
    """An array, and perhaps a short expression for its values, which a conversion makes exact."""

    array: Any
    source: str | None = None


def ordinary(seed: int, shape: Shape, dtype: str, domain: Domain) -> Drawn:
    """Floats lie on a coarse grid, so that they are exact in every dtype and some are equal."""
    kind, random = KIND[dtype], np.random.default_rng(seed)
    if kind == "T":
        return Drawn(np.array(random.choice(_WORDS, shape), dtypes.named(dtype)))
    if kind in "biu":
        least, most = (0, 1) if kind == "b" else dtypes.integer_range(dtype)
        ends = (math.ceil(domain[0]), math.floor(domain[1]))
        low, high = (min(max(end, least), most) for end in ends)
        arguments = (min(low, high), high, shape, "uint8" if kind == "b" else dtype, True)
        return _drawn(random.integers(*arguments), dtype, f"{_rng(seed)}.integers{arguments}")
    first, last, step = _grid(domain, dtype, _GRID_POINTS)
    counts = (first, last + 1, (*shape, 2) if kind == "c" else shape)
    values, source = random.integers(*counts) * step, f"{_rng(seed)}.integers{counts} * {step}"
    if kind == "c":
        return _drawn(values[..., 0] + 1j * values[..., 1], dtype, f"{source} @ [1, 1j]")
    return _drawn(values, dtype, source)


def distinct(seed: int, shape: Shape, dtype: str, domain: Domain, points: int = 0) -> Drawn:
    """Floats that repeat only once the dtype has no more, from a grid of at least some points."""
    size = math.prod(shape)
    first, last, step = _grid(domain, dtype, max(_GRID_POINTS, 2 * size, points))
    arguments = (last - first + 1, min(size, last - first + 1), False)
    values = (np.resize(np.random.default_rng(seed).choice(*arguments), shape) + first) * step
    source = f"(np.resize({_rng(seed)}.choice{arguments}, {shape}) + {first}) * {step}"
    return _drawn(values, dtype, source)


def uniform(seed: int, shape: Shape, dtype: str, domain: Domain) -> Drawn:
    """Floats off the grid, where ties and corners lie."""
    arguments = (*domain, shape)
    values = np.random.default_rng(seed).uniform(*arguments)
    return _drawn(values, dtype, f"{_rng(seed)}.uniform{arguments}")


def repeated(shown: Host, shape: Shape, dtype: str) -> Drawn:
    return _drawn(np.resize(shown, shape), dtype, f"np.resize({shown.tolist()}, {shape})")


def _rng(seed: int) -> str:
    return f"np.random.default_rng({seed})"


def _drawn(values: Any, dtype: str, source: str) -> Drawn:
    return Drawn(np.array(values, dtypes.named(dtype)), source)


def _grid(domain: Domain, dtype: str, points: int) -> tuple[int, int, float]:
    """The first and the last multiple of a step that lie in a domain, and that step."""
    limits = limits_of(dtypes.named(dtype))
    low, high = (min(max(end, -float(limits.max)), float(limits.max)) for end in domain)
    if low == high:
        return 1, 1, float(low)
    step = 2.0 ** math.floor(math.log2((high - low) / points))
    spacing = 2.0 ** math.ceil(math.log2(max(-low, high))) * float(limits.eps) / 2
    if spacing <= high - low:
        step = max(step, spacing)
    return math.ceil(low / step), math.floor(high / step), step


def limits_of(dtype: np.dtype[Any]) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def offset(dtype: Any) -> float:
    """So large that squares lose an ordinary spread, and so small that the values keep it."""
    return {"float16": 1500.0, "bfloat16": 200.0, "float32": 1e4, "complex64": 1e4}.get(
        dtypes.name_of(dtype), 1e9
    )


def with_limits(array: Host, sign: int, random: np.random.Generator) -> Host:
    """A copy in which half the integers are large: alike, or for a negative sign far apart."""
    least, most = dtypes.integer_range(array.dtype.name)
    large = random.choice([most, most - most // 4 if sign > 0 else least], array.shape)
    return np.where(random.random(array.shape) < 0.5, large, array).astype(array.dtype)


def with_special(
    array: Host, trial: Trial, sign: int, share: float, random: np.random.Generator
) -> Host:
    """A copy with special values in about a share of its places, and each at least once."""
    is_half = dtypes.name_of(array.dtype) == "float16"
    # Those of float64 are float32's, so that a reference in float64 seldom overflows.
    extremes = (6e4, 7e-5) if is_half else (1.3e30, 1.3e-30)
    special = {
        Trial.ZEROS: (-0.0, 0.0),
        Trial.NAN: (math.nan,),
        Trial.INFINITE: (math.inf,),
        Trial.OUTLIERS: (9000.0, 50.0),
        Trial.EXTREME: extremes,
    }[trial]
    values = widened(array)
    places = random.permutation(values.size)[: max(len(special), round(share * values.size))]
    values.real.flat[places] = sign * np.resize(special, places.size)
    if trial is Trial.ZEROS and values.ndim > 1:
        values[0] *= 0
    return values.astype(array.dtype)
