"""An op under test: calls it with host arrays on any backend, and keeps the draws that it takes."""

import warnings
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import pytest

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.errors import DTypeError, KernelError, OpError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import KernelKey, Schema
from opsmith_runtime.testing import calls, costs
from opsmith_runtime.testing.calls import Call, Trial
from opsmith_runtime.testing.comparing import widened
from opsmith_runtime.testing.draws import Draws
from opsmith_runtime.testing.examples import Example
from opsmith_runtime.testing.references import Reference, widest
from opsmith_runtime.testing.reproducing import Manner, reproducing
from opsmith_runtime.testing.shapes import LENGTHS

Success = tuple[Call, list[Any]]


class Subject:
    def __init__(
        self,
        package: str,
        name: str,
        examples: Sequence[Example],
        reference: Callable[..., Any] | None,
        draws: Mapping[str, Callable[..., Any]],
    ) -> None:
        module = import_module(package)
        self._function, self._infer = getattr(module, name), getattr(module.infer, name)
        self.vjp = getattr(module.vjp, name)
        self.schema: Schema = module.registry.ops[name]
        self.keys: list[KernelKey] = module.registry.kernels(name)
        self.reference = Reference(self.schema, reference) if reference else None
        self._examples, self._own_draws = examples, draws

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.schema, self._examples, self._own_draws)

    def reproducing(
        self, backend: Backend, call: Call, manner: Manner | None = None
    ) -> AbstractContextManager[None]:
        return reproducing(self.draws, backend.name, call, manner)

    def is_thorough(self, key: KernelKey) -> bool:
        """Each shape and layout may need a kernel, so only one dtype of a backend gets them all."""
        return key.dtype == self.nearest_dtype("float32", key.backend)

    def nearest_dtype(self, dtype: str, backend: str) -> str:
        names = [key.dtype for key in self.keys if key.backend == backend]
        return calls.nearest(dtype, names) or names[-1]

    def share(self, key: KernelKey, successes: list[Success]) -> list[Success]:
        """All for the thorough dtype, and for any other the first and a different few."""
        if self.is_thorough(key):
            return successes.copy()
        return successes[:1] + successes[1 + dtypes.NAMES.index(key.dtype) % 4 :: 4]

    def successes(self, backend: Backend, key: KernelKey, *trials: Trial) -> list[Success]:
        """Each drawn call of some trials that the op takes, with its results."""
        return [each for trial in trials for each in _successes(self, backend, key, trial)]

    def _drawn(self, backend: Backend, key: KernelKey, trial: Trial) -> list[Success]:
        draws, thorough = self.draws, self.is_thorough(key)
        if trial is Trial.VARIED:
            drawn = draws.varied(key.dtype, thorough=thorough)
        elif trial is Trial.LARGE:
            drawn = draws.large(key.dtype, partial(self._is_worthwhile, backend), thorough=thorough)
        else:
            drawn = draws.plain(key.dtype)
        failures: list[Exception] = []
        found = list(self.attempts(backend, key, drawn, failures))
        if trial is Trial.PLAIN:
            if draws.failure and not any(c.origins and has_elements(c) for c in drawn):
                raise AssertionError("a `draw` fails on every drawn input") from draws.failure
            if failures and not found:  # A default may be no good for this dtype.
                found = self.successes(backend, key, Trial.VARIED)
            if failures and not found:
                raise AssertionError("no draw is left: the op refuses all") from failures[0]
            if not found:
                pytest.skip(f"no example leads to the {key.dtype} kernel")
        return found

    def attempts(
        self, backend: Backend, key: KernelKey, drawn: Iterable[Call], failures: list[Exception]
    ) -> Iterator[Success]:
        """Adds to `failures` what the kernel raises for the calls that it need not take."""
        for call in drawn:
            with self.reproducing(backend, call):
                if not self._reaches(backend, key, call):
                    continue
                try:
                    results = self.results(backend, call)
                except OpError as error:
                    if not self._may_raise(call, error):
                        raise
                    failures.append(error)
                    continue
            yield call, results

    def _reaches(self, backend: Backend, key: KernelKey, call: Call) -> bool:
        """Whether the op's rule takes a call, and sends it to the kernel under test."""
        schema = self.schema
        joins = any(spec.dtypes is None for spec in schema.inputs)
        if joins and call.trial in calls.SPECIAL:  # It was drawn in shapes that the rule takes.
            return True
        try:
            metas = self.infer(call.inputs, call)
        except OpError as refusal:
            # Not every input dtype need go with the one that an attr names.
            has_dtype_attr = any("dtype" in spec.types for spec in schema.attrs)
            is_mismatch = isinstance(refusal, DTypeError) and has_dtype_attr
            if joins and not call.is_edge and not is_mismatch:
                raise
            with pytest.raises(type(refusal)):
                self.run(backend, call)
            return False
        return joins or all(dtypes.name_of(meta.dtype) == key.dtype for meta in metas[:1])

    def _may_raise(self, call: Call, error: OpError) -> bool:
        """An empty maximum, say, is undefined; a result unlike its meta is a mistake."""
        if isinstance(error, KernelError) and not error.__cause__:
            return False
        if call.is_edge and call.trial is not Trial.PLAIN and not isinstance(error, KernelError):
            return True
        return call.is_edge if self.reference is None else not self.reference.takes(call)

    def is_defined(self, call: Call) -> bool:
        return self.reference is None or self.reference.takes(call)

    def _is_worthwhile(self, backend: Backend, call: Call, length: int) -> bool:
        """Rows grow until the backend splits them, or until they cost too much."""
        if any(backend.segments(2, each, False) > 1 for each in LENGTHS if each < length):
            return False
        if self.reference and not costs.is_light(partial(self.reference.takes, call), length):
            return False
        if all(key.backend != "cpu" for key in self.keys):
            return True
        return costs.is_quick(partial(self.run, backends.named("cpu"), call), length)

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
        return _op_of(self.schema._replace(compile="always"))

    @property
    def has_float64(self) -> bool:
        here = [kernel for kernel in self.schema.kernels if kernel.backend == "cpu"]
        return any(kernel.is_formula or "float64" in kernel.dtypes for kernel in here)

    def in_float64(self, call: Call) -> list[Any]:
        """The flat results on the CPU, with no float narrower than float64."""
        inputs = given.mapped(self.schema, call.inputs, lambda _, array: widened(array))
        attrs = calls.with_device(self.schema, call.attrs, "cpu")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return list(destinations.arrays(self._widest.call(*inputs, *attrs.values(), None)))

    @cached_property
    def _widest(self) -> Op:
        return _op_of(widest(self.schema))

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
@lru_cache(maxsize=96)
def _successes(op: Subject, backend: Backend, key: KernelKey, trial: Trial) -> list[Success]:
    return op._drawn(backend, key, trial)


def has_elements(call: Call) -> bool:
    return all(array.size for array in destinations.arrays(call.inputs))


def _op_of(schema: Schema) -> Op:
    fields = [f"output{number}" for number in range(len(schema.outputs))]
    return Op(schema, namedtuple("Result", fields) if len(fields) > 1 else None)
