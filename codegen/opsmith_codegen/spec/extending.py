"""An `extends` entry as a declaration: the other package's op, with only the new kernels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opsmith_codegen.problems import Problem, SpecError, suggestion
from opsmith_codegen.spec import model
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.tree import Tree
from opsmith_runtime.registry import Registry
from opsmith_runtime.schema import Schema


@dataclass(frozen=True, eq=False)
class Extension(Declaration):
    target: Schema

    @property
    def backend_names(self) -> list[str]:
        return list(self.op.backends)

    @property
    def target_name(self) -> str:
        return f"{self.target.package}.{self.target.name}"

    @property
    def module(self) -> str:
        return f"_{self.target.package}__{self.target.name}"

    def schema(self, package: str) -> Schema:
        return self.target._replace(kernels=super().schema(package).kernels)


def declared(tree: Tree, library: Mapping[str, Declaration]) -> Extension:
    """Raises ValidationError or SpecError."""
    entry = model.Extension.model_validate(tree.plain())
    package, _, name = entry.extends.partition(".")

    def refusal(message: str) -> SpecError:
        return SpecError([Problem(tree.find("extends").at, message)])

    if not (package.isidentifier() and name.isidentifier()):
        raise refusal(f"expected `package.op`, not {entry.extends!r}")
    try:
        # A package's schemas hold none of its specs' code.
        ops = Registry(package)
    except (ImportError, AttributeError) as error:
        raise refusal(f"{package} is not an installed package of ops: {error}") from None
    except Exception as error:
        raise refusal(f"{package} did not load: {error!r}") from None
    if name not in ops:
        raise refusal(f"{package} has no op {name!r}{suggestion(name, ops)}")
    target = ops[name]
    keys: dict[str, Any] = {key: value for key, value in entry if key != "extends"}
    op = model.Op.model_construct(
        name=target.name,
        inputs={spec.name: model.Input() for spec in target.inputs},
        attrs={spec.name: model.Attr(type=spec.types) for spec in target.attrs},
        outputs={spec.name: model.Output() for spec in target.outputs},
        backward=False,
        **keys,
    )
    return Extension(op, tree, library, target)
