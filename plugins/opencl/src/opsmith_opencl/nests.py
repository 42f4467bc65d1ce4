"""The kernel of a nest, and the sort behind the gradient of a gather."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyopencl as cl

from opsmith_opencl import devices, launches
from opsmith_opencl.launches import OPENCL, POINTER
from opsmith_runtime.backends import c_kernels
from opsmith_runtime.backends.protocol import Function, Nested
from opsmith_runtime.formula.graph import Program


@lru_cache(maxsize=4096)
def _source(program: Program, form: c_kernels.Form) -> str:
    return launches.source_of(*c_kernels.source(program, form, OPENCL, POINTER))


def launch(job: Nested) -> Function:
    aligned = c_kernels.alignments(job)
    units = None if aligned is None else [size for _, size in aligned]

    @cache
    def launcher(in_step: bool) -> Function:
        form, threads, words = c_kernels.plan(job, in_step=in_step)
        source, outputs = _source(job.program, form), len(job.program.outputs)
        return launches.launcher(source, words, (1, threads), outputs, units)

    def run(params: Sequence[Any], *operands: Any) -> None:
        launcher(not devices.queue().device.type & cl.device_type.CPU)(params, *operands)

    return run


_SEARCH = """
// The first place from `low` to `high` in an order whose key is not below `key`.
static inline long search(global char *keys, global char *order, long low, long high, long key) {
  while (low < high) {
    const long middle = low + (high - low) / 2;
    if (LOAD(long, keys + 8 * LOAD(long, order + 8 * middle)) < key) low = middle + 1;
    else high = middle;
  }
  return low;
}
"""
_START = "  if (thread < words[0]) STORE(long, order + 8 * thread, thread);\n"
# Each element of a sorted run finds its place in the merge with the neighbouring run.
_MERGE = """\
  const long count = words[0], at = thread;
  if (at >= count) return;
  const long own = at / width * width, other = min(own ^ width, count);
  const long item = LOAD(long, order + 8 * at), key = LOAD(long, keys + 8 * item) + (other < own);
  const long before = search(keys, order, other, min(other + width, count), key) - other;
  STORE(long, merged + 8 * (min(own, other) + at - own + before), item);
"""
_BINS = """\
  if (thread > words[1]) return;
  STORE(long, starts + 8 * thread, search(keys, order, 0, words[0], thread));
"""


def sorter(count: int, bins: int) -> Function:
    def kernel(body: str, threads: int, arrays: str, *params: str) -> Function:
        pointers = [POINTER + name for name in arrays.split()]
        source = launches.source_of(_SEARCH, [*pointers, *params], body)
        return launches.launcher(
            source, [count, bins], (1, max(threads, 1)), 1, [8] * len(pointers)
        )

    start = kernel(_START, count, "order")
    merge = kernel(_MERGE, count, "keys order merged", "long width")
    find = kernel(_BINS, bins + 1, "keys order starts")
    passes = max(count - 1, 0).bit_length()

    def run(params: None, keys: Any, order: Any, starts: Any) -> None:
        spare = devices.empty(order.shape, order.dtype)
        source, target = (spare, order) if passes % 2 else (order, spare)
        start((), source)
        for step in range(passes):
            merge([np.int64(1 << step)], keys, source, target)
            source, target = target, source
        find((), keys, order, starts)

    return run
