"""Named and unknown dimensions as a rule sees them, so that it can be written for plain ints.

Arithmetic on one gives an unknown. A comparison has no answer, so the rule runs once for each.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from opsmith_runtime.errors import OpError, ShapeError

T = TypeVar("T")

MAX_RUNS = 1024


class Unknown:
    """A size that is not known. Two of one name are equal."""

    __slots__ = ("name",)
    # True in a subclass whose arithmetic and comparisons have answers.
    is_number = False

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def __repr__(self) -> str:
        return repr(self.name)

    def __index__(self) -> int:
        raise ShapeError(f"the size {self} must be known")

    def __hash__(self) -> int:
        return 0  # Any two may turn out equal.

    def _arithmetic(self, other: Any = None) -> Any:
        # Python then repeats a sequence by `__index__`, which says that the size is needed.
        return NotImplemented if isinstance(other, list | tuple) else Unknown()

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _arithmetic
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = _arithmetic
    __truediv__ = __rtruediv__ = __ceil__ = __floor__ = __round__ = __abs__ = _arithmetic
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __pos__ = __invert__ = _arithmetic
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _arithmetic

    def __divmod__(self, other: Any) -> tuple[Unknown, Unknown]:
        return Unknown(), Unknown()

    __rdivmod__ = __divmod__

    def is_same(self, other: Any) -> bool:
        """Whether the two are known to be equal."""
        return other is self or (
            isinstance(other, Unknown) and self.name is not None and self.name == other.name
        )

    def __eq__(self, other: object) -> bool:
        if other is None or isinstance(other, str):
            return other == self.name
        return self.is_same(other) or _guess()

    def __lt__(self, other: Any) -> bool:
        return not self.is_same(other) and _guess()

    def __le__(self, other: Any) -> bool:
        return self.is_same(other) or _guess()

    __gt__, __ge__ = __lt__, __le__

    def __bool__(self) -> bool:
        return _guess()


class _Path:
    """The answers for one run: those that were set for it, then False."""

    def __init__(self, given: list[bool]) -> None:
        self.given = given
        self.taken: list[bool] = []


_path: ContextVar[_Path] = ContextVar("path")


def _guess() -> bool:
    path = _path.get()
    position = len(path.taken)
    if position >= MAX_RUNS:
        raise _Undecidable
    path.taken.append(position < len(path.given) and path.given[position])
    return path.taken[-1]


class _Undecidable(BaseException):
    """Ends the search, past any handler in the rule."""


def outcomes(rule: Callable[[], T]) -> list[T]:
    """What a rule returns on each path that its comparisons allow. It fails if all paths do."""
    results: list[T] = []
    errors: list[OpError] = []
    pending: list[list[bool]] = [[]]
    while pending:
        path = _Path(pending.pop())
        token = _path.set(path)
        try:
            if len(results) + len(errors) >= MAX_RUNS:
                raise _Undecidable
            results.append(rule())
        except OpError as error:
            errors.append(error)
        except _Undecidable:
            raise ShapeError("the rule branches too often on sizes that are not known") from None
        finally:
            _path.reset(token)
        pending += [[*path.taken[:at], True] for at in range(len(path.given), len(path.taken))]
    if not results:
        raise errors[0]
    return results
