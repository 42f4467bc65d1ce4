"""The kernels that an op has beyond its own spec: from `extends`, and a plug-in's formulas.

A call for which the op's own spec has a kernel never comes here.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from opsmith_runtime import backends, dtypes, entry_points, loading
from opsmith_runtime.errors import DeviceError, KernelError
from opsmith_runtime.schema import Extension, Kernel, Schema

# Each extending package that has been imported, with what it adds by the op's qualified name.
_imported: dict[str, dict[str, Extension]] = {}
# What to call when there is another: ops forget their plans.
watchers: set[Callable[[], None]] = set()


def extend(package: str, extensions: dict[str, Extension]) -> None:
    """A package with `extends` calls this as it is imported."""
    _imported[package] = extensions
    for watcher in list(watchers):
        watcher()


def kernels(schema: Schema, backend: str) -> list[Kernel]:
    """All that one backend has for an op. No two share a dtype."""
    found = [kernel for kernel in schema.kernels if kernel.backend == backend]
    for added in (kernel for kernel in _added(schema, backend) if kernel.backend == backend):
        for other in found:
            if shared := [dtype for dtype in added.dtypes if dtype in other.dtypes]:
                both = f"{other.module} and {added.module}"
                raise KernelError(f"there are two {backend} kernels for {shared[0]}: {both}")
        found.append(added)
    for formula in () if backend in backends.BUILT_IN else schema.kernels:
        taken = {*dtypes.COMPLEX, *(dtype for kernel in found for dtype in kernel.dtypes)}
        if formula.is_formula and (rest := tuple(d for d in formula.dtypes if d not in taken)):
            found.append(formula._replace(backend=backend, dtypes=rest))
    return found


def all_kernels(schema: Schema) -> list[Kernel]:
    """Those of every backend but one whose plug-in is broken, which harms no other."""
    found = []
    for backend in dict.fromkeys([*(k.backend for k in schema.kernels), *backends.names()]):
        with suppress(DeviceError):
            found += kernels(schema, backend)
    return found


def _added(schema: Schema, backend: str) -> Iterator[Kernel]:
    for served, package in entry_points.installed("kernels") if schema.package else ():
        try:
            if served == backend:
                loading.load(package)
        except Exception as error:
            message = f"the {backend} kernels of {package} did not load: {error!r}"
            raise DeviceError(message) from error
    for package, extensions in sorted(_imported.items()):
        extension = extensions.get(f"{schema.package}.{schema.name}")
        if extension and any(kernel.backend == backend for kernel in extension.kernels):
            if list(extension.parameters) != schema.parameters():
                raise DeviceError(
                    f"{package} was generated for the parameters {extension.parameters} of"
                    f" {schema.name}; regenerate it with `opsmith gen`"
                )
            yield from extension.kernels
