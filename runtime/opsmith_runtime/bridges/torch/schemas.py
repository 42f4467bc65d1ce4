"""An op's arguments in the types of PyTorch's dispatcher. `torch.compile` traces `encoded`.

An attr of several types has an optional parameter for each. A Python number that stands for an
input goes as a 0-d tensor, and the parameter `numbers` says which those are. After it, each numeric
attr that may change from call to call has a parameter for a 0-d tensor to take its place.
"""

import dis
import math
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import has_static_value

from opsmith_runtime import bridges, dtypes, loading, signatures
from opsmith_runtime.attr_types import TYPES
from opsmith_runtime.bridges.torch.tensors import DTYPES, as_tensor, items, name_of
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dispatch.attrs import refuse_foreign
from opsmith_runtime.errors import AttrError, DeviceError, DTypeError, GradientError
from opsmith_runtime.schema import REQUIRED, Attr, Schema

_INTEGERS = (int, torch.SymInt)
_REALS = (*_INTEGERS, float, torch.SymFloat)
# The Python types of each kind of number. A bool is no integer here.
_KINDS = {"b": (bool, torch.SymBool), "i": _INTEGERS, "f": _REALS, "c": (complex,)}
_NUMBERS = {
    **dict.fromkeys([bool, torch.SymBool], torch.bool),
    **dict.fromkeys(_INTEGERS, torch.int64),
    **dict.fromkeys([float, torch.SymFloat], torch.float64),
    complex: torch.complex128,
}
_CHANGING = {"int", "float", "scalar", "number"}
# Those of the schema language that are not also Python's.
_KEYWORDS = ("NoneType", "Ellipsis")


def op_name(schema: Schema) -> str:
    """`torch.ops.PACKAGE` is a module with a `name` of its own."""
    is_taken = schema.name == "name" or schema.name in _KEYWORDS
    return "_" * is_taken + schema.name


def changing(schema: Schema) -> list[int]:
    """The places, among the arguments, of the numeric attrs that no output's meta depends on."""
    attrs = enumerate(schema.attrs, len(schema.inputs))
    numeric = {at: spec.name for at, spec in attrs if _CHANGING.issuperset(spec.types)}
    shaping = {schema.align, schema.reduce, *signatures.names_in(schema.signature or "")}
    if numeric and schema.rule:
        shaping |= _variables_read(loading.load(schema.rule)._infer_meta.__code__)
    return [at for at, name in numeric.items() if name not in shaping]


def _variables_read(code: CodeType) -> set[str]:
    # An instruction may name two variables.
    named = [step.argval for step in dis.get_instructions(code) if step.opcode in dis.haslocal]
    return {*code.co_cellvars, *(name for names in named for name in items(names))}


def stand_in(spec: Attr, tensor: Any) -> Any:
    """A valid value for one of `changing`, of the type that `tensor` will give it."""
    if spec.choices:
        return spec.choices[0]
    bound = next(each for each in (spec.min, spec.max, 0) if each is not None)
    is_real = tensor.dtype.is_floating_point and spec.types != ("int",)
    if is_real or spec.types == ("float",):
        return float(bound)
    whole = math.floor(bound) if spec.min is None else math.ceil(bound)
    return bool(whole) if tensor.dtype is torch.bool and "int" not in spec.types else whole


def parameters(schema: Schema) -> str:
    """With the defaults that come last and that the dispatcher can spell."""
    listed: list[tuple[str, str | None]] = [
        (f"Tensor{'[]' * s.list}{'?' * s.optional} {_name(s.name)}", "None" if s.optional else None)
        for s in schema.inputs
    ]
    for spec in schema.attrs:
        mark = "?" * (spec.takes_none or len(spec.types) > 1)
        values = [REQUIRED] * len(spec.types)
        if spec.default is None or (spec.default is not REQUIRED and "dtype" not in spec.types):
            values = _encoded_attr(spec, spec.default)
        for at, (kind, value) in enumerate(zip(spec.types, values, strict=True)):
            name = f"{spec.name}_as_{kind}" if at else _name(spec.name)
            is_spelled = not isinstance(value, list) or not (mark or TYPES[kind].depth > 1)
            default = _spelled(value) if is_spelled else None
            listed.append((f"{TYPES[kind].torch}{mark} {name}", default))
    required = max((at for at, (_, default) in enumerate(listed) if default is None), default=-1)
    texts = [text + f"={default}" * (at > required) for at, (text, default) in enumerate(listed)]
    tensors = [f"Tensor? _{schema.parameters()[at]}_as_tensor=None" for at in changing(schema)]
    return ", ".join([*texts, "int[] _numbers=[]", *tensors])


