"""The checks behind one op's generated tests."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytest

import opsmith_runtime
from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import DeviceError, DTypeError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import KernelKey, Schema
from opsmith_runtime.testing import bridges, calls, slopes
from opsmith_runtime.testing.calls import Call, Trial
from opsmith_runtime.testing.comparing import assert_close, written_precision
from opsmith_runtime.testing.examples import Example, as_array, named_outputs, names_dtype
from opsmith_runtime.testing.references import Answer, Refused
from opsmith_runtime.testing.reproducing import Manner
from opsmith_runtime.testing.subjects import Subject, has_elements
from opsmith_runtime.testing.verdicts import Verdict

__all__ = ["Example", "Suite"]

# In a narrower integer, a right formula may overflow on an example's values.
_ROOMY = ("int32", "int64", *dtypes.FLOATING, *dtypes.COMPLEX)
_COMPILED = Manner(before=["import os", "os.environ['OPSMITH_SMALL_SIZE'] = '0'  # Compile it."])


class Suite:
    def __init__(
        self,
        package: str,
        name: str,
        examples: Sequence[Example],
        reference: Callable[..., Any] | None = None,
        draws: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self.op = Subject(package, name, examples, reference, draws or {})
        self.schema = self.op.schema
        self._keys = self.op.keys
        keys = [_case(key.backend, f"{key.backend}-{key.dtype}", key) for key in self._keys]
        self.each_kernel = pytest.mark.parametrize("key", keys)
        floating = [case for case in keys if case.values[0].dtype in dtypes.FLOATING]
        self.each_floating_kernel = pytest.mark.parametrize("key", floating)
        pairs = [
            _case(backend, f"{backend}-{index}", backend, example)
            for backend in backends.names()
            if any(key.backend in (backend, "cpu") for key in self._keys)
            for index, example in enumerate(examples)
        ]
        self.each_example = pytest.mark.parametrize(("backend", "example"), pairs)

    def check_example(self, name: str, example: Example) -> None:
        """In the dtype of its values, and in each other one that can be expected to agree."""
        backend, schema = _backend(name), self.schema
        if example.raises:
            natural = calls.from_example(schema, example)
            _skip_strings(backend, schema, natural)
            dtype = None if example.raises == "DTypeError" else self._dtype_for(natural, name)
            with pytest.raises(getattr(opsmith_runtime, example.raises)), _falling_back():
                self.op.run(backend, calls.from_example(schema, example, dtype))
            return
        written = named_outputs([spec.name for spec in schema.outputs], example.out)
        expected = [
            value
            for spec in schema.outputs
            for value in (written[spec.name] if spec.list else [written[spec.name]])
        ]
        for dtype in self._example_dtypes(example, expected, name):
            call = calls.from_example(schema, example, dtype)
            _skip_strings(backend, schema, call)
            with self.op.reproducing(backend, call), _falling_back():
                _assert_as_written(self.op.results(backend, call), expected, call, dtype)
            if _has_two_forms(schema, backend) and dtype in (None, *schema.kernels[0].dtypes):
                with self.op.reproducing(backend, call, _COMPILED):
                    _assert_as_written(self.op.compiled(backend, call), expected, call, dtype)

    def check_reference(self, key: KernelKey) -> None:
        op, backend, reference = self.op, _backend(key.backend), self.op.reference
        assert reference is not None
        refusal, is_tested = None, False
        for call, results in op.successes(backend, key, Trial.PLAIN, Trial.VARIED, Trial.LARGE):
            try:
                self._compare(backend, key, call, results, reference(call, key.backend))
                is_tested |= has_elements(call)
            except Refused as refused:
                refusal = refusal or refused.__cause__
        if refusal and not is_tested:
            raise AssertionError(
                "no draw is left: the reference raises for all. Give the inputs a `domain` or a"
                " `draw` that it takes."
            ) from refusal
        for call in op.draws.special(key.dtype):
            # The reference is asked first, since the op need not end for what that refuses.
            with suppress(Refused):
                answer = reference(call, key.backend)
                for _, results in op.attempts(backend, key, [call], []):
                    self._compare(backend, key, call, results, answer)

    def _compare(
        self, backend: Backend, key: KernelKey, call: Call, results: list[Any], answer: Answer
    ) -> None:
        verdict = Verdict(self.op, key, call, answer)
        with self.op.reproducing(backend, call):
            verdict.assert_right(results)
        if _has_two_forms(self.schema, backend):
            with self.op.reproducing(backend, call, _COMPILED):
                verdict.assert_right(self.op.compiled(backend, call))

    def check_infer(self, key: KernelKey) -> None:
        """With known sizes the metas are the results'; with unknown ones they do not contradict."""
        backend = _backend(key.backend)
        for call, results in self.op.successes(backend, key, Trial.PLAIN, Trial.VARIED):
            with self.op.reproducing(backend, call):
                self._assert_inferred(call, results)

    def _assert_inferred(self, call: Call, results: list[Any]) -> None:
        schema = self.schema
        known = given.mapped(schema, call.inputs, lambda _, a: Meta(a.shape, a.dtype))
        vague = given.mapped(schema, call.inputs, lambda _, a: Meta([None] * a.ndim, a.dtype))
        inferred = [self.op.infer(known, call)]
        with suppress(opsmith_runtime.ShapeError):  # A rule may need a size.
            inferred.append(self.op.infer(vague, call))
        for metas in inferred:
            assert len(metas) == len(results), f"{call}: {metas}"
            for meta, result in zip(metas, results, strict=True):
                assert destinations.matches(result.shape, meta.shape), f"{call}: {meta}"
                assert meta.dtype == result.dtype, f"{call}: {meta}"

    def check_layouts(self, key: KernelKey) -> None:
        op, backend = self.op, _backend(key.backend)
        chosen = op.share(key, op.successes(backend, key, Trial.PLAIN))
        if op.is_thorough(key) or self.schema.reduce is None:
            chosen = chosen + op.successes(backend, key, Trial.LARGE)[:1]
        for call, results in chosen:
            for layout, manner in _LAYOUTS.items():
                with op.reproducing(backend, call, manner):
                    inputs = op.placed(backend, call, layout)
                    found = op.on_host(backend, op.run(backend, call, inputs))
                    _assert_same(found, results, f"{call}, {layout.__name__[1:]}", key)
            with op.reproducing(backend, call, _with_out(self.schema, backend)):
                out = destinations.nested(
                    lambda a: _spread(backend, np.zeros_like(backend.to_host(a))),
                    op.run(backend, call),
                )
                returned = destinations.arrays(op.run(backend, call, out=out))
                for pair in zip(returned, destinations.arrays(out), strict=True):
                    assert pair[0] is pair[1], f"{call} does not return its out"
                _assert_same(op.on_host(backend, out), results, f"{call}, with out", key)

    def check_inputs(self, key: KernelKey) -> None:
        backend = _backend(key.backend)
        for call, _ in self.op.successes(backend, key, Trial.PLAIN, Trial.VARIED):
            with self.op.reproducing(backend, call):
                self._assert_inputs_kept(backend, call)

    def _assert_inputs_kept(self, backend: Backend, call: Call) -> None:
        schema, inputs = self.schema, self.op.placed(backend, call)
        result = self.op.run(backend, call, inputs)
        outputs = inference.per_output(schema, result, schema.name)
        originals = given.each(schema, call.inputs)
        for (spec, array), (_, before) in zip(given.each(schema, inputs), originals, strict=True):
            assert _content(backend.to_host(array)) == _content(before), f"{call} wrote {spec.name}"
            for output, value in zip(schema.outputs, outputs, strict=True):
                shares = any(backend.may_overlap(a, array) for a in destinations.arrays(value))
                assert not shares or output.view_of == spec.name, f"{call} aliases {spec.name}"
        again = destinations.arrays(self.op.run(backend, call))
        for pair in zip(destinations.arrays(result), again, strict=True):
            assert not backend.may_overlap(*pair), f"{call} gives the same memory twice"

    def check_gradient(self, key: KernelKey) -> None:
        if not slopes.check(self.op, _backend(key.backend), key):
            pytest.skip("finite differences need finite float64 results, or a reference")

    def check_torch(self, *, differentiates: bool) -> None:
        bridges.check_torch(self.op, differentiates=differentiates)

    def check_dask(self) -> None:
        bridges.check_dask(self.op)

    def check_refusals(self) -> None:
        schema, cpu = self.schema, backends.named("cpu")
        registered = {key.dtype for key in self._keys}
        if schema.promote == "floating":
            registered |= {"bool", *dtypes.GROUPS["integer"]}
        call = next(iter(self.op.draws.plain(schema.kernels[0].dtypes[-1])), None)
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
                self.op.run(cpu, Call(inputs, attrs))

    def _dtype_for(self, call: Call, backend: str) -> str | None:
        """The dtype in which to run an example whose own has no kernel here."""
        natural = given.common_dtype(self.schema._replace(promote=None), call.inputs)
        if natural is None or (self.schema.promote == "floating" and KIND[natural] in "biu"):
            return None
        keys = self._keys
        here = calls.nearest(natural, [key.dtype for key in keys if key.backend == backend])
        return here or calls.nearest(natural, [key.dtype for key in keys])

    def _example_dtypes(self, example: Example, expected: list[Any], backend: str) -> list[Any]:
        schema = self.schema
        natural = calls.from_example(schema, example)
        first = self._dtype_for(natural, backend)
        if first is None or any(
            map(names_dtype, [*expected, *destinations.arrays(list(example.args.values()))])
        ):
            return [first]
        arrays = [array for spec, array in given.each(schema, natural.inputs) if not spec.dtypes]
        others = [
            key.dtype
            for key in self._keys
            if key.backend == backend
            and key.dtype in _ROOMY
            and KIND[key.dtype] == KIND[first]
            and all(calls.holds(key.dtype, array) for array in arrays)
            and (KIND[first] != "i" or all(calls.holds(key.dtype, as_array(v)) for v in expected))
        ]
        return list(dict.fromkeys([first, *others]))


