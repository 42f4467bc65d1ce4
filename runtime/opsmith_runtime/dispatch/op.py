"""An op at run time: it checks a call, selects a kernel, and keeps the plan for the next call."""

import math
import operator
import sys
import warnings
from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from opsmith_runtime import backends, bridges, extensions, loading, unrolling
from opsmith_runtime.backends.protocol import Backend, Function
from opsmith_runtime.dispatch import (
    bodies,
    destinations,
    formulas,
    inference,
    keys,
    labels,
    selection,
)
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.dispatch.inputs import Place
from opsmith_runtime.dispatch.params import Params, late_attrs
from opsmith_runtime.dispatch.plans import Plans
from opsmith_runtime.dispatch.shortcuts import Shortcuts
from opsmith_runtime.errors import FallbackWarning, KernelError, OpError, ShapeError
from opsmith_runtime.meta import Meta
from opsmith_runtime.registry import op_named
from opsmith_runtime.schema import Kernel, Schema


class Op:
    """`call` and `infer` take the inputs, the attrs and, for `call`, `out`, all by position.

    `result` is the named tuple of an op with several outputs.
    """

    def __init__(self, schema: Schema, result: Any = None) -> None:
        self.schema = schema
        self.gather: Function = destinations.gatherer(schema, result)
        self._plans = Plans()
        self._late = late_attrs(schema)
        self._params: dict[Hashable, Params] = {}
        self._bridges: dict[str, Any] = {}
        self._fallen_back: set[str] = set()
        self._keyed = keys.keyed(schema, self._plans.get, self._first_call, self._late)
        self._shortcuts = Shortcuts(schema, self._keyed, partial(setattr, self, "call"))
        self.call = self._keyed

    def infer(self, *arguments: Any) -> Any:
        schema, count = self.schema, len(self.schema.inputs)
        try:
            inputs = [
                given.admit(spec, value, _as_meta)
                for spec, value in zip(schema.inputs, arguments[:count], strict=True)
            ]
            call = inference.check(schema, inputs, arguments[count:])
            metas = inference.outputs(call)
            if dtype := selection.dtype_of(call, metas):
                inference.check_registered(schema, dtype)
            return self.gather(metas)
        except OpError as error:
            error.blame(schema.name)
            raise

    @cached_property
    def vjp(self) -> Function:
        """Takes the inputs and the attrs, and gives the result and its pullback."""
        return loading.load("opsmith_runtime.dispatch.gradients").Gradient(self).vjp  # type: ignore[no-any-return]

    def bridge(self, name: str) -> Any:
        """This op for the arrays of "torch" or of "dask"."""
        if name not in self._bridges:
            # Such a library takes locks of its own as it is imported.
            module = loading.load_with_setup(f"opsmith_runtime.bridges.{name}")
            with loading.lock:
                if name not in self._bridges:
                    self._bridges[name] = module.Bridge(self)
                    vars(self)[name] = self._bridges[name].call
        return self._bridges[name]

    def torch(self, *arguments: Any) -> Any:
        """Takes the inputs and the attrs, and gives tensors. The bridge takes its place."""
        return self.bridge("torch").call(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        schema = self.schema
        return (op_named, (schema.package, schema.name)) if schema.package else (_made, (schema,))

    def _first_call(self, key: Hashable, *arguments: Any) -> Any:
        schema, count = self.schema, len(self.schema.inputs)
        attrs, out = arguments[count:-1], arguments[-1]
        try:
            late = [v for spec, v in zip(schema.attrs, attrs, strict=True) if spec in self._late]
            labels.check(schema, arguments[:count], attrs)
            if library := bridges.needed_for(arguments[:count]):
                plan = self._bridged(self.bridge(library), attrs)
                if all(type(each) in bridges.PLAIN for each in attrs):
                    self._plans.keep(key, plan, [])
                return plan(out, *arguments[:count], *late)
            inputs = list(map(given.admit, schema.inputs, arguments))
            admitted = destinations.admit(out)
            if admitted is not out or not all(map(operator.is_, inputs, arguments)):
                return destinations.restored(self._keyed(*inputs, *attrs, admitted), out)
            plan, metas = self._plan(inputs, attrs, out)
            self._plans.keep(key, plan, [inputs, metas])
            return plan(out, *inputs, *late)
        except OpError as error:
            error.blame(schema.name)
            raise

    def _plan(self, inputs: list[Any], attrs: Sequence[Any], out: Any) -> tuple[Function, Any]:
        """A plan, and the outputs that it gives."""
        schema = self.schema
        call = inference.check(schema, inputs, attrs)
        place = selection.place(call, attrs, out)
        backend = place.backend
        if selection.source(call) not in (None, place):
            return self._moving(place, attrs), []
        call.attrs.update({a.name: backend.name for a in schema.attrs if "device" in a.types})
        metas = inference.outputs(call)
        kernel = selection.kernel(call, metas, place)
        if schema.package and backend.name != "cpu":
            extensions.watchers.add(self._plans.clear)
        if out is not None:
            destinations.check(destinations.per_output(schema, out), metas)
        sizes = [sum(map(_bytes, destinations.arrays(meta))) for meta in metas]
        pairs = zip(schema.outputs, sizes, strict=True)
        output_bytes = sum(size for spec, size in pairs if not (spec.view_of or spec.unset))

        if kernel.is_formula and kernel.backend == backend.name:
            program = inference.program_of(call, kernel)
            if schema.rule and metas != (computed := inference.formula_outputs(call, kernel)):
                raise KernelError(f"the formula gives {computed}, but {metas} was inferred")
            made = formulas.plan(call, program, backend, out, self.gather)
            params = made.pack(call.attrs)
            plan: Function = partial(made.run, params)
            if self._late:
                sharing = made.job and (backend, made.job.program, made.is_plain)
                plan = self._params_for(call, sharing, made.pack).plan(made.run)
            self._shortcuts.add(backend, made, params, [*inputs, *attrs])
        else:
            is_here = kernel.backend == backend.name
            plan = (
                self._body(call, kernel, backend, metas) if is_here else self._fallback(call, place)
            )
            if out is not None:
                plan = destinations.copying(schema, backend, plan)
        return backend.scope(plan, place.device, output_bytes), metas

    def _body(self, call: Checked, kernel: Kernel, backend: Backend, metas: list[Any]) -> Function:
        def planned(attrs: dict[str, Any]) -> Function:
            return bodies.plan(call._replace(attrs=attrs), kernel, backend, metas, self.gather)

        # Only a body that extends a formula meets late attrs.
        if self._late:
            call = call.outlined()
            return Params(self._late, call.attrs, planned).plan(operator.call)
        return planned(call.attrs)

    def _params_for(self, call: Checked, sharing: Hashable, pack: Function) -> Params:
        """An elementwise program's params are the same for all shapes, so its plans share them.

        They cannot if a number may come from an attr that is not late, since `Params` keeps those.
        """
        params = Params(self._late, call.attrs, pack)
        early = {name for a in self.schema.attrs if a not in self._late for name in a.types}
        if sharing is None or early - {"bool", "str", "dtype"}:
            return params
        return self._params.setdefault(sharing, params)

    def _bridged(self, bridge: Any, attrs: Sequence[Any]) -> Function:
        inputs, values = unrolling.numbered("x", self.schema.inputs), unrolling.numbered("a", attrs)
        late = [a for a, spec in zip(values, self.schema.attrs, strict=True) if spec in self._late]
        lines = [
            f"result = call({', '.join([*inputs, *values])})",
            "return result if out is None else write(result, out)",
        ]
        early = {name: value for name, value in values.items() if name not in late}
        names = {"call": bridge.call, "write": bridge.write, **early}
        return unrolling.function(["out", *inputs, *late], lines, **names)

    def _moving(self, place: Place, attrs: Sequence[Any]) -> Function:
        """For a `device` other than the inputs': they are copied there first."""
        schema, count = self.schema, len(self.schema.inputs)
        late = [at for at, spec in enumerate(schema.attrs) if spec in self._late]

        def move(spec: Any, value: Any) -> Any:
            return value if given.is_scalar(value) else backends.moved(value, *place)

        def run(out: Any, *arguments: Any) -> Any:
            values = dict(enumerate(attrs)) | dict(zip(late, arguments[count:], strict=True))
            inputs = given.mapped(schema, arguments[:count], move)
            return self._keyed(*inputs, *values.values(), out)

        return run

    def warn_of_fallback(self, backend: str, what: str) -> None:
        if backend not in self._fallen_back:
            message = f"{what} has no {backend} kernel for this dtype, and runs on the CPU"
            warnings.warn(message, FallbackWarning, stacklevel=_caller_level())
            self._fallen_back.add(backend)

    def _fallback(self, call: Checked, place: Place) -> Function:
        schema, backend = self.schema, place.backend
        attrs = {a.name: "cpu" if "device" in a.types else call.attrs[a.name] for a in schema.attrs}
        count, late = len(schema.inputs), [spec.name for spec in self._late]

        def to_host(spec: Any, value: Any) -> Any:
            return value if given.is_scalar(value) else backend.to_host(value)

        def run(out: None, *arguments: Any) -> Any:
            self.warn_of_fallback(backend.name, schema.name)
            inputs = given.mapped(schema, arguments[:count], to_host)
            values = attrs | dict(zip(late, arguments[count:], strict=True))
            result = self._keyed(*inputs, *values.values(), None)
            return destinations.nested(backend.from_host, result)

        return run


@lru_cache(maxsize=256)
def _made(schema: Schema) -> Op:
    return Op(schema)


def _as_meta(name: str, value: Any) -> Any:
    if bridges.needed_for([value]) and hasattr(value, "shape"):
        shape = [None if size != size else size for size in value.shape]
        return Meta(shape, str(value.dtype).removeprefix("torch."))
    return value if isinstance(value, Meta) else given.as_array(name, value)


def _bytes(meta: Meta) -> int:
    if meta.ndim > 64:
        raise ShapeError(
            f"the result would have {meta.ndim} dimensions, and an array has at most 64"
        )
    size: int = math.prod(n for n in meta.shape if isinstance(n, int) and n) * meta.dtype.itemsize
    if size > sys.maxsize:
        raise ShapeError(f"the result, {meta}, is larger than any array can be")
    return 0 if 0 in meta.shape else size


def _caller_level() -> int:
    """The `stacklevel` of the code that called the op's public function."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("opsmith_runtime."):
        frame, level = frame.f_back, level + 1
    return level + 1
