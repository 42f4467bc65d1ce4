"""Checks a gradient against finite differences of the op's own value, taken in float64."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch import destinations
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.schema import Input, Schema
from opsmith_runtime.testing.comparing import widened

_STEP = 1e-6
_SAMPLES = 6
_TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 2e-4, "float64": 1e-5}

# From host inputs to a flat list of host outputs.
Evaluate = Callable[[list[Any]], list[Any]]


def is_floating(array: Any) -> bool:
    return dtypes.name_of(array.dtype) in dtypes.FLOATING


def smooth_points(
    schema: Schema, inputs: list[Any], random: np.random.Generator
) -> Iterator[list[Any]]:
    """Inputs like these but off the grid, where ties lie; then, for a narrow domain, tamer ones."""

    def moved(spec: Input, array: Any, low: float, high: float) -> Any:
        if not is_floating(array):
            return array
        return np.array(random.uniform(*(spec.domain or (low, high)), array.shape), array.dtype)

    for low, high in ((-3, 3), (0.1, 0.9), (1.1, 3)):
        yield given.mapped(schema, inputs, lambda spec, array: moved(spec, array, low, high))  # noqa: B023


def assert_slopes(
    schema: Schema,
    evaluate: Evaluate,
    inputs: list[Any],
    seeds: Sequence[Any],
    gradients: Sequence[Any],
    what: str,
    random: np.random.Generator,
) -> None:
    """`seeds` has a gradient, or None, for each flat output, and `gradients` one for each input."""
    wide = given.mapped(schema, inputs, lambda _, array: widened(array))
    centre = evaluate(wide)

    def slope(array: Any, at: tuple[int, ...], step: float) -> float:
        before = array[at]
        array[at] = before + step
        triples = zip(seeds, evaluate(wide), centre, strict=True)
        array[at] = before
        return float(
            sum(np.sum(widened(s) * (a - b)) for s, a, b in triples if s is not None) / step
        )

    for spec, value, copies, gradient in zip(schema.inputs, inputs, wide, gradients, strict=True):
        listed = (
            zip(value, copies, gradient, strict=True)
            if spec.list and value
            else [(value, copies, gradient)]
        )
        for original, array, found in listed:
            if original is None or not is_floating(original):
                assert found is None, f"{what}: {spec.name} is not floating, and has a gradient"
            if found is None:
                continue
            assert (found.shape, found.dtype) == (original.shape, original.dtype), (
                f"{what}: the gradient of {spec.name} is {found.dtype}{list(found.shape)}"
            )
            tolerance, values = _TOLERANCE[dtypes.name_of(found.dtype)], widened(found)
            scale = np.max(np.abs(values), initial=0, where=np.isfinite(values))
            for flat in random.permutation(array.size)[:_SAMPLES]:
                at = tuple(map(int, np.unravel_index(flat, array.shape)))
                right, left = slope(array, at, _STEP), slope(array, at, -_STEP)
                true, size = (right + left) / 2, max(abs(right), abs(left))
                is_corner = not abs(right - left) <= 1e-3 * (size + 1)
                is_huge = not np.isfinite(widened(np.array(true).astype(found.dtype)))
                assert (
                    is_corner or is_huge or abs(values[at] - true) <= tolerance * (size + scale + 1)
                ), f"{what}: the gradient of {spec.name} at {at} is {values[at]}, not {true}"


def can_be_differenced(outputs: Sequence[Any]) -> bool:
    floats = [array for array in destinations.arrays(list(outputs)) if is_floating(array)]
    return all(array.dtype == np.float64 and np.isfinite(array).all() for array in floats)
