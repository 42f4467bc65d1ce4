"""Checks an op on PyTorch's tensors and on Dask's arrays, against the op on NumPy's."""

import warnings
from importlib import import_module
from typing import Any

import numpy as np
import pytest

from opsmith_runtime import backends, dtypes
from opsmith_runtime.dispatch import destinations
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import DTypeError, ShapeError
from opsmith_runtime.schema import KernelKey
from opsmith_runtime.testing import calls, slopes
from opsmith_runtime.testing.calls import Call, Trial
from opsmith_runtime.testing.comparing import assert_close
from opsmith_runtime.testing.reproducing import Manner
from opsmith_runtime.testing.subjects import Subject

_TENSORS = Manner("torch.from_numpy({x})", "torch", ["import torch"])
_DIFFERENTIATED = _TENSORS._replace(
    layout="torch.from_numpy({x}).requires_grad_({x}.dtype.kind == 'f')"
)
_CHUNKED = Manner(
    "da.from_array({x}, [n // 2 + 1 for n in {x}.shape] if {x}.size else -1)",
    before=["import dask, dask.array as da"],
    after=["(result,) = dask.compute({call}))"],
)


def _usual(op: Subject) -> tuple[str, list[tuple[Call, list[Any]]]]:
    """A dtype, float64 if the CPU has it, and the calls that succeed with it."""
    names = [name for k in op.schema.kernels if k.backend == "cpu" for name in k.dtypes]
    if not (numbers := [name for name in names if name != "string"]):
        pytest.skip("the op has no CPU kernel for numbers")
    dtype = calls.nearest("float64", numbers) or numbers[-1]
    return dtype, op.successes(backends.named("cpu"), KernelKey("cpu", "any", dtype), Trial.PLAIN)


@np.errstate(all="ignore")
def check_torch(op: Subject, *, differentiates: bool) -> None:
    """`opcheck` covers the schema, autograd's registration, the fake kernel and compiling."""
    dtype, successes = _usual(op)
    call, expected = min(
        successes, key=lambda pair: (pair[0].attrs.get("copy") is False, pair[0].is_edge)
    )
    point = slopes.smooth_point(op, call) if dtype == "float64" else None
    cpu = backends.named("cpu")
    with warnings.catch_warnings(action="ignore"):
        torch = pytest.importorskip("torch")
        from opsmith_runtime.bridges.torch import schemas, tensors

        schema = op.schema
        function = getattr(import_module(f"{schema.package}.torch"), schema.name)

        def as_tensors(inputs: list[Any]) -> list[Any]:
            return given.mapped(schema, inputs, lambda _, array: tensors.as_tensor(array.copy()))

        is_unset = any(spec.unset for spec in schema.outputs)
        with op.reproducing(cpu, call, _TENSORS):
            found = calls.bound(function, schema, as_tensors(call.inputs), call.attrs)()
            pairs = zip(destinations.arrays(found), expected, strict=True)
            for tensor, array in pairs if not is_unset else ():
                assert_close(tensors.as_array(tensor), array, str(call), precision=dtype)
        inputs = as_tensors((point or call).inputs)
        leaves = list(destinations.arrays(inputs))
        # PyTorch takes two NaNs for a difference.
        is_comparable = not is_unset and (point or not any(np.any(a != a) for a in expected))

        def of_leaves(*values: Any) -> tuple[Any, ...]:
            rest = iter(values)
            placed = given.mapped(schema, inputs, lambda *_: next(rest))
            return tuple(destinations.arrays(calls.bound(function, schema, placed, call.attrs)()))

        with op.reproducing(cpu, point or call, _DIFFERENTIATED if differentiates else _TENSORS):
            if point and differentiates:
                for tensor, wanted in zip(leaves, slopes.with_gradients(op, point), strict=True):
                    tensor.requires_grad_(wanted)
            torch.library.opcheck(
                getattr(getattr(torch.ops, schema.package), schemas.op_name(schema)),
                tuple(schemas.encoded(schema, [*inputs, *call.attrs.values()])),
                test_utils=[
                    *("test_schema", "test_autograd_registration", "test_faketensor"),
                    *["test_aot_dispatch_dynamic"] * bool(is_comparable),
                ],
            )
            # It takes one step for all inputs, which must suit each one's domain.
            has_room = all(0.01 < slopes.extent(spec) <= 1 for spec in schema.inputs)
            if has_room and any(tensor.requires_grad for tensor in leaves):
                assert torch.autograd.gradcheck(of_leaves, leaves, fast_mode=True, rtol=1e-3)


def check_dask(op: Subject) -> None:
    """Every dimension is cut in two."""
    dtype, successes = _usual(op)
    schema, da = op.schema, pytest.importorskip("dask.array")

    def chunked(spec: Any, array: Any) -> Any:
        return da.from_array(
            array, [size // 2 + 1 for size in array.shape] if all(array.shape) else -1
        )

    cpu = backends.named("cpu")
    for call, expected in successes:
        with op.reproducing(cpu, call, _CHUNKED):
            try:
                lazy = op.run(cpu, call, given.mapped(schema, call.inputs, chunked))
            except (DTypeError, ShapeError) as error:
                assert "cannot be split" in str(error)
                return
            for result, array in zip(destinations.arrays(lazy), expected, strict=True):
                assert result.shape == array.shape
                assert dtypes.name_of(result.dtype) == dtypes.name_of(array.dtype)
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    found = np.asarray(result.compute(scheduler="sync"))
                assert found.dtype == array.dtype, f"{call} gives {found.dtype}"
                assert_close(found, array, f"{call}, in chunks", precision=dtype)
