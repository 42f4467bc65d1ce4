"""A generated package's ops by name. An op is loaded when it is asked for."""

from collections.abc import Iterator, Mapping

from opsmith_runtime import loading
from opsmith_runtime.schema import KernelKey, Schema


class Registry(Mapping[str, Schema]):
    """Each op's schema. An alias finds its op, but is not listed."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._names: Mapping[str, str] = loading.load(package)._OPS

    def __getitem__(self, name: str) -> Schema:
        if name not in self._names:
            raise KeyError(f"{self._package} has no op {name!r}")
        schema: Schema = loading.load(f"{self._package}._ops.{self._names[name]}")._op.schema
        return schema

    def __iter__(self) -> Iterator[str]:
        return (name for name, op in self._names.items() if name == op)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def kernels(self, name: str) -> list[KernelKey]:
        """The keys for which an op has a kernel."""
        return self[name].kernel_keys()
