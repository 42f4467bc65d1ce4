"""The plan for a kernel written in Python: prepare its inputs, run it, and check what it gives."""

from functools import partial
from typing import Any

import numpy as np

from opsmith_runtime import dtypes, loading, unrolling
from opsmith_runtime.backends.protocol import Backend, Function
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch import results
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.errors import DTypeError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Input, Kernel, Schema
from opsmith_runtime.tracebacks import failures


def plan(
    call: Checked, kernel: Kernel, backend: Backend, metas: list[Any], gather: Function
) -> Function:
    """`gather` makes the op's result from a list of its outputs."""
    schema, prepare = call.schema, preparer(call, kernel, backend)
    inputs = unrolling.numbered("x", schema.inputs)
    bound = unrolling.numbered("a", [gather(metas), *call.attrs.values()])
    given_ones = f"({''.join(x + ', ' for x in inputs)})"
    passed = [*bound, *(inputs if prepare is None else [f"*prepare({given_ones})"])]
    # Only of a NumPy array does `base` tell whether it owns its memory.
    is_numpy = backend.array_type is np.ndarray
    test, names = results.quick_test(schema, metas, inputs) if is_numpy else ([], {})

    def finish(result: Any, inputs: tuple[Any, ...]) -> Any:
        return gather(results.verified(schema, backend, result, metas, inputs))

    def fail() -> None:
        with failures(f"the {backend.name} kernel"):
            raise

    steps = [f"result = body({', '.join(passed)})", *test, f"return finish(result, {given_ones})"]
    return unrolling.function(
        ["out", *inputs],
        ["try:", *(" " + step for step in steps), "except Exception: fail()"],
        body=module_of(kernel)._kernel,
        prepare=prepare,
        gather=gather,
        finish=finish,
        fail=fail,
        **bound,
        **names,
    )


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
    if given.stays_number(spec, value):
        return None
    is_viewed = any(output.view_of == spec.name for output in schema.outputs)
    if given.is_scalar(value):
        stored = given.scalar_dtype(value, name) if given.is_weak(value) else name
        if stored != name and (schema.promote != "none" or is_viewed):
            raise DTypeError(f"the Python integer given as {spec.name} does not fit {name}")
        make = given.scalar_maker(value, name)
        if not given.is_weak(value):
            make = partial(np.array, dtype=dtype)
        return lambda scalar: backend.from_host(make(scalar))
    # A StringDType keeps its own settings, such as its missing value.
    stays = value.dtype.kind == "T" or (value.dtype.kind == "U" and schema.promote == "none")
    # What is viewed keeps its byte order, or the view would be of a copy.
    stays = stays or (
        is_viewed and not value.dtype.isnative and value.dtype.newbyteorder() == dtype
    )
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
