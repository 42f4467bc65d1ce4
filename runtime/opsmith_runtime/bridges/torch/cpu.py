"""Gives NumPy's new arrays memory that PyTorch owns."""

import ctypes
import itertools
import mmap
import sys
import threading
from typing import Any, NoReturn

import numpy as np
import torch

from opsmith_runtime import unrolling
from opsmith_runtime.backends.cpu.backend import RECYCLED_BYTES
from opsmith_runtime.backends.cpu.support import borrower, handlers, recycler

_MOST_KEPT = 64
_MOST_MODELS = 256
# From this size on NumPy asks for huge pages, which make a fresh block several times quicker.
_HUGE_BYTES = 1 << 22

# The latest large storages and their sizes, oldest first. One that nothing else holds is reused.
_kept: dict[int, tuple[Any, int]] = {}
_tickets = itertools.count()
# By size, a tensor like the last result of that size.
_models: dict[int, Any] = {}


def _holders(entry: tuple[Any, int]) -> tuple[int, int]:
    """The references to a kept storage from Python, and from tensors."""
    return sys.getrefcount(entry[0]), torch._C._storage_Use_Count(entry[0]._cdata)


_NOBODY = _holders((torch.UntypedStorage(), 0))


def _recycled(size: int) -> Any:
    """As in `recycler`, a request that no idle storage fits releases them all."""
    entries = _kept.copy().items()
    for ticket, entry in reversed(entries):
        # Of two threads that find it idle, the one that takes it out may have it.
        if entry[1] == size and _holders(entry) == _NOBODY and _kept.pop(ticket, None) is entry:
            storage = entry[0]
            if storage.nbytes() == size and storage.resizable() and not storage.is_shared():
                return storage
    for ticket, entry in entries:
        if _holders(entry) == _NOBODY:
            _kept.pop(ticket, None)
    return None


def _keep(storage: Any, size: int) -> None:
    _kept[next(_tickets)] = storage, size
    entries = _kept.copy()
    total = sum([held for _, held in entries.values()])
    for ticket, (_, held) in entries.items():
        if total <= recycler.MOST_KEPT_BYTES and len(_kept) <= _MOST_KEPT:
            break
        _kept.pop(ticket, None)
        total -= held


def _fresh(size: int) -> Any:
    storage = torch.UntypedStorage(size)
    if size >= _HUGE_BYTES and np._core.multiarray._get_madvise_hugepage():  # type: ignore[attr-defined]
        skipped = -storage.data_ptr() % mmap.PAGESIZE
        start, length = ctypes.c_void_p(storage.data_ptr() + skipped), size - skipped
        ctypes.pythonapi.madvise(start, ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return storage


def _storage(size: int) -> Any:
    if size < RECYCLED_BYTES:
        return _fresh(size)
    storage = _recycled(size)
    storage = _fresh(size) if storage is None else storage
    if size <= recycler.MOST_KEPT_BYTES:
        _keep(storage, size)
    return storage


def expect(model: Any) -> None:
    """Lend blocks of its size as tensors like it, which can be results just as they are."""
    if len(_models) >= _MOST_MODELS:
        _models.clear()
    _models[model.nbytes] = model


def _lend(size: int) -> borrower.Loan:
    """The owner is a tensor and its model, or else a storage and None."""
    model = _models.get(size)
    try:
        owner = _storage(size) if model is None else torch.empty_like(model)
    except RuntimeError as error:
        raise MemoryError(str(error)) from None
    return owner.data_ptr(), size, (owner, model)


_HANDLER, loan_of = borrower.linked(_lend)


def _fail() -> NoReturn:
    """Raises the current error again, unless something such as Ctrl-C in `_lend` caused it."""
    failure = borrower.failures.pop(threading.get_ident(), None)
    if failure is None or isinstance(failure, MemoryError):
        raise
    raise failure from None


# Those that an unrolled function needs for `lines`.
NAMES = {
    "handler": _HANDLER,
    "set_handler": handlers.CURRENT.set,
    "reset_handler": handlers.CURRENT.reset,
    "fail": _fail,
}


def lines(statement: str) -> list[str]:
    """Lines that run a statement with PyTorch's memory for the arrays that it makes."""
    return [
        "token = set_handler(handler)",
        f"try: {statement}",
        "except Exception: fail()",
        "finally: reset_handler(token)",
    ]


# Calls a function in that way.
lending = unrolling.function(["f", "*arguments"], lines("return f(*arguments)"), **NAMES)
