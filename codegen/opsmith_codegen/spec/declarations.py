"""An op's model together with its place in a file, and what follows from the two."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from opsmith_codegen.problems import Position, Problem
from opsmith_codegen.spec.model import Kernel, Op
from opsmith_codegen.spec.snippets import Snippet
from opsmith_codegen.spec.tree import Tree
from opsmith_runtime import backends, dtypes, schema
from opsmith_runtime.formula.syntax import called_op


@dataclass(frozen=True)
class BackendKernel:
    """A backend's kernel, after its overrides."""

    backend: str
    dtypes: tuple[str, ...]
    layout: str
    formula: Snippet | None
    body: Snippet | None
    setup: Snippet | None


@dataclass(frozen=True, eq=False)
class Declaration:
    op: Op
    tree: Tree
    # All the ops of the package, by name and by alias.
    library: Mapping[str, Declaration] = field(repr=False)

    @property
    def source(self) -> str:
        """The name of its file."""
        return self.tree.at.file.name

    @property
    def module(self) -> str:
        """The name of its module in each backend's folder."""
        return self.op.name

    @property
    def backend_names(self) -> list[str]:
        """Those to which the keys at op level apply."""
        return list(dict.fromkeys([*backends.BUILT_IN, *self.op.backends]))

    @property
    def parameters(self) -> list[str]:
        return [*self.op.inputs, *self.op.attrs]

    @property
    def backward_parameters(self) -> list[str]:
        """Those of a body's gradient: the body's own, then the outputs and their gradients."""
        op = self.op
        return ["meta", *op.attrs, *op.inputs, *op.outputs, *(f"d{name}" for name in op.outputs)]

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
    def backward(self) -> dict[str, Snippet]:
        written = self.op.backward or {}
        return {
            name: Snippet(text, self.tree.find("backward", name)) for name, text in written.items()
        }

    @cached_property
    def draws(self) -> dict[str, Snippet]:
        """The `draw` of each input that has one."""
        return {
            name: Snippet(spec.draw, self.tree.find("inputs", name, "draw"))
            for name, spec in self.op.inputs.items()
            if spec.draw is not None
        }

    @property
    def has_formula(self) -> bool:
        return any(kernel.formula for kernel in self.kernels)

    def formula_for(self, backend: str) -> BackendKernel:
        """The kernel with a backend's formula, or else with another's."""
        return max(self.kernels, key=lambda k: (k.formula is not None, k.backend == backend))

    def calls(self, kernel: BackendKernel) -> Iterator[tuple[str, Snippet, ast.AST]]:
        """The name of each op that a formula or its `backward` inlines, and where."""
        for snippet in (kernel.formula, *self.backward.values()) if kernel.formula else ():
            if snippet and "ops" in snippet.text:
                yield from (
                    (n, snippet, c) for c in ast.walk(snippet.module) if (n := called_op(c))
                )

    def formula(self, kernel: BackendKernel) -> schema.Formula:
        """As the runtime will have it. The ops that it calls must exist, and form no cycle."""
        assert kernel.formula is not None
        callees: dict[str, schema.Callee] = {}
        pending = [(self, kernel)]
        while pending:
            caller, own = pending.pop()
            for callee in (self.library[name] for name, _, _ in caller.calls(own)):
                inlined = callee.formula_for(own.backend)
                if inlined.formula and callee.op.name not in callees:
                    callees[callee.op.name] = schema.Callee(callee.schema(""), inlined.formula.text)
                    pending.append((callee, inlined))
        backward = tuple((name, snippet.text) for name, snippet in self.backward.items())
        return schema.Formula(kernel.formula.text, backward, tuple(callees.values()))

    @cached_property
    def kernels(self) -> list[BackendKernel]:
        return list(self._kernels())

    def _kernels(self) -> Iterator[BackendKernel]:
        op = self.op
        for backend in self.backend_names:
            own, path = op.backends.get(backend, Kernel()), ("backends", backend)
            home = path if own.formula is not None or own.body is not None else ()
            formula, body = (self._snippets.get((*home, key)) for key in ("formula", "body"))
            setup = self._snippets.get((*path, "setup")) or self.snippet("setup")
            names = dtypes.expand((op.dtypes or ()) if own.dtypes is None else own.dtypes)
            if (formula or body) and names:
                layout = own.layout or op.layout or "any"
                yield BackendKernel(backend, names, layout, formula, body, setup if body else None)

    def schema(self, package: str) -> schema.Schema:
        """The op as the runtime knows it, but for `has_gradient`, which takes a checked op."""
        op = self.op
        return schema.Schema(
            name=op.name,
            inputs=tuple(
                schema.Input(
                    name,
                    i.is_list,
                    i.optional,
                    i.dtype and dtypes.expand(i.dtype),
                    i.domain,
                    i.variadic,
                    i.number,
                    i.special,
                )
                for name, i in op.inputs.items()
            ),
            attrs=tuple(
                schema.Attr(
                    name,
                    attr.type,
                    schema.REQUIRED if attr.required else _frozen(attr.default),
                    **attr.model_dump(include={"min", "max", "choices", "new_axes", "nullable"}),
                )
                for name, attr in op.attrs.items()
            ),
            outputs=tuple(
                schema.Output(name, o.is_list, o.view_of, o.dtype, o.tuple, o.unset)
                for name, o in op.outputs.items()
            ),
            kernels=tuple(
                schema.Kernel(
                    *(k.backend, k.layout, k.dtypes),
                    f"{package}._kernels.{k.backend}.{self.module}",
                    is_formula=k.formula is not None,
                )
                for k in self.kernels
            ),
            aliases=op.aliases,
            align=op.align,
            promote=op.promote,
            reduce=op.reduce,
            signature=op.signature,
            boundary=op.boundary,
            rule=None if op.infer_meta is None else f"{package}._rules.{op.name}",
            compile=op.compile,
        )


@dataclass(frozen=True)
class Export:
    """A name that the package offers from a module written by hand."""

    name: str
    module: str
    at: Position


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