def _assert_as_written(
    results: list[Any], expected: list[Any], call: Call, dtype: str | None
) -> None:
    assert len(results) == len(expected), f"{call} gives {len(results)} arrays"
    for result, value in zip(results, expected, strict=True):
        array = as_array(value)
        if names_dtype(value):
            assert result.dtype == array.dtype, f"{call} gives {result.dtype}"
        slack = written_precision(array)
        assert_close(result, array, str(call), precision=dtype or "", slack=slack)


def _assert_same(found: list[Any], results: list[Any], what: str, key: KernelKey) -> None:
    for result, array in zip(found, results, strict=True):
        assert_close(result, array, what, precision=key.dtype)


def _case(backend: str, label: str, *values: Any) -> Any:
    return pytest.param(*values, id=label, marks=[pytest.mark.gpu] * (backend == "gpu"))


def _backend(name: str) -> Backend:
    try:
        return backends.named(name)
    except DeviceError as error:
        pytest.skip(str(error))


def _has_two_forms(schema: Schema, backend: Backend) -> bool:
    return schema.compile == "large" and backend.small_size >= 0


def _skip_strings(backend: Backend, schema: Schema, call: Call) -> None:
    is_about_strings = all(kernel.dtypes == ("string",) for kernel in schema.kernels)
    is_about_strings |= any(array.dtype.kind == "T" for array in destinations.arrays(call.inputs))
    if is_about_strings and not backend.has_strings:
        pytest.skip(f"{backend.name} has no strings")


