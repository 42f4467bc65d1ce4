"""The counting sort behind the gradient of a gather."""

from functools import cache

from opsmith_runtime.backends.cpu.llvm.functions import WORD, Module
from opsmith_runtime.backends.cpu.llvm.jit import link
from opsmith_runtime.backends.cpu.support import library
from opsmith_runtime.backends.protocol import Function


def launch(keys: int, bins: int) -> Function:
    return library.launcher(_task(), 1, [keys, bins])


@cache
def _task() -> int:
    return link("sorting", _emit, ["task"])["task"]


def _emit(module: Module) -> None:
    f = module.function("task", 2)
    words, keys, order, starts = (f.word(f.args[0], at) for at in range(4))
    count, bins = f.word(words, 0), f.word(words, 1)
    f.call("memset", "int64", starts, f.const(0, "int32"), (bins + 1) * WORD)
    with f.loop(0, count) as at, f.when((key := f.word(keys, at)) >= 0):
        f.set_word(starts, key, f.word(starts, key) + 1)
    with f.loop(0, bins) as key:
        f.set_word(starts, key + 1, f.word(starts, key + 1) + f.word(starts, key))
    # Each bin is filled from its end, so that its mark ends up at its start.
    with f.loop(0, count) as done, f.when((key := f.word(keys, count - 1 - done)) >= 0):
        place = f.word(starts, key) - 1
        f.set_word(starts, key, place)
        f.set_word(order, place, count - 1 - done)
