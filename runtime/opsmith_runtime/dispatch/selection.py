"""Where a call runs, and with which kernel."""

from collections.abc import Sequence
from typing import Any

from opsmith_runtime import backends, dtypes, extensions
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.inference import Checked
from opsmith_runtime.dispatch.inputs import Place
from opsmith_runtime.errors import DeviceError, KernelError
from opsmith_runtime.schema import Kernel


def source(call: Checked) -> Place | None:
    return given.place_of([(spec.name, v) for spec, v in given.each(call.schema, call.inputs)])


def place(call: Checked, attrs: Sequence[Any], out: Any) -> Place:
    """Where a call runs: by its `device`, else by its arrays, else by its attrs' arrays."""
    schema = call.schema
    pairs = zip(schema.attrs, attrs, strict=True)
    device = next((value for spec, value in pairs if "device" in spec.types), None)
    inputs = [(spec.name, value) for spec, value in given.each(schema, call.inputs)]
    outs = [("out", array) for array in destinations.arrays(out)]
    found = given.place_of(inputs + outs if device is None else outs)
    if device is not None:
        name = backends.name_of_device(device)
        if found and found.backend.name != name:
            raise DeviceError(f"device is {name!r}, but out is on {found}")
        wanted = Place(*backends.device(device))
        own = [p for p in (found, source(call)) if p and p.backend is wanted.backend]
        return own[0] if own and wanted.device is None else wanted
    if found or schema.inputs:
        return found or Place(backends.named("cpu"))
    elsewhere = [
        (spec.name, array)
        for spec, value in zip(schema.attrs, attrs, strict=True)
        for array in destinations.arrays(value)
        if backends.owner(array) is not backends.named("cpu")
    ]
    return given.place_of(elsewhere) or Place(backends.named("cpu"))


def dtype_of(call: Checked, metas: list[Any]) -> str | None:
    """The dtype that selects a kernel: the inputs', or else the first output's."""
    return call.dtype or next((dtypes.name_of(m.dtype) for m in destinations.arrays(metas)), None)


def kernel(call: Checked, metas: list[Any], where: Place) -> Kernel:
    """The backend's own kernel, or else the CPU's."""
    schema, dtype = call.schema, dtype_of(call, metas)

    def among(kernels: Sequence[Kernel], name: str) -> Kernel | None:
        return next((k for k in kernels if k.backend == name and dtype in (None, *k.dtypes)), None)

    for each in (where, Place(backends.named("cpu"))):
        name = each.backend.name
        found = among(schema.kernels, name) or among(extensions.kernels(schema, name), name)
        if found and (
            not found.is_formula
            or each.backend.runs(inference.program_of(call, found), each.device)
        ):
            if found.is_formula and found not in schema.kernels:
                _check_outputs(call, metas, found)
            return found
    raise inference.no_kernel(schema, str(dtype))


def _check_outputs(call: Checked, metas: list[Any], added: Kernel) -> None:
    """The op's own formula or rule gave the metas, so another package's may not fit them."""
    if (computed := inference.formula_outputs(call, added)) != metas:
        raise KernelError(f"{added.module} gives {computed}, but {metas} was inferred")