def _name(parameter: str) -> str:
    return "_" * (parameter in _KEYWORDS) + parameter


def _spelled(value: Any) -> str | None:
    items = value if isinstance(value, list) else [value]
    is_plain = all(
        each in (None, 0) or (type(each) in (bool, int, float) and 1e-307 < abs(each) < 2**63)
        for each in items
    )
    is_word = isinstance(value, str) and value.isascii() and value.isidentifier()
    return repr(value) if is_plain else f'"{value}"' if is_word else None


def results(schema: Schema) -> str:
    return f"({', '.join('Tensor' + '[]' * spec.list for spec in schema.outputs)})"


def encoded(schema: Schema, arguments: Sequence[Any], places: Sequence[int] = ()) -> list[Any]:
    """From the inputs and the attrs as a caller gives them. `places` is the op's `changing`."""
    found: list[Any] = []
    is_number: list[bool] = []

    def tensor(name: str, value: Any) -> Any:
        is_number.append(type(value) in _NUMBERS)
        return _number(value) if is_number[-1] else _tensor(name, value)

    for spec, value in zip(schema.inputs, arguments, strict=False):
        if spec.list and value is not None and not isinstance(value, list | tuple):
            raise DTypeError(f"{spec.name} must be a list of tensors, not {type(value).__name__}")
        if value is not None and spec.list:
            value = [tensor(spec.name, each) for each in value]
        elif value is not None:
            value = tensor(spec.name, value)
        found.append(value)
    tensors = {at: _changing(arguments[at]) for at in places}
    for at, attr in enumerate(schema.attrs, len(schema.inputs)):
        held = tensors.get(at)
        found += _encoded_attr(attr, arguments[at] if held is None else stand_in(attr, held))
    return [*found, [at for at, each in enumerate(is_number) if each], *tensors.values()]


def _number(value: Any) -> Any:
    dtype = _NUMBERS[type(value)]
    if dtype is torch.float64 and not has_static_value(value):
        # `torch.compile` keeps a float out of its graph only if it is an operand of arithmetic.
        return torch.ones((), dtype=dtype, device="cpu") * value
    is_large = dtype is torch.int64 and has_static_value(value) and value >= 2**63
    return torch.full((), value, dtype=torch.uint64 if is_large else dtype, device="cpu")


