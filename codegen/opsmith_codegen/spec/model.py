"""The keys of a spec. The descriptions go into its JSON Schema."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    WithJsonSchema,
)

import opsmith_runtime
from opsmith_codegen.problems import suggestion
from opsmith_runtime import backends, dtypes
from opsmith_runtime.attr_types import TYPES

ERRORS = tuple(name for name in opsmith_runtime.__all__ if name.endswith("Error"))


def _among(what: str, words: Collection[str]) -> AfterValidator:
    def check(word: str) -> str:
        if word not in words:
            ending = suggestion(word, words) or f"; there are {', '.join(words)}"
            raise ValueError(f"unknown {what} {word!r}{ending}")
        return word

    return AfterValidator(check)


def _backend(name: str) -> str:
    if name not in backends.BUILT_IN and name not in (known := backends.names()):
        ending = suggestion(name, known) or f"; there are {', '.join(known)}, and no other plug-in"
        raise ValueError(f"unknown backend {name!r}{ending}")
    return name


def _listed(words: Collection[str]) -> WithJsonSchema:
    return WithJsonSchema({"enum": list(words)})


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_code(value: Any) -> Any:
    return repr(value) if type(value) in (int, float, bool) else value


def _by_name(value: Any) -> Any:
    """A list of names, or of one-key mappings, as the mapping that it is short for."""
    value = _one_or_more(value)
    if isinstance(value, list):
        pairs: list[tuple[Any, Any]] = []
        for item in value:
            if not isinstance(item, str | dict):
                raise ValueError(f"expected a name, not {item!r}")
            pairs += item.items() if isinstance(item, dict) else [(item, None)]
        value = dict(pairs)
        if len(value) < len(pairs):
            names = [name for name, _ in pairs]
            raise ValueError(f"{next(n for n in names if names.count(n) > 1)!r} is listed twice")
    if isinstance(value, dict):
        return {name: {} if options is None else options for name, options in value.items()}
    return value


def _as_axes(value: Any) -> Any:
    axes = [value] if type(value) is int else value
    is_list = isinstance(axes, list) and all(type(axis) is int for axis in axes)
    if not (is_list or axes is None or isinstance(axes, str)):
        raise ValueError("expected an attr's name, an axis, a list of axes, or `all`")
    return axes


def _as_backward(value: Any) -> Any:
    if value == "none":
        return False
    if isinstance(value, dict) and all(isinstance(_as_code(v), str) for v in value.values()):
        return value
    if value is not None:
        raise ValueError(
            "expected `none`, or a mapping from each input to the code of its gradient"
        )
    return value


def _type_alone(value: Any) -> Any:
    return {"type": value} if isinstance(value, str | list) else value


_DTYPE_WORDS = (*dtypes.NAMES, *dtypes.GROUPS)

Number = StrictInt | StrictFloat
Code = Annotated[StrictStr, BeforeValidator(_as_code, json_schema_input_type=str | float)]
DType = Annotated[StrictStr, _among("dtype", dtypes.NAMES), _listed(dtypes.NAMES)]
DTypeOrGroup = Annotated[StrictStr, _among("dtype", _DTYPE_WORDS), _listed(_DTYPE_WORDS)]
DTypes = Annotated[
    tuple[DTypeOrGroup, ...],
    BeforeValidator(_one_or_more, json_schema_input_type=DTypeOrGroup | list[DTypeOrGroup]),
]
AttrType = Annotated[StrictStr, _among("attr type", TYPES), _listed(TYPES)]
BackendName = Annotated[StrictStr, AfterValidator(_backend)]
ErrorName = Annotated[StrictStr, _among("error", ERRORS), _listed(ERRORS)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Input(Record):
    """An array that the op takes."""

    doc: StrictStr = ""
    """Documentation, in Markdown."""
    list: StrictBool = False
    """Whether it is a list of arrays."""
    variadic: StrictBool = False
    """Whether it is any number of arrays, given as `*name`. Code gets them as a list."""
    number: StrictBool = False
    """Whether a Python number given for it reaches the rule and the body as that number."""
    optional: StrictBool = False
    """Whether it may be None, which is then its default."""
    dtype: DTypes | None = None
    """Dtypes of its own, which keep it out of promotion: for a mask or an index."""
    domain: tuple[Number, Number] | None = None
    """The least and the greatest value that tests draw."""
    draw: Code | None = None
    """Python on `np` that makes a valid test input from a drawn one, such as `np.sort(xs)`."""
    special: StrictBool | None = None
    """Whether tests give it NaN, infinities and extreme values. By default they do, unless it has
    a `domain` or a `draw`."""

    @property
    def is_list(self) -> bool:
        return self.list or self.variadic


class Attr(Record):
    """An argument that is not an array."""

    type: Annotated[
        tuple[AttrType, ...],
        BeforeValidator(_one_or_more, json_schema_input_type=AttrType | list[AttrType]),
        Field(min_length=1),
    ]
    """A type, or several, of which the first that takes the value applies."""
    default: Any = None
    """Without one the attr is required. `null` also lets it be None."""
    doc: StrictStr = ""
    """Documentation, in Markdown."""
    min: Number | None = None
    """The least value, or of a list the least item."""
    max: Number | None = None
    """The greatest value, or of a list the greatest item."""
    choices: tuple[Any, ...] | None = None
    """The only values that it takes."""
    new_axes: Annotated[StrictInt, Field(ge=0)] = 0
    """For an axis of the result: how many more dimensions that has than the inputs."""
    nullable: StrictBool = False
    """Whether it may be None, though that is not its default."""

    @property
    def required(self) -> bool:
        return "default" not in self.model_fields_set


class Output(Record):
    """An array that the op returns."""

    doc: StrictStr = ""
    """Documentation, in Markdown."""
    list: StrictBool = False
    """Whether it is a list of arrays, as many as the rule infers."""
    tuple: StrictBool = False
    """As `list`, but the arrays come back in a tuple."""
    unset: StrictBool = False
    """Whether its elements are left as the memory had them, so that no test compares them."""
    view_of: StrictStr | None = None
    """The input whose memory it may share."""
    dtype: DType | None = None
    """The dtype that a formula's result is converted to, or that a `signature` infers."""

    @property
    def is_list(self) -> bool:
        return self.list or self.tuple


