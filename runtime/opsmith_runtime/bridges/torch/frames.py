"""Keeps `torch.compile` out of the functions that PyTorch calls back, and of all that they call."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch._C._dynamo import eval_frame

F = TypeVar("F", bound=Callable[..., Any])


def never_entered(function: F) -> F:
    """Unlike `torch.compiler.disable`, it imports no compiler and adds nothing to a call."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function
