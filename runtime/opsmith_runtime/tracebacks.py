"""Errors in a spec's code, with the lines of the specs that they passed through."""

import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from opsmith_runtime import loading
from opsmith_runtime.errors import KernelError, OpError


@contextmanager
def failures(what: str) -> Iterator[None]:
    """Around a spec's code: an error that is not ours becomes a KernelError."""
    try:
        yield
    except (OpError, MemoryError, Warning) as error:
        _note_spec_lines(error, error)
        raise
    except Exception as error:
        failure = KernelError(f"{what} failed: {error!r}")
        _note_spec_lines(error, failure)
        raise failure from error


def _note_spec_lines(error: BaseException, shown_on: BaseException) -> None:
    for frame, line in traceback.walk_tb(error.__traceback__):
        package, _, module = frame.f_globals.get("__name__", "").partition(".")
        if not module.startswith(("_kernels.", "_rules.")):
            continue
        spec, *pieces = loading.load(f"{package}._origins").ORIGINS.get(module, [""])
        for first, length, there in pieces:
            if first <= line < first + length:
                text = linecache.getline(frame.f_code.co_filename, line).strip()
                note = f'  File "{spec}", line {there + line - first}, in the spec\n    {text}'
                if note not in getattr(shown_on, "__notes__", ()):
                    shown_on.add_note(note)
