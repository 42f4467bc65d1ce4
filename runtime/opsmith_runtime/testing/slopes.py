"""Checks a gradient against finite differences of the op's own value, taken in float64."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import FallbackWarning, KernelError
from opsmith_runtime.schema import Input, KernelKey
from opsmith_runtime.testing import values
from opsmith_runtime.testing.calls import Call, Trial, bound, with_device
from opsmith_runtime.testing.comparing import widened
from opsmith_runtime.testing.references import Refused
from opsmith_runtime.testing.reproducing import Manner, source_of
from opsmith_runtime.testing.subjects import Subject, Success
from opsmith_runtime.testing.values import Drawn

_STEP = 1e-6
_SAMPLES = 6
_LARGEST = 1000
_STEEP = 1e9
_TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 2e-4, "float64": 1e-5}
# If an op has no finite value in the first, its domain may be narrow.
_DOMAINS = ((-3, 3), (0.1, 0.9), (1.1, 3))
# The op takes only special values, such as a definite matrix.
_REFUSALS = (KernelError, ValueError, Refused)


@np.errstate(all="ignore")
def check(op: Subject, backend: Backend, key: KernelKey) -> bool:
    """Whether any drawn call could be checked."""
    random, checked = np.random.default_rng(1), False
    for number, (call, results) in enumerate(_chosen(op, backend, key)):
        if point := smooth_point(op, call, seed=100 * number):
            seeds = [_seed(at, result) for at, result in enumerate(results)]
            with op.reproducing(backend, point, _manner(op, backend, seeds)):
                gradients = _pulled_back(op, backend, point, seeds)
                _assert_slopes(op, point, seeds, gradients, random)
            checked = True
    return checked


def extent(spec: Input) -> float:
    """By how much a step must shrink for a narrow domain, or grow for one of large values."""
    low, high = spec.domain or values.DOMAIN
    return min(max(1, max(-low, high) / _LARGEST), high - low) or 1


def _chosen(op: Subject, backend: Backend, key: KernelKey) -> list[Success]:
    def is_small(call: Call) -> bool:
        return all(array.size <= _LARGEST for array in destinations.arrays(call.inputs))

    plain = op.successes(backend, key, Trial.PLAIN)
    chosen = op.share(key, [each for each in plain if each[0].origins and is_small(each[0])])
    # Attrs that are only a guess may make an op ill-conditioned, so they go to its widest dtype.
    is_widest = key.dtype == op.nearest_dtype("float64", key.backend)
    varied = op.successes(backend, key, Trial.VARIED)
    chosen += [each for each in varied if is_widest or not each[0].is_edge]
    return chosen + (op.successes(backend, key, Trial.LARGE) if op.is_thorough(key) else [])


def smooth_point(op: Subject, call: Call, seed: int = 0) -> Call | None:
    """A call like a drawn one at which finite differences mean something, if any is found."""
    for domain in _DOMAINS if call.origins and (op.has_float64 or op.reference) else ():
        point = op.draws.smooth(call, domain, seed)
        if point and _can_be_differenced(op, point) and op.is_defined(point):
            return point
    return None


def with_gradients(op: Subject, call: Call) -> list[bool]:
    """For each array of a call, whether the op gives it a gradient."""
    cpu = backends.named("cpu")
    seeds = [_seed(at, result) for at, result in enumerate(op.results(cpu, call))]
    pairs = zip(op.schema.inputs, call.inputs, _pulled_back(op, cpu, call, seeds), strict=True)
    listed = (g if spec.list else [g] for spec, value, g in pairs if value is not None)
    return [each is not None for items in listed for each in items]


def _in_float64(op: Subject, call: Call) -> list[Any]:
    if op.has_float64 or op.reference is None:
        return op.in_float64(call)
    return op.reference(call).arrays


def _seed(number: int, output: Any) -> Drawn | None:
    """A random gradient of an output, if it has one."""
    if not _is_floating(output):
        return None
    return values.uniform(number, output.shape, dtypes.name_of(output.dtype), (-1, 1))


def _manner(op: Subject, backend: Backend, seeds: Sequence[Drawn | None]) -> Manner:
    def placed(seed: Drawn | None) -> str:
        return f"place({source_of(seed)})" if seed and backend.name != "cpu" else source_of(seed)

    outputs = op.schema.outputs
    taken = "next(seeds)", "[next(seeds) for _ in result{}]"
    arguments = [
        taken[spec.list].format(f"[{at}]" if len(outputs) > 1 else "")
        for at, spec in enumerate(outputs)
    ]
    lines = [
        "result, pullback = {call})",
        f"seeds = iter([{', '.join(map(placed, seeds))}])",
        f"gradients = pullback({', '.join(arguments)})",
    ]
    return Manner(namespace="vjp", after=lines)


def _pulled_back(op: Subject, backend: Backend, call: Call, seeds: Sequence[Drawn | None]) -> Any:
    """From the gradients of the flat outputs, those of the inputs, on the host."""
    attrs = with_device(op.schema, call.attrs, backend.name)
    result, pullback = bound(op.vjp, op.schema, op.placed(backend, call), attrs)()
    placed = iter([seed and backend.from_host(seed.array.copy()) for seed in seeds])
    outputs = inference.per_output(op.schema, result, op.schema.name)
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        gradients = pullback(*destinations.nested(lambda _: next(placed), outputs))
    return destinations.nested(backend.to_host, gradients)


def _is_floating(array: Any) -> bool:
    return dtypes.name_of(array.dtype) in dtypes.FLOATING


def _assert_slopes(
    op: Subject,
    call: Call,
    seeds: Sequence[Drawn | None],
    gradients: Sequence[Any],
    random: np.random.Generator,
) -> None:
    """`seeds` has a gradient, or None, for each flat output, and `gradients` one for each input."""
    schema, inputs = op.schema, call.inputs
    wide = given.mapped(schema, inputs, lambda _, array: widened(array))
    centre = _in_float64(op, call)
    # Of a large output, a difference keeps few digits.
    largest = (np.max(np.abs(a), initial=0) for s, a in zip(seeds, centre, strict=True) if s)
    rounding = 8 * np.finfo("float64").eps * max(largest, default=0)

    def slope(array: Any, at: tuple[int, ...], step: float) -> float:
        before = array[at]
        array[at] = before + step
        try:
            triples = zip(seeds, _in_float64(op, call._replace(inputs=wide)), centre, strict=True)
        except _REFUSALS:  # The step has left the valid inputs.
            return np.nan
        finally:
            array[at] = before
        return float(sum(np.sum(widened(s.array) * (a - b)) for s, a, b in triples if s) / step)

    for spec, value, copies, gradient in zip(schema.inputs, inputs, wide, gradients, strict=True):
        listed = (
            zip(value, copies, gradient, strict=True)
            if spec.list and value
            else [(value, copies, gradient)]
        )
        for original, array, found in listed:
            if original is None or not _is_floating(original):
                assert found is None, f"{call}: {spec.name} is not floating, and has a gradient"
            if found is None:
                continue
            assert (found.shape, found.dtype) == (original.shape, original.dtype), (
                f"{call}: the gradient of {spec.name} is {found.dtype}{list(found.shape)}"
            )
            tolerance, slopes = _TOLERANCE[dtypes.name_of(found.dtype)], widened(found)
            # The slopes of a mean shrink with its length, and so must the error that is allowed.
            floor = min(1, _LARGEST / max(1, array.size))
            scale = np.max(np.abs(slopes), initial=0, where=np.isfinite(slopes)) + floor
            step = _STEP * extent(spec)
            noise = rounding / step
            for flat in random.choice(array.size, min(array.size, _SAMPLES), replace=False):
                at = tuple(map(int, np.unravel_index(flat, array.shape)))
                right, left = slope(array, at, step), slope(array, at, -step)
                true, size = (right + left) / 2, max(abs(right), abs(left))
                is_corner = not abs(right - left) <= 1e-3 * (size + floor)
                is_huge = _overflows(true, found[at])
                is_near = abs(slopes[at] - true) <= tolerance * (size + scale) + noise
                assert is_corner or is_huge or is_near, (
                    f"{call}: the gradient of {spec.name} at {at} is {slopes[at]}, not {true}"
                )


def _overflows(true: float, found: Any) -> bool:
    """Whether a slope is beyond its dtype, or so steep that a narrow one overflows on the way."""
    if found.dtype != np.float64 and np.isinf(widened(np.array(found))) and abs(true) > _STEEP:
        return True
    return not np.isfinite(widened(np.array(true).astype(found.dtype)))


def _can_be_differenced(op: Subject, call: Call) -> bool:
    try:
        floats = [a for a in _in_float64(op, call) if _is_floating(a) or a.dtype.kind == "c"]
    except _REFUSALS:
        return False
    return all(array.dtype == np.float64 and np.isfinite(array).all() for array in floats)