def _falling_back() -> Any:
    return warnings.catch_warnings(action="ignore", category=opsmith_runtime.FallbackWarning)


def _spread(backend: Backend, array: Any) -> Any:
    """The same values, backwards and with gaps."""
    if not array.ndim or _has_one_layout(backend, array):
        return backend.from_host(array.copy())
    return backend.from_host(np.repeat(array[..., ::-1], 2, -1))[..., ::-2]


def _fortran(backend: Backend, array: Any) -> Any:
    if _has_one_layout(backend, array):
        return backend.from_host(array)
    return backend.from_host(array.T.copy()).T


_SPREAD = "{to}(np.repeat({x}[..., ::-1], 2, -1))[..., ::-2] if {x}.ndim else {to}({x})"
_LAYOUTS = {_spread: Manner(_SPREAD), _fortran: Manner("{to}({x}.T.copy()).T")}


def _with_out(schema: Schema, backend: Backend) -> Manner:
    to = "" if backend.name == "cpu" else "place"
    lines = [
        f"spread = lambda x: {_SPREAD.format(x='x', to=to)}",
        "like = lambda r: spread(np.zeros(r.shape, r.dtype)) if hasattr(r, 'shape') else"
        " list(map(like, r))",
        "out = like({call}))",
        f"result = {{call}}{', ' * bool(schema.parameters())}out=out)",
    ]
    return Manner(after=lines)


def _has_one_layout(backend: Backend, array: Any) -> bool:
    return array.dtype.kind == "T" and backend.name != "cpu"


def _content(array: Any) -> Any:
    return array.tolist() if array.dtype.kind == "T" else array.tobytes()