class Example(Record):
    """A call, with its result or its error. It becomes a test and documentation."""

    args: Mapping[str, Any] = {}
    """Arguments by name. An array is nested lists, or a mapping with dtype, data and shape."""
    out: Any = None
    """The result. Several outputs are a list, or a mapping by name."""
    raises: ErrorName | None = None
    """The error that the call raises."""


class Kernel(Record):
    """The keys that a backend can override."""

    dtypes: DTypes | None = None
    """The promoted input dtypes, or groups of them, that the kernel takes."""
    layout: Literal["any", "contiguous"] | None = None
    """With `contiguous`, a body gets C-contiguous inputs."""
    formula: Code | None = None
    """A kernel in the formula language, compiled for the backend."""
    body: Code | None = None
    """A kernel in Python, over the inputs, the attrs, `xp`, `ops` and `meta`."""
    setup: Code | None = None
    """Module-level Python that runs before the body's first use."""


class Op(Kernel):
    """One op."""

    name: StrictStr
    """The function's name."""
    aliases: Annotated[
        tuple[StrictStr, ...], BeforeValidator(_one_or_more, json_schema_input_type=str | list[str])
    ] = ()
    """Other names for it."""
    doc: StrictStr = ""
    """Documentation, in Markdown."""
    inputs: Annotated[
        Mapping[str, Input],
        BeforeValidator(_by_name, json_schema_input_type=list[str] | dict[str, Input | None]),
    ] = {}
    """Names, or a mapping from name to options."""
    attrs: Mapping[
        str, Annotated[Attr, BeforeValidator(_type_alone, json_schema_input_type=AttrType | Attr)]
    ] = {}
    """A mapping from name to a type, or to options."""
    outputs: Annotated[
        Mapping[str, Output],
        BeforeValidator(_by_name, json_schema_input_type=list[str] | dict[str, Output | None]),
        Field(min_length=1),
    ] = {"out": Output()}
    """Names, or a mapping from name to options."""
    infer_meta: Code | None = None
    """Python that gives the outputs' Meta from the inputs' and from the attrs."""
    signature: StrictStr | None = None
    """Each input's and output's trailing dimensions, as for a NumPy gufunc: `(n),(n)->()`."""
    reduce: Annotated[
        StrictStr | tuple[StrictInt, ...] | None,
        BeforeValidator(_as_axes, json_schema_input_type=str | int | list[int] | None),
    ] = None
    """What a formula's reductions run over: an `axis` or `axes` attr, some axes, or `all`."""
    boundary: StrictStr = "raise"
    """What a subscript out of range does: raise, zero, clamp, wrap, or an attr's choice."""
    align: StrictStr | None = None
    """The int attr that says at which dimension the input of lower rank starts."""
    promote: Literal["floating", "none"] | None = None
    """`floating` takes bools and integers as float64. `none` leaves a body's inputs unconverted."""
    compile: Literal["always", "large"] = "always"
    """With `large`, a formula runs as NumPy calls on small arrays, and waits for no compile."""
    backends: Mapping[BackendName, Kernel] = {}
    """Overrides for `cpu`, for `gpu`, or for a plug-in's backend."""
    backward: Annotated[
        Mapping[str, Code] | Literal[False] | None,
        BeforeValidator(_as_backward, json_schema_input_type=dict[str, Code] | Literal["none"]),
    ] = None
    """Gradients by input, in the kernel's language, or `none`. A formula's others are derived."""
    check_backward: StrictBool = True
    """Off for a `backward` that is meant to differ from the true slope."""
    reference: Code | None = None
    """Python on `np`, independent of the kernel: the oracle of the generated tests."""
    examples: tuple[Example, ...] = ()
    """Calls with their results. They become tests and documentation."""
    bench: tuple[Mapping[str, Any], ...] = ()
    """Calls for `opsmith bench`: each input's shape and each attr's value, with `n` for a size."""


class Extension(Kernel):
    """Kernels for an op of another package."""

    extends: StrictStr
    """The op, as `package.op`. The package must be installed."""
    backends: Annotated[Mapping[BackendName, Kernel], Field(min_length=1)]
    """The backends that get a kernel, with their overrides."""
