"""What the runtime knows of an op. Generated code builds these records from a spec."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from opsmith_runtime.attr_types import TYPES


class _Required:
    def __repr__(self) -> str:
        return "REQUIRED"

    def __reduce__(self) -> str:
        return "REQUIRED"


REQUIRED: Any = _Required()

# The most inputs and outputs, together, of one compiled kernel.
MAX_OPERANDS = 60

BOUNDARIES = ("raise", "zero", "clamp", "wrap")


class Input(NamedTuple):
    """An array argument. One with `dtypes` of its own takes no part in promotion.

    A `variadic` one is a list, given as `*name`. If it is a `number`, a Python number stays one.
    """

    name: str
    list: bool = False
    optional: bool = False
    dtypes: tuple[str, ...] | None = None
    domain: tuple[float, float] | None = None
    variadic: bool = False
    number: bool = False
    # Whether tests give it NaN and the like. By default, unless it has a domain or a `draw`.
    special: bool | None = None


class Attr(NamedTuple):
    """An argument that is not an array. It has the first of `types` that takes its value."""

    name: str
    types: tuple[str, ...]
    default: Any = REQUIRED
    min: float | None = None
    max: float | None = None
    choices: tuple[Any, ...] | None = None
    new_axes: int = 0
    nullable: bool = False

    @property
    def takes_none(self) -> bool:
        return self.nullable or self.default is None

    @property
    def in_formulas(self) -> bool:
        return all(TYPES[name].in_formulas for name in self.types)


class Output(NamedTuple):
    name: str
    list: bool = False
    view_of: str | None = None
    dtype: str | None = None
    # A list that comes back as a tuple.
    as_tuple: bool = False
    # Whether its elements are whatever the memory held.
    unset: bool = False


class Formula(NamedTuple):
    """A kernel in the formula language.

    `backward` has the gradients that its author wrote, by input. `calls` has each op that it
    inlines, and those that they do.
    """

    source: str
    backward: tuple[tuple[str, str], ...] = ()
    calls: tuple["Callee", ...] = ()


class Callee(NamedTuple):
    schema: "Schema"
    source: str


class KernelKey(NamedTuple):
    backend: str
    layout: str
    dtype: str


class Kernel(NamedTuple):
    """Where the kernel for some keys is: `_kernel` in `module`, a `Formula` or a function."""

    backend: str
    layout: str
    dtypes: tuple[str, ...]
    module: str
    is_formula: bool = False
    # In place of the module, for an op that is made at run time.
    inline: Formula | None = None


class Extension(NamedTuple):
    """Kernels for another package's op, and the parameters for which they were written."""

    parameters: tuple[str, ...]
    kernels: tuple[Kernel, ...]


class Schema(NamedTuple):
    name: str
    inputs: tuple[Input, ...] = ()
    attrs: tuple[Attr, ...] = ()
    outputs: tuple[Output, ...] = (Output("out"),)
    kernels: tuple[Kernel, ...] = ()
    aliases: tuple[str, ...] = ()
    align: str | None = None
    promote: str | None = None
    # An attr's name, some axes, or "all".
    reduce: str | tuple[int, ...] | None = None
    signature: str | None = None
    # One of `BOUNDARIES`, or the name of the attr that chooses among them.
    boundary: str = "raise"
    has_gradient: bool = False
    # The inputs and outputs of which a body's `backward` needs more than the shape and the dtype.
    backward_reads: tuple[str, ...] = ()
    # The module whose `_infer_meta` is the op's rule.
    rule: str | None = None
    # With "large", small inputs on the CPU get the formula's plain form.
    compile: str = "always"

    @property
    def package(self) -> str:
        """Empty for an op that is made at run time."""
        return self.kernels[0].module.partition(".")[0]

    @property
    def has_formula(self) -> bool:
        return any(kernel.is_formula for kernel in self.kernels)

    @property
    def has_lists(self) -> bool:
        return any(spec.list for spec in self.inputs) or any(spec.list for spec in self.outputs)

    def parameters(self) -> list[str]:
        return [spec.name for spec in self.inputs] + [spec.name for spec in self.attrs]

    def boundary_for(self, attrs: Mapping[str, Any]) -> str:
        return self.boundary if self.boundary in BOUNDARIES else str(attrs[self.boundary])