def _tensor(name: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if not torch.compiler.is_dynamo_compiling():
        return as_tensor(np.array(as_input(name, value)))
    return torch.as_tensor(np.asarray(value))


def as_input(name: str, value: Any) -> Any:
    """What stands beside tensors and is not one, as an op takes it."""
    if bridges.needed_for([value]) == "torch":
        raise DTypeError(f"{name} must be one tensor, not a list of them; use torch.stack")
    return given.as_array(name, value)


def _changing(value: Any) -> Any:
    """A tensor, unless the value can be compiled in."""
    if isinstance(value, torch.Tensor) and not value.ndim:
        _refuse_gradient(value)
        return value.detach().clone()
    is_real = type(value) in _REALS
    return _number(value) if is_real and not has_static_value(value) else None


def _fits(kind: str, value: Any) -> bool:
    kinds, depth = TYPES[kind].kinds, TYPES[kind].depth
    if not kinds:
        return isinstance(value, str) if kind == "str" else not isinstance(value, (list, *_REALS))
    items = [value]
    for _ in range(depth):
        items = [each for item in items for each in (item if isinstance(item, list) else [item])]
    types = tuple(each for letter in kinds for each in _KINDS.get(letter, ()))
    return (depth < 2 or isinstance(value, list)) and all(
        isinstance(each, types) and ("b" in kinds or not isinstance(each, bool)) for each in items
    )


def _encoded_attr(spec: Attr, value: Any) -> list[Any]:
    value = plain(value)
    if value is None and spec.takes_none:
        return [None for _ in spec.types]
    fitting = [kind for kind in spec.types if _fits(kind, value)]
    if value is None or not fitting:
        wanted = " or ".join(TYPES[kind].takes for kind in spec.types)
        raise AttrError(f"{spec.name} must be {wanted}, not {value!r}")
    is_list = isinstance(value, list)
    # A lone number also fits a list's type, which would keep it from a later one.
    kind = ([each for each in fitting if is_list == (TYPES[each].depth > 0)] or fitting)[0]
    if kind == "dtype" and not isinstance(value, torch.dtype):
        if (value := DTYPES.get(value if value in DTYPES else dtypes.parse(value))) is None:
            raise DTypeError("PyTorch has no tensors of strings")
    elif kind == "device":
        value = device_of(value)
    elif TYPES[kind].depth:
        value = list(value) if is_list else [value]
        if TYPES[kind].depth > 1:
            value = [list(each) if isinstance(each, list | tuple) else [each] for each in value]
    return [value if each == kind else None for each in spec.types]


def plain(value: Any) -> Any:
    """An attr's value, with Python's numbers and lists in place of tensors and arrays."""
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if isinstance(value, torch.Tensor):
        _refuse_gradient(value)
    elif isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        refuse_foreign("an attr", value)
    return value.tolist() if isinstance(value, torch.Tensor | np.ndarray | np.generic) else value


def as_attr(spec: Attr, value: Any) -> Any:
    """As an op takes it."""
    if isinstance(value, torch.dtype):
        return name_of(value)
    if "device" in spec.types and value is not None:
        kind = device_of(value).type
        if kind not in ("cpu", "cuda"):
            raise DeviceError(f"the device is {value}; only cpu and cuda are supported")
        return "gpu" if kind == "cuda" else "cpu"
    return plain(value)


def _refuse_gradient(tensor: Any) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise GradientError("an attr has no gradient, but its tensor requires one; detach it")


def device_of(value: Any) -> Any:
    try:
        return torch.device("cuda" if value == "gpu" else value)
    except (RuntimeError, TypeError):
        raise AttrError(f"{value!r} is not a device of PyTorch's") from None


def decoder(
    schema: Schema, defaults: Sequence[Any]
) -> Callable[[Sequence[Any]], tuple[list[Any], Sequence[int]]]:
    """From the dispatcher's values to the inputs and the attrs, then `numbers`."""
    count, places = len(schema.inputs), changing(schema)
    has_unions = any(len(spec.types) > 1 for spec in schema.attrs)
    end = len(defaults) - len(places) - 1

    def chosen(pairs: list[tuple[Any, Any]]) -> Any:
        """A caller who gives one type's parameter leaves the default in another's."""
        held = [(value, default) for value, default in pairs if value is not None]
        return min(held, key=lambda pair: pair[1] is not None)[0] if held else None

    def decoded(values: Sequence[Any]) -> tuple[list[Any], Sequence[int]]:
        # The dispatcher leaves out the last arguments if they have their defaults.
        whole = [*values, *defaults[len(values) :]]
        arguments = whole[:end]
        if has_unions:
            rest = zip(whole[count:], defaults[count:], strict=True)
            arguments[count:] = [chosen([next(rest) for _ in s.types]) for s in schema.attrs]
        if len(values) > end + 1:
            for at, tensor in zip(places, whole[end + 1 :], strict=True):
                arguments[at] = arguments[at] if tensor is None else tensor
        return arguments, whole[end]

    return decoded
