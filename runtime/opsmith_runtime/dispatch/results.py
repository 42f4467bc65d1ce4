"""What a body returns: checked against its metas, and copied if it is not the caller's to keep."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import KernelError
from opsmith_runtime.schema import Input, Schema

# Up to this many arrays are compared with a result one by one.
_FEW = 8


def quick_test(
    schema: Schema, metas: Sequence[Any], inputs: Mapping[str, Input]
) -> tuple[list[str], dict[str, Any]]:
    """Lines that return a NumPy `result` that is just as inferred, and the names that they use.

    A result must own its memory or be the whole of an array that does, unless it is a view.
    """
    names: dict[str, Any] = {"ndarray": np.ndarray, "asarray": np.asarray}
    held = "".join(f"{'*' * s.list}{f'({x} or ())' if s.list else x}, " for x, s in inputs.items())
    if len(metas) > 1 or schema.outputs[0].list:
        names["expected"] = [
            (meta.shape, meta.dtype, spec.view_of is not None)
            for spec, value in zip(schema.outputs, metas, strict=True)
            for meta in (value if spec.list else [value])
        ]
        names["are_plain"] = _are_plain
        if len(metas) > 1 and any(spec.list for spec in schema.outputs):
            return [], {}
        made = "gather(result)" if len(metas) > 1 else "list(result)"
        made = "tuple(result)" if schema.outputs[0].as_tuple else made
        return [f"if are_plain(result, expected, ({held})): return {made}"], names
    (meta,) = metas
    names |= {"shape": meta.shape, "dtype": meta.dtype, "is_new": _is_new}
    fits = "result.shape == shape" if any(meta.shape) else f"result.ndim == {meta.ndim}"
    fits = "result.shape == shape" if 0 in meta.shape else fits
    # Each array of strings has a dtype object of its own.
    equals = "==" if meta.dtype.kind == "T" else "is"
    lines = [f"if type(result) is ndarray and {fits} and result.dtype {equals} dtype:"]
    lists = [x for x, spec in inputs.items() if spec.list]
    apart = "".join(f" and result is not {x}" for x in inputs if x not in lists)
    if schema.outputs[0].view_of:
        lines += [" return result"]
    elif len(lists) == 1:
        lines += [f" if result.base is None{apart}:", f"  for each in {lists[0]} or ():"]
        lines += ["   if each is result: break", "  else: return result"]
    elif not lists:
        lines += [f" if result.base is None{apart}: return result"]
    lines += [f" if is_new(result, ({held})): return result"] * (not schema.outputs[0].view_of)
    if not meta.shape and meta.dtype.kind != "T":
        lines += ["elif type(result) is dtype.type: return asarray(result)"]
    return lines, names


def _is_new(array: Any, held: Sequence[Any]) -> bool:
    owner = array if array.base is None else array.base
    if type(owner) is not np.ndarray or owner.base is not None or not array.flags.carray:
        return False
    for each in held:  # noqa: SIM110
        if each is owner or getattr(each, "base", None) is owner:
            return False
    return True


def _are_plain(arrays: Any, expected: Sequence[Any], held: Sequence[Any]) -> bool:
    if (type(arrays) is not list and type(arrays) is not tuple) or len(arrays) != len(expected):
        return False
    seen = set(map(id, held))
    for array, (shape, dtype, is_view) in zip(arrays, expected, strict=False):
        if type(array) is not np.ndarray or array.dtype is not dtype:
            return False
        if array.shape != shape and not (shape == (None,) and array.ndim == 1):
            return False
        if not is_view and (id(array) in seen or array.base is not None):
            return False
        seen.add(id(array))
    return True


class Held:
    """The arrays that a caller holds, and with which no result may share memory."""

    def __init__(self, backend: Backend, arrays: Any) -> None:
        self.backend = backend
        self._arrays = [a for a in destinations.arrays(arrays) if backend.holds(a)]
        self._owners = set(map(id, self._arrays))

    def detached(self, array: Any) -> Any:
        """The array, or a copy if it is not a new one that can be written."""
        is_own = type(array) is np.ndarray and array.base is None
        if (
            _owner(array) in self._owners
            or not getattr(array.flags, "writeable", True)
            or (not is_own and destinations.overlaps_itself(array))
            or (not is_own and self.may_overlap(array))
        ):
            array = self.backend.copy(array, array.dtype)
        self._owners.add(_owner(array))
        return array

    def may_overlap(self, array: Any) -> bool:
        backend = self.backend
        if len(self._arrays) < _FEW or not isinstance(array, backend.array_type):
            return any(backend.may_overlap(array, each) for each in self._arrays)
        (start, end), (starts, reaches) = backend.span(array), self._spans
        before = bisect_left(starts, end)
        return bool(array.size and before and reaches[before - 1] > start)

    @cached_property
    def _spans(self) -> tuple[list[int], list[int]]:
        """Where each array starts, in order, and the furthest that it or one before it reaches."""
        plain = [a for a in self._arrays if isinstance(a, self.backend.array_type) and a.size]
        spans = sorted(map(self.backend.span, plain))
        return [start for start, _ in spans], list(accumulate((end for _, end in spans), max))


def _owner(array: Any) -> int:
    base = getattr(array, "base", None)
    return id(array if base is None else base)


def as_result(backend: Backend, source: str, value: Any) -> Any:
    if given.is_scalar(value) or isinstance(value, str):
        return backend.from_host(np.asarray(value))
    if not backend.holds(value):
        raise KernelError(f"{source} gave a {type(value).__name__}, not a {backend.name} array")
    return given.as_array(source, value)


def verified(
    schema: Schema, backend: Backend, result: Any, metas: list[Any], inputs: tuple[Any, ...]
) -> list[Any]:
    held = Held(backend, inputs)

    def verify(name: str, is_view: bool, value: Any, meta: Any) -> Any:
        if isinstance(meta, list):
            if len(value) != len(meta):
                raise KernelError(f"the kernel gave {len(value)} arrays for {len(meta)} inferred")
            return [verify(name, is_view, *pair) for pair in zip(value, meta, strict=True)]
        value = as_result(backend, "the kernel", value)
        dtype = dtypes.name_of(value.dtype)
        if not destinations.matches(value.shape, meta.shape) or dtype != dtypes.name_of(meta.dtype):
            raise KernelError(
                f"the kernel gave {name} shape {value.shape} and dtype {dtype},"
                f" but {meta} was inferred"
            )
        if is_view and not value.dtype.isnative and held.may_overlap(value):
            return value
        if value.dtype != meta.dtype and value.dtype.kind != "T":
            return backend.copy(value, meta.dtype)
        return value if is_view else held.detached(value)

    results = inference.per_output(schema, result, "the kernel")
    return [
        verify(spec.name, spec.view_of is not None, value, meta)
        for spec, value, meta in zip(schema.outputs, results, metas, strict=True)
    ]
