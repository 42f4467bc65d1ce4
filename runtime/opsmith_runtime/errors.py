"""The errors and the warning that an op can raise."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class OpError(Exception):
    """Base of every error that an op raises."""

    op: str | None = None

    def blame(self, op: str) -> None:
        """Put the op's name before the message. Rules and kernels raise without knowing it."""
        if self.op != op:
            self.op = op
            self.args = (f"{op}: {self}",)


class ShapeError(OpError, ValueError):
    """The shapes of the arguments do not fit the op or each other."""


class AttrError(OpError, ValueError):
    """An attr, or `out`, has a value that the op does not take."""


class AxisError(AttrError, IndexError):
    """An axis is out of range."""


class DTypeError(OpError, TypeError):
    """The op has no kernel for the dtype, or an argument is not an array of a usable kind."""


class DeviceError(OpError, RuntimeError):
    """A device is not available, or the arguments lie on different ones."""


class KernelError(OpError, RuntimeError):
    """A kernel or a rule failed, or returned something other than what the op declares."""


class GradientError(OpError, TypeError):
    """The op has no gradient, at all or for these dtypes."""


class FallbackWarning(UserWarning):
    """An op has no kernel for the inputs' device, and ran on the CPU instead."""


def blaming(function: Callable[P, T], name: str = "") -> Callable[P, T]:
    """A function that is not an op, with its name before the messages of its errors."""

    @wraps(function)
    def named(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except OpError as error:
            error.blame(name or function.__name__)
            raise

    return named
