"""The memory floor: ways to read and write a case's bytes, on all cores, with no arithmetic to
speak of and into memory that is already mapped. The fastest is the floor."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from benchmarks import machine
from benchmarks.contestants import Call

LEAST_BYTES = 4 << 20


def ways(read: int, written: int) -> list[Call]:
    import torch  # Not before `machine.tune`.

    torch.set_num_threads(machine.CORES)
    source, target = torch.ones(read // 4), torch.ones(written // 4)
    both = min(len(source), len(target))
    copied, copy, only_read, only_written = (
        source[:both],
        target[:both],
        source[both:],
        target[both:],
    )

    def with_torch() -> None:
        if both:
            copy.copy_(copied)
        if read > written:
            only_read.sum()
        elif written > read:
            only_written.fill_(1)

    sources, targets = (np.array_split(x.numpy(), machine.CORES) for x in (source, target))
    mine, *theirs = zip(sources, targets, strict=True)

    def with_numpy() -> None:
        pending = [_pool().submit(_move, *share) for share in theirs]
        _move(*mine)
        for each in pending:
            each.result()

    found: list[Call] = [with_torch, with_numpy]
    if both and len(source) == 2 * both:  # Reading beside writing can beat one after the other.
        found.append(partial(torch.add, copied, only_read, out=target))
    return found


def _move(source: np.ndarray, target: np.ndarray) -> None:
    """The C library's copy and fill can bypass the cache, which PyTorch's loops do not."""
    both = min(source.size, target.size)
    target[:both] = source[:both]
    if source.size > both:
        source[both:].max()
    target[both:].view("uint8").fill(1)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(machine.CORES)
