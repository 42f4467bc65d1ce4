"""Launches nests, with a thread for each element of the outputs."""

from functools import cache, lru_cache
from typing import Any

import cupy

from opsmith_runtime import dtypes
from opsmith_runtime.backends import c_kernels
from opsmith_runtime.backends.gpu.compiler import Functions
from opsmith_runtime.backends.gpu.launches import launcher
from opsmith_runtime.backends.gpu.layouts import struct
from opsmith_runtime.backends.gpu.loops import THREADS
from opsmith_runtime.backends.gpu.source import CUDA
from opsmith_runtime.backends.protocol import Function, Nested
from opsmith_runtime.formula.graph import Program

ENTRY = "opsmith_nest"

_KERNEL = """\
#include "nests.cuh"

#define LOAD(type, address) load<type, {aligned}>(address)
#define STORE(type, address, value) store<type, {aligned}>(address, value)

{functions}
extern "C" __global__ void __launch_bounds__({threads}) {entry}(
    {parameters}) {{
  const unsigned long long thread = (unsigned long long)blockIdx.x * {threads} + threadIdx.x;
{body}}}
"""


def source(program: Program, form: c_kernels.Form, words: int, aligned: bool) -> str:
    functions, parameters, body = c_kernels.source(program, form, CUDA, "char *")
    return _KERNEL.format(
        aligned=str(aligned).lower(),
        functions=functions,
        threads=THREADS,
        entry=ENTRY,
        parameters=", ".join([*parameters, f"const Words<{words}> words"]),
        body=body,
    )


@lru_cache(maxsize=4096)
def _functions(program: Program, form: c_kernels.Form, words: int, aligned: bool) -> Functions:
    return Functions(source(program, form, words, aligned), ENTRY)


def launch(job: Nested) -> Function:
    form, threads, words = c_kernels.plan(job)
    layout, sizes = struct(words, dtypes.named("int64")), c_kernels.alignments(job)

    @cache
    def kernel(aligned: bool) -> Function:
        functions = _functions(job.program, form, len(words), aligned)
        return launcher(functions, -(-threads // THREADS), THREADS, layout)

    def run(params: tuple[Any, ...], *operands: Any) -> None:
        aligned = sizes is not None and not any(operands[at].data.ptr % size for at, size in sizes)
        kernel(aligned)(params, *operands)

    return run


def sort(params: None, keys: Any, order: Any, starts: Any) -> None:
    flat = keys.reshape(-1)
    order[...] = flat.argsort(kind="stable")
    starts[...] = flat[order].searchsorted(cupy.arange(starts.size))
