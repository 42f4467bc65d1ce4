"""`opsmith warm`"""

import time
import warnings
from argparse import Namespace
from types import ModuleType

from opsmith_codegen.commands import entries
from opsmith_codegen.problems import UsageError, suggestion
from opsmith_codegen.project import Project
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.terminal import with_progress
from opsmith_runtime import DeviceError, OpError, backends, dtypes
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.testing.calls import Call, bound, with_device


def run(arguments: Namespace) -> int:
    words = (*dtypes.NAMES, *dtypes.GROUPS)
    for word in arguments.dtype or ():
        if word not in words:
            raise UsageError(f"unknown dtype {word!r}{suggestion(word, words)}")
    wanted, devices = dtypes.expand(arguments.dtype or words), _devices(arguments.backend)
    project = Project(arguments)
    declarations, package = entries.chosen(project, arguments.ops), project.imported()
    start, count = time.perf_counter(), 0
    for declaration in with_progress("compiling", declarations):
        home = entries.home(package, declaration)
        keys = home.registry.kernels(declaration.op.name)
        if home is not package:
            added = {(k.backend, dtype) for k in declaration.kernels for dtype in k.dtypes}
            keys = [key for key in keys if (key.backend, key.dtype) in added]
        for key in keys:
            if key.dtype in wanted and key.backend in devices:
                with warnings.catch_warnings(action="ignore"):
                    count += _warm(home, declaration, devices[key.backend], key.dtype)
    print(f"{count} kernel(s) on {' and '.join(devices)}, in {time.perf_counter() - start:.1f} s")
    return 0


def _devices(name: str | None) -> dict[str, Backend]:
    devices = {}
    for each in [name] if name else backends.names():
        try:
            devices[each] = backends.named(each)
        except DeviceError as error:
            if name:
                raise UsageError(str(error)) from None
    return devices


def _warm(package: ModuleType, declaration: Declaration, backend: Backend, dtype: str) -> bool:
    """Whether a call of the kernel was found."""
    name = declaration.op.name
    schema, found = package.registry.ops[name], entries.typical(package, declaration, dtype)
    for inputs, attrs, *_ in found:
        call = Call(
            destinations.nested(backend.from_host, inputs), with_device(schema, attrs, backend.name)
        )
        try:
            if schema.has_gradient and dtype in dtypes.FLOATING:
                result, pullback = bound(getattr(package.vjp, name), schema, *call[:2])()
                pullback(*inference.per_output(schema, result, name))
            else:
                bound(getattr(package, name), schema, *call[:2])()
        except OpError as error:
            raise UsageError(f"on {backend.name}, with {dtype}: {error}") from None
    return bool(found)
