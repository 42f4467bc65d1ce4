"""The plan for a kernel written in Python: prepare its inputs, run it, and check what it gives."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from opsmith_runtime import dtypes, loading
from opsmith_runtime.backends.protocol import Backend, Function
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.errors import DTypeError, KernelError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Input, Kernel, Schema
from opsmith_runtime.tracebacks import failures

# Up to this many arrays are compared with a result one by one.
_FEW = 8


def plan(
    call: Checked, kernel: Kernel, backend: Backend, metas: list[Any], gather: Function
) -> Function:
    """`gather` makes the op's result from a list of its outputs."""
    schema = call.schema
    function = module_of(kernel)._kernel
    body = partial(function, gather(metas), *call.attrs.values())
    prepare = preparer(call, kernel, backend)
    is_plain = _plain_test(schema, backend, metas)

    def run(out: None, *inputs: Any) -> Any:
        try:
            result = body(*inputs) if prepare is None else body(*prepare(inputs))
            if is_plain(result, inputs):
                return result
            return gather(_verified(schema, backend, result, metas, inputs))
        except Exception:
            with failures(f"the {backend.name} kernel"):
                raise

    return run


def module_of(kernel: Kernel) -> Any:
    with failures(f"the setup of the {kernel.backend} kernel"):
        return loading.load_with_setup(kernel.module)


def preparer(call: Checked, kernel: Kernel, backend: Backend) -> Function | None:
    """A function from the inputs as given to those that the body gets, unless they are the same."""
    schema = call.schema
    pairs = zip(given.each(schema, call.inputs), given.each(schema, call.metas), strict=True)
    steps = [_step(schema, spec, v, meta, kernel, backend) for (spec, v), (_, meta) in pairs]
    if not any(steps):
        return None

    def prepare(inputs: tuple[Any, ...]) -> list[Any]:
        remaining = iter(steps)
        return given.mapped(schema, inputs, lambda _, v: s(v) if (s := next(remaining)) else v)

    return prepare


def _step(
    schema: Schema, spec: Input, value: Any, meta: Meta, kernel: Kernel, backend: Backend
) -> Function | None:
    name, dtype, shape = dtypes.name_of(meta.dtype), meta.dtype, meta.shape
    if given.is_scalar(value):
        stored = given.scalar_dtype(value, name) if given.is_weak(value) else name
        if stored != name and schema.promote != "none":
            raise DTypeError(f"the Python integer given as {spec.name} does not fit {name}")
        make = given.scalar_maker(value, name)
        return lambda scalar: backend.from_host(make(scalar))
    # A StringDType keeps its own settings, such as its missing value.
    stays = value.dtype.kind == "T" or (value.dtype.kind == "U" and schema.promote == "none")
    converts = value.dtype != dtype and not stays
    packs = kernel.layout == "contiguous"
    if not converts and not packs and value.shape == shape:
        return None

    def step(array: Any) -> Any:
        flags = array.flags
        if converts or (packs and not (flags.c_contiguous and getattr(flags, "aligned", True))):
            array = backend.copy(array, dtype if converts else array.dtype)
        return array if array.shape == shape else array.reshape(shape)

    return step


def _plain_test(schema: Schema, backend: Backend, metas: list[Any]) -> Callable[..., bool]:
    """A quick test for the usual result, which is just as inferred and owns its memory."""
    kind = backend.array_type
    # Only of a NumPy array does `base` tell whether it owns its memory.
    if len(metas) > 1 or kind is not np.ndarray:
        return lambda result, inputs: False
    if schema.outputs[0].list:
        expected = [(kind, meta.shape, meta.dtype, True) for meta in metas[0]]

        def is_plain_list(result: Any, inputs: tuple[Any, ...]) -> bool:
            if type(result) is not list:
                return False
            found = [type(a) is kind and (kind, a.shape, a.dtype, a.base is None) for a in result]
            ids = set(map(id, result))
            return found == expected and len(ids) == len(result) and is_new(ids, inputs)

        def is_new(ids: set[int], inputs: Any) -> bool:
            for value in inputs:
                if id(value) in ids or (type(value) in (list, tuple) and not is_new(ids, value)):
                    return False
            return True

        return is_plain_list

    shape, dtype, is_view = metas[0].shape, metas[0].dtype, schema.outputs[0].view_of

    def is_plain(result: Any, inputs: tuple[Any, ...]) -> bool:
        if type(result) is not kind or result.shape != shape or result.dtype != dtype:
            return False
        for value in inputs:
            if type(value) is kind:
                if value is result:
                    return False
            elif type(value) in (list, tuple):
                for item in value:
                    if item is result:
                        return False
        return result.base is None or is_view is not None

    return is_plain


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
            or (not is_own and self._may_overlap(array))
        ):
            array = self.backend.copy(array, array.dtype)
        self._owners.add(_owner(array))
        return array

    def _may_overlap(self, array: Any) -> bool:
        backend = self.backend
        if len(self._arrays) < _FEW or not isinstance(array, backend.array_type):
            return any(backend.may_overlap(array, each) for each in self._arrays)
        (start, end), (starts, reaches) = destinations.span(backend, array), self._spans
        before = bisect_left(starts, end)
        return bool(array.size and before and reaches[before - 1] > start)

    @cached_property
    def _spans(self) -> tuple[list[int], list[int]]:
        """Where each array starts, in order, and the furthest that it or one before it reaches."""
        plain = [a for a in self._arrays if isinstance(a, self.backend.array_type) and a.size]
        spans = sorted(destinations.span(self.backend, array) for array in plain)
        return [start for start, _ in spans], list(accumulate((end for _, end in spans), max))


def _owner(array: Any) -> int:
    return id(array if array.base is None else array.base)


def as_result(backend: Backend, source: str, value: Any) -> Any:
    if given.is_scalar(value) or isinstance(value, str):
        return backend.from_host(np.asarray(value))
    if not backend.holds(value):
        raise KernelError(f"{source} gave a {type(value).__name__}, not a {backend.name} array")
    return given.as_array(source, value)


def _verified(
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
        if value.dtype != meta.dtype and value.dtype.kind != "T":
            return backend.copy(value, meta.dtype)
        return value if is_view else held.detached(value)

    results = inference.per_output(schema, result, "the kernel")
    return [
        verify(spec.name, spec.view_of is not None, value, meta)
        for spec, value, meta in zip(schema.outputs, results, metas, strict=True)
    ]
