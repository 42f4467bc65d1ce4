"""A generated package's ops by name. An op is loaded when it is asked for."""

from collections.abc import Iterator, Mapping
from typing import Any

from opsmith_runtime import extensions, loading
from opsmith_runtime.schema import Callee, KernelKey, Schema


class Registry(Mapping[str, Schema]):
    """Each op's schema. An alias finds its op, but is not listed."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._names: Mapping[str, str] = loading.load(package)._OPS

    def __getitem__(self, name: str) -> Schema:
        if name not in self._names:
            raise KeyError(f"{self._package} has no op {name!r}")
        schema: Schema = op_named(self._package, self._names[name]).schema
        return schema

    def __iter__(self) -> Iterator[str]:
        return (name for name, op in self._names.items() if name == op)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def kernels(self, name: str) -> list[KernelKey]:
        """The keys for which an op has a kernel, those of installed plug-ins included."""
        kernels = extensions.all_kernels(self[name])
        return [KernelKey(k.backend, k.layout, dtype) for k in kernels for dtype in k.dtypes]


def op_named(package: str, name: str) -> Any:
    """The `Op` behind a public function."""
    return loading.load(f"{package}._ops.{name}")._op


def callees(package: str, backend: str, *names: str) -> tuple[Callee, ...]:
    """The named formula ops and all that they inline, each by a backend's formula if it has one."""
    found: dict[str, Callee] = {}
    for schema in map(Registry(package).__getitem__, names):
        formulas = [kernel for kernel in schema.kernels if kernel.is_formula]
        formula = loading.load(max(formulas, key=lambda k: k.backend == backend).module)._kernel
        found |= {callee.schema.name: callee for callee in formula.calls}
        found[schema.name] = Callee(schema, formula.source)
    return tuple(found.values())
