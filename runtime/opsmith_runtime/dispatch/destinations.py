"""`out=`: its checks, and results that are computed first and then written to it."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from opsmith_runtime import backends, dtypes
from opsmith_runtime.backends.protocol import Backend, Function
from opsmith_runtime.dispatch import inference
from opsmith_runtime.dispatch.inputs import as_array
from opsmith_runtime.errors import AttrError, DTypeError, ShapeError
from opsmith_runtime.schema import Schema


def only(outputs: Sequence[Any]) -> Any:
    """The result of an op with one output, from the list of its outputs."""
    return outputs[0]


def gatherer(schema: Schema, result: Any) -> Function:
    """The function from a list of the outputs to the op's result, which may be a named tuple."""
    make: Function = (lambda values: result(*values)) if result else only
    if not any(spec.as_tuple for spec in schema.outputs):
        return make
    kinds = [spec.as_tuple for spec in schema.outputs]
    return lambda values: make([tuple(v) if k else v for k, v in zip(kinds, values, strict=True)])


def admit(out: Any) -> Any:
    """`out` with subclasses, such as a memory map, as plain arrays. Else the same object."""
    if isinstance(out, list | tuple):
        items = list(map(admit, out))
        unchanged = type(out) in (list, tuple) and all(map(lambda a, b: a is b, items, out))
        return out if unchanged else tuple(items)
    if out is not None and backends.owner(out) is None:
        raise DTypeError(f"out must be an array, not {type(out).__name__}")
    return out if out is None else as_array("out", out)


def arrays(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list | tuple):
        for item in nested:
            yield from arrays(item)
    elif nested is not None:
        yield nested


def nested(function: Function, value: Any) -> Any:
    """Lists and named tuples of arrays, with a function applied to each array."""
    if isinstance(value, list | tuple):
        return getattr(type(value), "_make", type(value))(
            [nested(function, item) for item in value]
        )
    return value if value is None else function(value)


def restored(result: Any, out: Any) -> Any:
    """`result`, with the caller's own objects where `out` gave any."""
    if not isinstance(result, list | tuple):
        return result if out is None else next(arrays(out), result)
    items = result if out is None else list(map(restored, result, out))
    return getattr(type(result), "_make", type(result))(items)


def per_output(schema: Schema, out: Any) -> Sequence[Any]:
    """One item for each output. None stands for a new array."""
    count = len(schema.outputs)
    if count == 1 and (schema.outputs[0].list or not isinstance(out, list | tuple)):
        return [out]
    if not isinstance(out, list | tuple) or len(out) != count:
        names = ", ".join(spec.name for spec in schema.outputs)
        raise AttrError(f"out must have one array for each output: {names}")
    return out


def check(out: Any, expected: Any) -> None:
    """Refuse a destination that does not fit a meta or a result, or a list of them."""
    if out is None:
        return
    if isinstance(expected, list):
        if not isinstance(out, list | tuple) or len(out) != len(expected):
            raise AttrError(f"out must be a list of {len(expected)} array(s)")
        for each, meta in zip(out, expected, strict=True):
            check(each, meta)
        return
    if isinstance(out, list | tuple):
        raise AttrError("out has a list where one array belongs")
    if not matches(out.shape, expected.shape):
        raise ShapeError(f"out has shape {out.shape}, and the result {expected.shape}")
    name = dtypes.name_of(expected.dtype)
    # A fixed-width array would cut strings short.
    if dtypes.name_of(out.dtype) != name or out.dtype.kind == "U":
        raise DTypeError(f"out has dtype {out.dtype}, and the result {name}")
    if hasattr(expected.dtype, "na_object") and out.dtype != expected.dtype:
        raise DTypeError(f"out has dtype {out.dtype}, and the result {expected.dtype}")
    if overlaps_itself(out):
        raise AttrError(f"out has strides {out.strides}, so its elements overlap")


def matches(shape: tuple[int, ...], inferred: tuple[Any, ...]) -> bool:
    return len(shape) == len(inferred) and all(
        not isinstance(wanted, int) or size == wanted
        for size, wanted in zip(shape, inferred, strict=True)
    )


def overlaps_itself(array: Any) -> bool:
    reach = array.dtype.itemsize
    steps = sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1)
    for stride, size in steps:
        if stride < reach:
            return bool(array.size)
        reach += stride * (size - 1)
    return False


def check_writable(backend: Backend, outs: Sequence[Any]) -> None:
    """The checks that a plan's key cannot settle."""
    for out in outs:
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise AttrError("out is read-only")
    if len(outs) < 2:
        return
    if len(set(map(id, outs))) < len(outs) and any(out.size for out in outs):
        raise AttrError("two arrays of out overlap")
    # In order of address, an array can overlap only those that start before it ends.
    outs = [out for out in outs if isinstance(out, backend.array_type) and out.size]
    spans = sorted(((*backend.span(out), out) for out in outs), key=lambda s: s[0])
    for index, (origin, end, out) in enumerate(spans):
        for position in range(index + 1, len(spans)):
            start, _, other = spans[position]
            if start >= end:
                break
            if np.shares_memory(_outline(backend, out, origin), _outline(backend, other, origin)):
                raise AttrError("two arrays of out overlap")


def _outline(backend: Backend, array: Any, origin: int) -> np.ndarray[Any, Any]:
    """A host array with the addresses of one on any device. Its elements must never be read."""
    if isinstance(array, np.ndarray):
        return array
    interface = {
        "version": 3,
        "data": (backend.address(array) - origin + 64, True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def copying(schema: Schema, backend: Backend, plan: Function) -> Function:
    """A plan that takes `out`, from one that makes new arrays. That gets `first` first."""
    views = any(spec.view_of for spec in schema.outputs)
    is_single = len(schema.outputs) == 1 and not schema.outputs[0].list

    def write(out: Any, result: Any) -> None:
        if isinstance(result, list) and out is not None:
            for pair in zip(out, result, strict=True):
                write(*pair)
        elif out is not None:
            backend.assign(out, result)

    def run(out: Any, *inputs: Any, first: tuple[Any, ...] = ()) -> Any:
        if is_single and type(out) is np.ndarray and out.flags.writeable:
            result = plan(*first, None, *inputs)
            if result.shape != out.shape or result.dtype is not out.dtype:
                check(out, result)
            backend.assign(out, result)
            return out
        check_writable(backend, list(arrays(out)))
        result = plan(*first, None, *inputs)
        outs, results = list(per_output(schema, out)), inference.per_output(schema, result, "")
        check(outs, results)
        # Writing one view of an input must not change another that is still to be written.
        write(
            outs, nested(lambda view: backend.copy(view, view.dtype), results) if views else results
        )
        return restored(result, out)

    return run
