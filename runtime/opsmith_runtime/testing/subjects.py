"""An op under test: calls it with host arrays on any backend, and asks its reference."""

import warnings
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import pytest

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.errors import DTypeError, KernelError, OpError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import KernelKey, Schema
from opsmith_runtime.testing import calls
from opsmith_runtime.testing.calls import Call
from opsmith_runtime.testing.comparing import widened
from opsmith_runtime.testing.examples import Example


class Subject:
    def __init__(
        self,
        package: str,
        name: str,
        examples: Sequence[Example],
        reference: Callable[..., Any] | None,
    ) -> None:
        module = import_module(package)
        self._function, self._infer = getattr(module, name), getattr(module.infer, name)
        self.vjp = getattr(module.vjp, name)
        self.schema: Schema = module.registry.ops[name]
        self.examples, self.reference = examples, reference

    def successes(self, backend: Backend, key: KernelKey) -> list[tuple[Call, list[Any]]]:
        """Each drawn call that the op takes, with its results."""
        return _successes(self, backend, key)

    def _attempts(self, backend: Backend, key: KernelKey) -> Iterator[tuple[Call, list[Any]]]:
        schema, count = self.schema, 0
        has_dtype_attr = any("dtype" in spec.types for spec in schema.attrs)
        joins = any(spec.dtypes is None for spec in schema.inputs)
        for call in calls.drawn(schema, self.examples, key.dtype):
            try:
                metas = self.infer(call.inputs, call)
            except OpError as refusal:
                # Not every input dtype need go with the one that an attr names.
                is_mismatch = isinstance(refusal, DTypeError) and has_dtype_attr
                if joins and not call.is_edge and not is_mismatch:
                    raise
                with pytest.raises(type(refusal)):
                    self.run(backend, call)
                continue
            if joins or all(dtypes.name_of(meta.dtype) == key.dtype for meta in metas[:1]):
                try:
                    results = self.results(backend, call)
                except OpError as error:
                    # An empty maximum, say, is undefined; a result unlike its meta is a mistake.
                    contradicts = isinstance(error, KernelError) and not error.__cause__
                    if contradicts or not self.is_undefined(backend, call):
                        raise
                    continue
                count += 1
                yield call, results
        if not count:
            pytest.skip(f"no example leads to the {key.dtype} kernel")

    def is_undefined(self, backend: Backend, call: Call) -> bool:
        """Whether the reference fails too or, if there is none, the shapes are only a guess."""
        if self.reference is None:
            return call.is_edge
        with suppress(ValueError, IndexError, ArithmeticError):
            self.expected(backend, call)
            return False
        return True

    def expected(self, backend: Backend, call: Call) -> list[Any]:
        assert self.reference is not None
        schema = self.schema
        attrs = calls.with_device(schema, call.attrs, backend.name)
        checked = inference.check(widest(schema), call.inputs, list(attrs.values()))
        shapes = (meta.shape for _, meta in given.each(schema, checked.metas))
        inputs = given.mapped(schema, call.inputs, lambda _, a: widened(a).reshape(next(shapes)))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = self.reference(*inputs, *checked.attrs.values())
        outputs = inference.per_output(schema, result, "the reference")
        return [
            array
            for spec, value in zip(schema.outputs, outputs, strict=True)
            for array in (value if spec.list else [value])
        ]

    def placed(self, backend: Backend, call: Call, layout: Any = None) -> list[Any]:
        return given.mapped(
            self.schema,
            call.inputs,
            lambda _, array: layout(backend, array) if layout else backend.from_host(array.copy()),
        )

    def run(self, backend: Backend, call: Call, inputs: Any = None, out: Any = None) -> Any:
        placed = inputs or self.placed(backend, call)
        attrs = calls.with_device(self.schema, call.attrs, backend.name)
        # Drawn values may lie where NumPy warns, as for the logarithm of a negative number.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return calls.bound(self._function, self.schema, placed, attrs)(out=out)

    def infer(self, inputs: list[Any], call: Call) -> list[Meta]:
        return list(
            destinations.arrays(calls.bound(self._infer, self.schema, inputs, call.attrs)())
        )

    def compiled(self, backend: Backend, call: Call) -> list[Any]:
        """The results of the kernel itself, which with `compile: large` a small call never runs."""
        attrs = calls.with_device(self.schema, call.attrs, backend.name)
        return self.on_host(
            backend, self._compiled.call(*self.placed(backend, call), *attrs.values(), None)
        )

    @cached_property
    def _compiled(self) -> Op:
        return op_of(self.schema._replace(compile="always"))

    def results(self, backend: Backend, call: Call) -> list[Any]:
        return self.on_host(backend, self.run(backend, call))

    def on_host(self, backend: Backend, result: Any) -> list[Any]:
        arrays = list(destinations.arrays(result))
        assert all(map(backend.holds, arrays))
        outputs = inference.per_output(self.schema, result, self.schema.name)
        return [
            np.zeros(array.shape, array.dtype) if spec.unset else backend.to_host(array)
            for spec, value in zip(self.schema.outputs, outputs, strict=True)
            for array in destinations.arrays(value)
        ]


# One op's checks come one after another, and all start from these.
@lru_cache(maxsize=32)
def _successes(op: Subject, backend: Backend, key: KernelKey) -> list[tuple[Call, list[Any]]]:
    return list(op._attempts(backend, key))


def op_of(schema: Schema) -> Op:
    fields = [f"output{number}" for number in range(len(schema.outputs))]
    return Op(schema, namedtuple("Result", fields) if len(fields) > 1 else None)


def widest(schema: Schema) -> Schema:
    """The op as it would be if it took float64 wherever it takes a float, and rounded nothing."""

    def wider(names: tuple[str, ...]) -> tuple[str, ...]:
        return (*names, "float64") if set(names) & set(dtypes.FLOATING) else names

    return schema._replace(
        inputs=tuple(i._replace(dtypes=i.dtypes and wider(i.dtypes)) for i in schema.inputs),
        outputs=tuple(
            o._replace(dtype="float64") if o.dtype in dtypes.FLOATING else o for o in schema.outputs
        ),
        kernels=tuple(k._replace(dtypes=wider(k.dtypes)) for k in schema.kernels),
    )
