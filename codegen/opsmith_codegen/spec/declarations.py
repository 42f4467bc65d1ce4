"""An op's model together with its place in a file, and what follows from the two."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opsmith_codegen.problems import Problem
from opsmith_codegen.spec.model import BACKENDS, Kernel, Op
from opsmith_codegen.spec.snippets import Snippet
from opsmith_codegen.spec.tree import Tree
from opsmith_runtime import dtypes, schema


@dataclass(frozen=True)
class BackendKernel:
    """A backend's kernel, after its overrides."""

    backend: str
    dtypes: tuple[str, ...]
    layout: str
    formula: Snippet | None
    body: Snippet | None
    setup: Snippet | None


@dataclass(frozen=True)
class Declaration:
    op: Op
    tree: Tree

    @property
    def source(self) -> str:
        """The name of its file."""
        return self.tree.at.file.name

    @property
    def parameters(self) -> list[str]:
        return [*self.op.inputs, *self.op.attrs]

    def problem(self, message: str, *path: str | int) -> Problem:
        """A problem with the value at a path of keys."""
        return Problem(self.tree.find(*path).at, message)

    def snippet(self, key: str) -> Snippet | None:
        return self._snippets.get((key,))

    @cached_property
    def _snippets(self) -> dict[tuple[str, ...], Snippet]:
        records: dict[tuple[str, ...], Kernel] = {(): self.op}
        records |= {("backends", name): kernel for name, kernel in self.op.backends.items()}
        return {
            (*path, key): Snippet(text, self.tree.find(*path, key))
            for path, record in records.items()
            for key in ("formula", "body", "setup", "infer_meta", "reference")
            if (text := getattr(record, key, None)) is not None
        }

    @cached_property
    def kernels(self) -> list[BackendKernel]:
        return list(self._kernels())

    def _kernels(self) -> Iterator[BackendKernel]:
        op = self.op
        for backend in BACKENDS:
            own, path = op.backends.get(backend, Kernel()), ("backends", backend)
            home = path if own.formula is not None or own.body is not None else ()
            formula, body = (self._snippets.get((*home, key)) for key in ("formula", "body"))
            setup = self._snippets.get((*path, "setup")) or self.snippet("setup")
            names = dtypes.expand((op.dtypes or ()) if own.dtypes is None else own.dtypes)
            if (formula or body) and names:
                layout = own.layout or op.layout or "any"
                yield BackendKernel(backend, names, layout, formula, body, setup if body else None)

    def schema(self, package: str) -> schema.Schema:
        """The op as the runtime knows it."""
        op = self.op
        return schema.Schema(
            name=op.name,
            inputs=tuple(
                schema.Input(name, i.list, i.optional, i.dtype and dtypes.expand(i.dtype), i.domain)
                for name, i in op.inputs.items()
            ),
            attrs=tuple(
                schema.Attr(
                    name,
                    attr.type,
                    schema.REQUIRED if attr.required else _frozen(attr.default),
                    **attr.model_dump(include={"min", "max", "choices", "new_axes"}),
                )
                for name, attr in op.attrs.items()
            ),
            outputs=tuple(
                schema.Output(name, o.list, o.view_of, o.dtype) for name, o in op.outputs.items()
            ),
            kernels=tuple(
                schema.Kernel(
                    *(k.backend, k.layout, k.dtypes, f"{package}._kernels.{k.backend}.{op.name}"),
                    is_formula=k.formula is not None,
                )
                for k in self.kernels
            ),
            aliases=op.aliases,
            align=op.align,
            promote=op.promote,
            rule=None if op.infer_meta is None else f"{package}._rules.{op.name}",
        )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
