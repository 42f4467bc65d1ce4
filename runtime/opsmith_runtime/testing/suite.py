"""The checks behind one op's generated tests."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pytest

import opsmith_runtime
from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import DeviceError, DTypeError, KernelError, OpError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import KernelKey, Schema
from opsmith_runtime.testing import calls, slopes
from opsmith_runtime.testing.calls import Call
from opsmith_runtime.testing.comparing import assert_close, widened, written_precision
from opsmith_runtime.testing.examples import Example, as_array, named_outputs, names_dtype

__all__ = ["Example", "Suite"]

# In a narrower integer, a right formula may overflow on an example's values.
_ROOMY = ("int32", "int64", *dtypes.FLOATING, *dtypes.COMPLEX)
_LARGEST_DIFFERENCED = 1000


class Suite:
    def __init__(
        self,
        package: str,
        name: str,
        examples: Sequence[Example],
        reference: Callable[..., Any] | None = None,
    ) -> None:
        module = import_module(package)
        self.op, self.infer = getattr(module, name), getattr(module.infer, name)
        self.schema: Schema = module.registry.ops[name]
        self.examples, self.reference = examples, reference
        keys = [
            _case(key.backend, f"{key.backend}-{key.dtype}", key)
            for key in self.schema.kernel_keys()
        ]
        self.each_kernel = pytest.mark.parametrize("key", keys)
        self.vjp = getattr(module.vjp, name)
        floating = [case for case in keys if case.values[0].dtype in dtypes.FLOATING]
        self.each_floating_kernel = pytest.mark.parametrize("key", floating)
        pairs = [
            _case(backend, f"{backend}-{index}", backend, example)
            for backend in dict.fromkeys(kernel.backend for kernel in self.schema.kernels)
            for index, example in enumerate(examples)
        ]
        self.each_example = pytest.mark.parametrize(("backend", "example"), pairs)

    def check_example(self, name: str, example: Example) -> None:
        """In the dtype of its values, and in each other one that can be expected to agree."""
        backend, schema = _backend(name), self.schema
        if example.raises:
            natural = calls.from_example(schema, example)
            dtype = None if example.raises == "DTypeError" else self._dtype_for(natural, name)
            with pytest.raises(getattr(opsmith_runtime, example.raises)), _falling_back():
                self._run(backend, calls.from_example(schema, example, dtype))
            return
        written = named_outputs([spec.name for spec in schema.outputs], example.out)
        expected = [
            value
            for spec in schema.outputs
            for value in (written[spec.name] if spec.list else [written[spec.name]])
        ]
        for dtype in self._example_dtypes(example, expected, name):
            call = calls.from_example(schema, example, dtype)
            with _falling_back():
                results = self._results(backend, call)
            assert len(results) == len(expected), f"{call} gives {len(results)} arrays"
            for result, value in zip(results, expected, strict=True):
                array = as_array(value)
                if names_dtype(value):
                    assert result.dtype == array.dtype, f"{call} gives {result.dtype}"
                slack = written_precision(array)
                assert_close(result, array, str(call), precision=dtype or "", slack=slack)

    def check_reference(self, key: KernelKey) -> None:
        backend = _backend(key.backend)
        for call, results in self._successes(backend, key):
            try:
                expected = self._expected(backend, call)
            except (ValueError, IndexError, ArithmeticError):
                if call.is_edge:
                    continue
                raise
            assert len(results) == len(expected), f"{call} gives {len(results)} arrays"
            for result, array in zip(results, expected, strict=True):
                if self.schema.rule is None:  # A reference need not use every input, or axis.
                    with suppress(ValueError):
                        array = np.broadcast_to(array, result.shape)
                assert_close(result, array, str(call), precision=key.dtype)

    def check_infer(self, key: KernelKey) -> None:
        """With known sizes the metas are the results'; with unknown ones they do not contradict."""
        schema = self.schema
        for call, results in self._successes(_backend(key.backend), key):
            known = given.mapped(schema, call.inputs, lambda _, a: Meta(a.shape, a.dtype))
            vague = given.mapped(schema, call.inputs, lambda _, a: Meta([None] * a.ndim, a.dtype))
            inferred = [self._infer(known, call)]
            with suppress(opsmith_runtime.ShapeError):  # A rule may need a size.
                inferred.append(self._infer(vague, call))
            for metas in inferred:
                assert len(metas) == len(results), f"{call}: {metas}"
                for meta, result in zip(metas, results, strict=True):
                    assert destinations.matches(result.shape, meta.shape), f"{call}: {meta}"
                    assert meta.dtype == result.dtype, f"{call}: {meta}"

    def check_layouts(self, key: KernelKey) -> None:
        backend = _backend(key.backend)
        for call, results in self._successes(backend, key):
            for layout in (_spread, _fortran):
                inputs = self._placed(backend, call, layout)
                found = self._on_host(backend, self._run(backend, call, inputs))
                for result, array in zip(found, results, strict=True):
                    assert_close(result, array, f"{call}, {layout.__name__}", precision=key.dtype)
            out = destinations.nested(
                lambda a: _spread(backend, np.zeros_like(backend.to_host(a))),
                self._run(backend, call),
            )
            returned = self._run(backend, call, out=out)
            for pair in zip(destinations.arrays(returned), destinations.arrays(out), strict=True):
                assert pair[0] is pair[1], f"{call} does not return its out"
            for result, array in zip(self._on_host(backend, out), results, strict=True):
                assert_close(result, array, f"{call}, with out", precision=key.dtype)

    def check_inputs(self, key: KernelKey) -> None:
        backend, schema = _backend(key.backend), self.schema
        for call, _ in self._successes(backend, key):
            inputs = self._placed(backend, call)
            result = self._run(backend, call, inputs)
            outputs = inference.per_output(schema, result, schema.name)
            originals = given.each(schema, call.inputs)
            for (spec, array), (_, before) in zip(
                given.each(schema, inputs), originals, strict=True
            ):
                assert _content(backend.to_host(array)) == _content(before), (
                    f"{call} wrote {spec.name}"
                )
                for output, value in zip(schema.outputs, outputs, strict=True):
                    shares = any(backend.may_overlap(a, array) for a in destinations.arrays(value))
                    assert not shares or output.view_of == spec.name, f"{call} aliases {spec.name}"
            again = destinations.arrays(self._run(backend, call))
            for pair in zip(destinations.arrays(result), again, strict=True):
                assert not backend.may_overlap(*pair), f"{call} gives the same memory twice"

    def check_gradient(self, key: KernelKey) -> None:
        backend, schema, cpu = _backend(key.backend), self.schema, backends.named("cpu")
        is_wide = any(k.backend == "cpu" and "float64" in k.dtypes for k in schema.kernels)
        if not (is_wide or self.reference):
            pytest.skip("finite differences need a float64 kernel or a reference")
        random, count = np.random.default_rng(1), 0
        for call, _ in self._successes(backend, key):
            if any(
                array.size > _LARGEST_DIFFERENCED for _, array in given.each(schema, call.inputs)
            ):
                continue

            def evaluate(inputs: list[Any], call: Call = call) -> list[Any]:
                moved = call._replace(inputs=inputs)
                values = self._results(cpu, moved) if is_wide else self._expected(cpu, moved)
                return [np.array(value) for value in values]

            for inputs in slopes.smooth_points(schema, call.inputs, random):
                if slopes.can_be_differenced(
                    evaluate(given.mapped(schema, inputs, lambda _, a: widened(a)))
                ):
                    seeds, gradients = self._pulled_back(
                        backend, call._replace(inputs=inputs), random
                    )
                    with np.errstate(all="ignore"):
                        slopes.assert_slopes(
                            schema, evaluate, inputs, seeds, gradients, str(call), random
                        )
                    count += 1
                    break
        if not count:
            pytest.skip("no drawn call has finite float64 results; give the inputs a domain")

    def _pulled_back(self, backend: Backend, call: Call, random: Any) -> tuple[list[Any], Any]:
        """Random gradients of the flat outputs, and from them those of the inputs, on the host."""
        attrs = calls.with_device(self.schema, call.attrs, backend.name)
        result, pullback = self.vjp(**self._named(self._placed(backend, call)), **attrs)
        seeds: list[Any] = []

        def seed(output: Any) -> Any:
            drawn = np.array(random.uniform(-1, 1, output.shape), output.dtype)
            seeds.append(drawn if slopes.is_floating(output) else None)
            return None if seeds[-1] is None else backend.from_host(drawn)

        outputs = inference.per_output(self.schema, result, self.schema.name)
        gradients = pullback(*destinations.nested(seed, outputs))
        return seeds, destinations.nested(backend.to_host, gradients)

    def check_refusals(self) -> None:
        schema, cpu = self.schema, backends.named("cpu")
        registered = {key.dtype for key in schema.kernel_keys()}
        if schema.promote == "floating":
            registered |= {"bool", *dtypes.GROUPS["integer"]}
        call = next(calls.drawn(schema, self.examples, schema.kernels[0].dtypes[-1]), None)
        joins = any(spec.dtypes is None for spec in schema.inputs)
        dtype_attrs = [spec.name for spec in schema.attrs if spec.types == ("dtype",)]
        if call is None or not (schema.inputs or dtype_attrs):
            pytest.skip("no argument sets this op's dtype")
        others = [name for name in dtypes.NAMES if name not in registered and joins]
        for dtype in (*map(dtypes.named, others), np.dtype("datetime64[s]")):
            inputs = given.mapped(
                schema,
                call.inputs,
                lambda spec, a, d=dtype: a if spec.dtypes and joins else np.zeros(a.shape, d),  # type: ignore[misc]
            )
            attrs = call.attrs | dict.fromkeys([] if schema.inputs else dtype_attrs, dtype)
            with pytest.raises(DTypeError, match=schema.name):
                self._run(cpu, Call(inputs, attrs))

    def _successes(self, backend: Backend, key: KernelKey) -> Iterator[tuple[Call, list[Any]]]:
        """Each drawn call that the op takes, with its results."""
        schema, count = self.schema, 0
        joins = any(spec.dtypes is None for spec in schema.inputs)
        for call in calls.drawn(schema, self.examples, key.dtype):
            try:
                metas = self._infer(call.inputs, call)
            except OpError as refusal:
                if joins and not call.is_edge:
                    raise
                with pytest.raises(type(refusal)):
                    self._run(backend, call)
                continue
            if joins or all(dtypes.name_of(meta.dtype) == key.dtype for meta in metas[:1]):
                try:
                    results = self._results(backend, call)
                except OpError as error:
                    # An empty maximum, say, is undefined; a result unlike its meta is a mistake.
                    contradicts = isinstance(error, KernelError) and not error.__cause__
                    if contradicts or not self._is_undefined(backend, call):
                        raise
                    continue
                count += 1
                yield call, results
        if not count:
            pytest.skip(f"no example leads to the {key.dtype} kernel")

    def _is_undefined(self, backend: Backend, call: Call) -> bool:
        """Whether the reference fails too or, if there is none, the shapes are only a guess."""
        if self.reference is None:
            return call.is_edge
        with suppress(ValueError, IndexError, ArithmeticError):
            self._expected(backend, call)
            return False
        return True

    def _expected(self, backend: Backend, call: Call) -> list[Any]:
        assert self.reference is not None
        schema = self.schema
        attrs = calls.with_device(schema, call.attrs, backend.name)
        checked = inference.check(schema, call.inputs, list(attrs.values()))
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

    def _dtype_for(self, call: Call, backend: str) -> str | None:
        """The dtype in which to run an example whose own has no kernel here."""
        natural = given.common_dtype(self.schema._replace(promote=None), call.inputs)
        if natural is None or (self.schema.promote == "floating" and KIND[natural] in "biu"):
            return None
        keys = self.schema.kernel_keys()
        here = calls.nearest(natural, [key.dtype for key in keys if key.backend == backend])
        return here or calls.nearest(natural, [key.dtype for key in keys])

    def _example_dtypes(self, example: Example, expected: list[Any], backend: str) -> list[Any]:
        schema = self.schema
        natural = calls.from_example(schema, example)
        first = self._dtype_for(natural, backend)
        if first == "string" and backend != "cpu":
            pytest.skip("strings are not on this device")
        if first is None or any(
            map(names_dtype, [*expected, *destinations.arrays(list(example.args.values()))])
        ):
            return [first]
        arrays = [array for spec, array in given.each(schema, natural.inputs) if not spec.dtypes]
        others = [
            key.dtype
            for key in schema.kernel_keys()
            if key.backend == backend
            and key.dtype in _ROOMY
            and KIND[key.dtype] == KIND[first]
            and all(calls.holds(key.dtype, array) for array in arrays)
            and (KIND[first] != "i" or all(calls.holds(key.dtype, as_array(v)) for v in expected))
        ]
        return list(dict.fromkeys([first, *others]))

    def _placed(self, backend: Backend, call: Call, layout: Any = None) -> list[Any]:
        return given.mapped(
            self.schema,
            call.inputs,
            lambda _, array: layout(backend, array) if layout else backend.from_host(array.copy()),
        )

    def _run(self, backend: Backend, call: Call, inputs: Any = None, out: Any = None) -> Any:
        arrays = self._named(inputs or self._placed(backend, call))
        attrs = calls.with_device(self.schema, call.attrs, backend.name)
        # Drawn values may lie where NumPy warns, as for the logarithm of a negative number.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return self.op(**arrays, **attrs, out=out)

    def _infer(self, inputs: list[Any], call: Call) -> list[Meta]:
        return list(destinations.arrays(self.infer(**self._named(inputs), **call.attrs)))

    def _named(self, inputs: list[Any]) -> dict[str, Any]:
        return {spec.name: value for spec, value in zip(self.schema.inputs, inputs, strict=True)}

    def _results(self, backend: Backend, call: Call) -> list[Any]:
        return self._on_host(backend, self._run(backend, call))

    def _on_host(self, backend: Backend, result: Any) -> list[Any]:
        arrays = list(destinations.arrays(result))
        assert all(isinstance(array, backend.array_type) for array in arrays)
        return list(map(backend.to_host, arrays))


def _case(backend: str, label: str, *values: Any) -> Any:
    return pytest.param(*values, id=label, marks=[pytest.mark.gpu] * (backend == "gpu"))


def _backend(name: str) -> Backend:
    try:
        return backends.named(name)
    except DeviceError as error:
        pytest.skip(str(error))


def _falling_back() -> Any:
    return warnings.catch_warnings(action="ignore", category=opsmith_runtime.FallbackWarning)


def _spread(backend: Backend, array: Any) -> Any:
    """The same values, backwards and with gaps."""
    if not array.ndim:
        return backend.from_host(array.copy())
    return backend.from_host(np.repeat(array[..., ::-1], 2, -1))[..., ::-2]


def _fortran(backend: Backend, array: Any) -> Any:
    return backend.from_host(array.T.copy()).T


def _content(array: Any) -> Any:
    return array.tolist() if array.dtype.kind == "T" else array.tobytes()
