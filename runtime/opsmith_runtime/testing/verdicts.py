"""Decides whether a result that differs from the reference's is wrong.

It is not if the reference has no answer there, or if the difference is no more than rounding the
inputs would make: `sin(3 * x)` at 10,000 has few right digits in float32, however it is computed.
All of this is worked out only for a result that differs.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import OpError
from opsmith_runtime.schema import KernelKey
from opsmith_runtime.testing.calls import SPECIAL, Call, Host, Trial
from opsmith_runtime.testing.comparing import assert_none, is_inexact, mismatches, widened
from opsmith_runtime.testing.references import Answer, Refused
from opsmith_runtime.testing.subjects import Subject
from opsmith_runtime.testing.values import NARROW_INTEGERS, limits_of

# How far an input is moved, in units in its last place, and in how many directions and back.
_ULPS, _DIRECTIONS = 4, 16
# Special values look for gross errors, and at them even float64 leaves a reference few digits.
_SPECIAL_TOLERANCE = 1e-6
_STAND_INS = (0.75, 0.25, -1.25, 1000.0, -1000.0)
_OUT_OF_RANGE = (Trial.OFFSET, Trial.OUTLIERS, Trial.EXTREME)


class Verdict:
    """On the results of one call."""

    def __init__(self, op: Subject, key: KernelKey, call: Call, answer: Answer) -> None:
        self._op, self._key, self._call, self._answer = op, key, call, answer
        self._floats = [a for _, a in given.each(op.schema, call.inputs) if is_inexact(a)]

    def assert_right(self, results: Sequence[Host]) -> None:
        call, expected = self._call, self._answer.arrays
        assert len(results) == len(expected), f"{call} gives {len(results)} arrays"
        for at, (found, true) in enumerate(zip(results, expected, strict=True)):
            true = self._fitted(true, found)
            if found.shape != true.shape and self._is_spoilt(found):
                continue
            assert found.shape == true.shape, f"{call}: shape {found.shape}, not {true.shape}"
            wrong = mismatches(found, true, self._key.dtype)
            if np.any(wrong) and found.dtype.kind != "T":
                with np.errstate(all="ignore"):
                    for excused in self._excuses(at, found, true):
                        if not np.any(wrong := wrong & ~excused):
                            break
            assert_none(wrong, found, true, str(call))

    def _fitted(self, true: Host, found: Host) -> Host:
        if self._op.schema.rule is None:  # A reference need not use every input, or axis.
            with suppress(ValueError):
                return np.broadcast_to(true, found.shape)
        return true

    def _excuses(self, at: int, found: Host, true: Host) -> Iterator[Any]:
        """Masks of the elements that are not to be blamed, the cheapest first."""
        trial = self._call.trial
        if trial is Trial.PLAIN:
            # These are exact, so a tie is a tie, unless rounding to a narrow dtype has made it.
            if np.any(is_right := self._right_in_float64(at, true)):
                yield from (is_right & near for near in self._within_rounding(at, found, true))
            return
        yield np.bool_(self._is_spoilt(found))
        yield self._unanswered(found, true)
        if trial is Trial.EXTREME and self._key.dtype in NARROW_INTEGERS:
            yield self._wrapped_elsewhere(at, found)
        if trial in SPECIAL:
            yield _distance(found, true) <= self._normwise_error(true)
        if trial in (Trial.NAN, Trial.INFINITE):
            is_odd = _is_odd(found) | _is_odd(true)
            for value in self._call.inputs:
                yield is_odd & self._ignores(list(destinations.arrays(value)), at, found)
        yield from self._within_rounding(at, found, true)
        if self._is_scaled:
            return
        # The narrow dtype has overflowed on the way, as in `sqrt(x * x + y * y)`.
        if trial in (Trial.OUTLIERS, Trial.EXTREME):
            yield self._right_in_float64(at, true)
        elif trial in (Trial.OFFSET, Trial.VARIED) and np.any(_is_odd(found)):
            yield _is_odd(found) & self._right_in_float64(at, true)

    def _wrapped_elsewhere(self, at: int, found: Host) -> Any:
        """Where it is the reference that has wrapped, or the true value does not fit."""
        true = self._asked(
            at,
            found,
            lambda a: widened(a if is_inexact(a) or a.dtype == bool else a.astype("int64")),
        )
        if true is None:
            return np.True_
        fits = is_inexact(found) or true.astype(found.dtype) == true
        return ~(mismatches(found, true) & fits)

    @cached_property
    def _is_scaled(self) -> bool:
        """Whether the op's formula has `safe_scale`, and so means not to overflow."""
        kernels = [kernel for kernel in self._op.schema.kernels if kernel.is_formula]
        return any("safe_scale(" in inference.formula_of(kernel).source for kernel in kernels)

    def _is_spoilt(self, found: Host) -> bool:
        """Whether the special values made the reference overflow, or lose its way."""
        trial, errors = self._call.trial, self._answer.errors
        if trial is Trial.INFINITE or (trial in SPECIAL and not is_inexact(found)):
            return bool(errors & {"invalid value", "overflow"})
        return trial in _OUT_OF_RANGE and "overflow" in errors

    def _unanswered(self, found: Host, true: Host) -> Any:
        """Only an input's NaN or infinity, carried through, is an answer that is not a number."""
        wide = widened(true)
        if not is_inexact(found):
            return _is_odd(wide)
        is_lost = bool(self._answer.errors) | np.isnan(widened(found))
        return np.where(np.isnan(wide), self._call.trial is not Trial.NAN, np.isinf(wide) & is_lost)

    def _normwise_error(self, true: Host) -> Any:
        """What is left when terms as large as the largest input cancel."""

        def largest_ulp(array: Host) -> float:
            sizes = np.abs(widened(array))
            return self._eps(array) * float(np.max(sizes, initial=0, where=np.isfinite(sizes)))

        sizes = _distance(true, np.zeros(()))
        relative = _SPECIAL_TOLERANCE * is_inexact(true) * np.where(_is_odd(true), 0, sizes)
        return 2 * _ULPS * max(map(largest_ulp, self._floats), default=0) + relative

    def _ignores(self, arrays: list[Host], at: int, found: Host) -> Any:
        """Where an input's special values have no weight. There `0 * nan` may be NaN, or 0."""
        special = {id(array) for array in arrays if is_inexact(array) and np.any(_is_odd(array))}
        if not special:
            return np.False_

        def replaced(number: float, array: Host) -> Host:
            wide = widened(array)
            return np.where(np.isfinite(wide), wide, number) if id(array) in special else wide

        answers = [self._asked(at, found, partial(replaced, number)) for number in _STAND_INS]
        if len(taken := [each for each in answers if each is not None]) < 2:
            return np.False_
        # A stand-in may itself overflow, or lie outside the domain.
        pairs = itertools.combinations(map(widened, taken), 2)
        return ~np.any([mismatches(a, b) & ~_is_odd(a) & ~_is_odd(b) for a, b in pairs], axis=0)

    def _within_rounding(self, at: int, found: Host, true: Host) -> Iterator[Any]:
        """By how far the reference moves with its inputs, in float64 and in the kernel's dtype."""
        if not self._floats:
            return
        for seed in range(_DIRECTIONS):
            for sign in (1, -1):
                for is_narrow in (False, True)[: 1 + (self._is_narrow and not self._is_scaled)]:
                    nudged = partial(self._nudged, np.random.default_rng(seed), sign, is_narrow)
                    if (moved := self._asked(at, found, nudged)) is None:
                        continue
                    if not is_inexact(found):
                        yield mismatches(widened(moved), true)
                        continue
                    slack = 2 * _distance(moved, true)
                    is_unstable = _is_odd(moved) != _is_odd(true)
                    yield is_unstable | ~mismatches(found, true, self._key.dtype, slack)

    def _nudged(self, random: np.random.Generator, sign: int, is_narrow: bool, array: Host) -> Host:
        if not is_inexact(array):
            return widened(array)
        ulps = random.uniform(_ULPS / 4, _ULPS, array.shape) * random.choice([-1, 1], array.shape)
        wide = widened(array)
        moved = np.where(np.isfinite(wide), wide * (1 + sign * ulps * self._eps(array)), wide)
        return moved.astype(self._computed_in(array)) if is_narrow else moved

    def _asked(self, at: int, found: Host, convert: Callable[[Host], Host]) -> Host | None:
        """An output of the reference for other inputs, if it has one of the same shape."""
        assert self._op.reference is not None
        with suppress(Refused, IndexError):
            answer = self._op.reference(self._call, self._key.backend, convert)
            if (array := self._fitted(answer.arrays[at], found)).shape == found.shape:
                return array
        return None

    def _right_in_float64(self, at: int, true: Host) -> Any:
        results = self._in_float64
        if at >= len(results) or results[at].shape != true.shape:
            return np.False_
        wide, slack = results[at], self._normwise_error(true) * (self._call.trial in SPECIAL)
        return ~mismatches(wide, true, "float32", slack)

    @cached_property
    def _in_float64(self) -> list[Host]:
        """The op's own results, if the call is in a narrower dtype and it has any."""
        if self._is_narrow and self._op.has_float64:
            with suppress(OpError):
                return self._op.in_float64(self._call)
        return []

    @cached_property
    def _is_narrow(self) -> bool:
        return any(array.dtype != widened(array).dtype for array in self._floats)

    def _computed_in(self, array: Host) -> np.dtype[Any]:
        """A formula computes a half float in float32, and a body may not."""
        name, kernels = dtypes.name_of(array.dtype), self._op.schema.kernels
        is_body = any(not k.is_formula for k in kernels if k.backend == self._key.backend)
        return dtypes.named("float32" if array.itemsize == 2 and not is_body else name)

    def _eps(self, array: Host) -> float:
        return float(limits_of(self._computed_in(array)).eps)


def _is_odd(array: Host) -> Any:
    return ~np.isfinite(widened(array))


def _distance(a: Host, b: Host) -> Any:
    return np.abs((widened(a) + 0.0) - (widened(b) + 0.0))
