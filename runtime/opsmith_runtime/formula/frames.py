"""What a formula's names stand for, and the setting in which its statements run."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from opsmith_runtime.formula.graph import Index
from opsmith_runtime.formula.terms import Term
from opsmith_runtime.schema import Callee


class Indexed(NamedTuple):
    """An array with dimensions of a signature: a term in the `formals`, one for each."""

    term: Term
    formals: tuple[Index, ...]

    @property
    def sizes(self) -> tuple[str, ...]:
        return tuple(size for size, _ in self.formals)


class Axes(NamedTuple):
    """The value of the attr that `reduce` names. A formula can only pass it on to another op."""

    attr: str

    def __repr__(self) -> str:
        return "the axes of `reduce`"


class Numbers(NamedTuple):
    """The value of an array attr, whose length is settled at compile time."""

    items: tuple[Term, ...]

    def __repr__(self) -> str:
        return "an array attr"


# All but terms and arrays exist only at compile time.
Binding: TypeAlias = Term | Indexed | Axes | Numbers | str | None

# Each output's sizes in the signature.
Outputs: TypeAlias = Mapping[str, tuple[str, ...]]


class Frame(NamedTuple):
    """`over` is what reductions consume under `reduce`, and `reduce` that key's value.

    `sizes` maps the signature's names to those of the outermost op, which differ in an inlined one.
    """

    over: tuple[Index, ...] | None = None
    reduce: str | tuple[int, ...] | None = None
    sizes: Mapping[str, str] = {}
    callees: Mapping[str, Callee] = {}
    # Off for gradients and the language's own definitions, which may reduce what does not vary.
    checked: bool = True
    boundary: str = "raise"
    is_definition: bool = False


def term_of(value: Term | Indexed) -> Term:
    return value.term if isinstance(value, Indexed) else value


def free_indices(value: Binding) -> frozenset[Index]:
    """The indices that a value depends on, other than an array's own."""
    if isinstance(value, Indexed):
        return value.term.node.indices.difference(value.formals)
    return value.node.indices if isinstance(value, Term) else frozenset()


def with_term(value: Term | Indexed, term: Term) -> Term | Indexed:
    return value._replace(term=term) if isinstance(value, Indexed) else term
