"""A call on tensors without their data, for all that can be worked out before it runs."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import torch

from opsmith_runtime import bridges, dtypes
from opsmith_runtime.bridges.torch import schemas, sizes, tensors
from opsmith_runtime.bridges.torch.tensors import ORDINARY
from opsmith_runtime.dispatch import inference, keys
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.errors import KernelError
from opsmith_runtime.meta import Meta
from opsmith_runtime.schema import Attr, Schema

T = TypeVar("T")

_MOST_ANSWERS = 1024


def asked(
    question: Callable[[list[Any], list[Any]], T],
    schema: Schema,
    arguments: Sequence[Any],
    numbers: Sequence[int] = (),
) -> T:
    """The answer to a question about the inputs, with a meta for each tensor, and the attrs."""
    try:
        return question(*_outlined(schema, arguments, numbers, sizes.wrapped))
    except KernelError:  # The rule needs real ints, so the graph is for these sizes alone.
        return question(*_outlined(schema, arguments, numbers, int))


def _outlined(
    schema: Schema, arguments: Sequence[Any], numbers: Sequence[int], size: Callable[[Any], Any]
) -> tuple[list[Any], list[Any]]:
    count, places, changing = len(schema.inputs), itertools.count(), schemas.changing(schema)

    def meta(name: str, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return schemas.as_input(name, value)
        tensors.check(value)
        return Meta(map(size, value.shape), tensors.name_of(value.dtype))

    def number(spec: Any, value: Any) -> Any:
        is_number = next(places) in numbers and not spec.number
        return dtypes.named(dtypes.name_of(value.dtype)).type(0).item() if is_number else value

    def attr(at: int, spec: Attr) -> Any:
        if at in changing and isinstance(arguments[at], torch.Tensor):
            return schemas.stand_in(spec, arguments[at])
        value = schemas.as_attr(spec, arguments[at])
        if "device" in spec.types and value is not None:
            return None if spec.takes_none else "cpu"  # No shape depends on it.
        if isinstance(value, list):
            return [size(each) if isinstance(each, torch.SymInt) else each for each in value]
        if isinstance(value, torch.SymInt):
            return int(value)
        return float(value) if isinstance(value, torch.SymFloat) else value

    pairs = zip(schema.inputs, arguments, strict=False)
    inputs = given.mapped(schema, [given.admit(*pair, meta) for pair in pairs], number)
    return inputs, list(itertools.starmap(attr, enumerate(schema.attrs, count)))


def _has_plain_sizes(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and all(type(size) is int for size in value.shape)


class Answers(Generic[T]):
    """A question about a checked call, asked once for each kind of call.

    The answer may depend on the inputs' dtypes, ranks, sizes of 1 and `requires_grad`, and on the
    attrs, of which those that are `changing` count by their types.
    """

    def __init__(self, schema: Schema, question: Callable[[inference.Checked, Any], T]) -> None:
        self._schema, self._question = schema, question
        self._by_type = {*range(len(schema.inputs)), *schemas.changing(schema)}
        self._answers: dict[Hashable, T] = {}

    def to(self, arguments: Sequence[Any], numbers: Sequence[int] = ()) -> T:
        key = self._key(arguments, numbers)
        if (answer := self._answers.get(key)) is not None:
            return answer

        def question(inputs: list[Any], attrs: list[Any]) -> T:
            return self._question(inference.check(self._schema, inputs, attrs), arguments)

        answer = asked(question, self._schema, arguments, numbers)
        if key is not None:
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            self._answers[key] = answer
        return answer

    def _key(self, arguments: Sequence[Any], numbers: Sequence[int]) -> Hashable:
        """None if a size is symbolic, or if a tensor has the value of an attr that counts."""
        parts: list[Any] = [*numbers]
        for at, value in enumerate(arguments):
            kind = type(value)
            if at in self._by_type and (kind in ORDINARY or _has_plain_sizes(value)):
                shape = value.shape
                parts += value.dtype, value.requires_grad, shape if 1 in shape else len(shape)
            elif kind in bridges.PLAIN:
                parts += kind, at in self._by_type or value
            elif kind is torch.dtype or kind is torch.device:
                parts.append(value)
            elif isinstance(value, torch.Tensor) or tensors.flat([value]):
                return None
            elif at in self._by_type:
                parts.append(keys.describe_input(value))
            else:
                parts.append(keys.describe_attr(value))
        return tuple(parts)
