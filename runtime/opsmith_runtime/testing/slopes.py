"""Checks a gradient against finite differences of the op's own value, taken in float64."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import FallbackWarning, KernelError
from opsmith_runtime.schema import Input, KernelKey, Schema
from opsmith_runtime.testing.calls import Call, bound, with_device
from opsmith_runtime.testing.comparing import widened
from opsmith_runtime.testing.subjects import Subject, op_of, widest

_STEP = 1e-6
_SAMPLES = 6
_LARGEST = 1000
_TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 2e-4, "float64": 1e-5}

# From host inputs to a flat list of host outputs.
Evaluate = Callable[[list[Any]], list[Any]]


@np.errstate(all="ignore")
def check(op: Subject, backend: Backend, key: KernelKey) -> bool:
    """Whether any drawn call could be checked."""
    schema, random, checked = op.schema, np.random.default_rng(1), False
    in_float64 = _in_float64(op)
    for call, _ in op.successes(backend, key) if in_float64 else ():
        if inputs := smooth_point(op, call, random):
            assert in_float64 is not None
            seeds, gradients = _pulled_back(op, backend, Call(inputs, call.attrs), random)
            evaluate = partial(in_float64, call.attrs)
            _assert_slopes(schema, evaluate, inputs, seeds, gradients, str(call), random)
            checked = True
    return checked


def smooth_point(op: Subject, call: Call, random: Any = 1) -> list[Any] | None:
    """Inputs like a call's at which finite differences mean something, if any are found."""
    schema, in_float64 = op.schema, _in_float64(op)
    if in_float64 and all(a.size <= _LARGEST for _, a in given.each(schema, call.inputs)):
        for inputs in _smooth_points(schema, call.inputs, np.random.default_rng(random)):
            wide = given.mapped(schema, inputs, lambda _, array: widened(array))
            if _can_be_differenced(partial(in_float64, call.attrs), wide):
                return inputs
    return None


def with_gradients(op: Subject, call: Call) -> list[bool]:
    """For each array of a call, whether the op gives it a gradient."""
    _, gradients = _pulled_back(op, backends.named("cpu"), call, np.random.default_rng(1))
    pairs = zip(op.schema.inputs, call.inputs, gradients, strict=True)
    listed = (g if spec.list else [g] for spec, value, g in pairs if value is not None)
    return [each is not None for items in listed for each in items]


@lru_cache(maxsize=1)
def _in_float64(op: Subject) -> Callable[[dict[str, Any], list[Any]], list[Any]] | None:
    """A function from attrs and float64 inputs to the flat outputs, if there can be one."""
    schema, cpu = op.schema, backends.named("cpu")
    here = [kernel for kernel in schema.kernels if kernel.backend == "cpu"]
    if any(kernel.is_formula or "float64" in kernel.dtypes for kernel in here):
        wide = op_of(widest(schema))

        def run(attrs: dict[str, Any], inputs: list[Any]) -> list[Any]:
            result = wide.call(*inputs, *with_device(schema, attrs, "cpu").values(), None)
            return [array.copy() for array in destinations.arrays(result)]

        return run
    if op.reference is None:
        return None
    return lambda attrs, inputs: list(map(np.array, op.expected(cpu, Call(inputs, attrs))))


def _pulled_back(
    op: Subject, backend: Backend, call: Call, random: np.random.Generator
) -> tuple[list[Any], Any]:
    """Random gradients of the flat outputs, and from them those of the inputs, on the host."""
    attrs = with_device(op.schema, call.attrs, backend.name)
    result, pullback = bound(op.vjp, op.schema, op.placed(backend, call), attrs)()
    seeds: list[Any] = []

    def seed(output: Any) -> Any:
        drawn = np.array(random.uniform(-1, 1, output.shape), output.dtype)
        seeds.append(drawn if _is_floating(output) else None)
        return None if seeds[-1] is None else backend.from_host(drawn)

    outputs = inference.per_output(op.schema, result, op.schema.name)
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        gradients = pullback(*destinations.nested(seed, outputs))
    return seeds, destinations.nested(backend.to_host, gradients)


def _is_floating(array: Any) -> bool:
    return dtypes.name_of(array.dtype) in dtypes.FLOATING


def _smooth_points(
    schema: Schema, inputs: list[Any], random: np.random.Generator
) -> Iterator[list[Any]]:
    """Inputs like these but off the grid, where ties lie; then, for a narrow domain, tamer ones."""

    def moved(spec: Input, array: Any, low: float, high: float) -> Any:
        if not _is_floating(array):
            return array
        return np.array(random.uniform(*(spec.domain or (low, high)), array.shape), array.dtype)

    for low, high in ((-3, 3), (0.1, 0.9), (1.1, 3)):
        yield given.mapped(schema, inputs, lambda spec, array: moved(spec, array, low, high))  # noqa: B023


def _assert_slopes(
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
            if original is None or not _is_floating(original):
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


def _can_be_differenced(evaluate: Evaluate, inputs: list[Any]) -> bool:
    try:
        floats = [a for a in evaluate(inputs) if _is_floating(a) or a.dtype.kind == "c"]
    except (
        KernelError,
        ValueError,
    ):  # The op takes only special values, such as a definite matrix.
        return False
    return all(array.dtype == np.float64 and np.isfinite(array).all() for array in floats)
