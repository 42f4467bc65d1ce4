"""The CUDA source of a kernel: a program's function, and an entry that hands it to the loop."""

from opsmith_runtime.backends.gpu.loops import THREADS, Form
from opsmith_runtime.formula import c_source
from opsmith_runtime.formula.graph import Program

ENTRY = "opsmith_elementwise"

CUDA = c_source.Dialect(
    {
        "bool": "bool",
        "int8": "signed char",
        "int16": "short",
        "int32": "int",
        "int64": "long long",
        "uint8": "unsigned char",
        "uint16": "unsigned short",
        "uint32": "unsigned",
        "uint64": "unsigned long long",
        "float16": "unsigned short",
        "bfloat16": "unsigned short",
        "float32": "float",
        "float64": "double",
        "complex64": "Complex<float>",
        "complex128": "Complex<double>",
    },
    "__device__ __forceinline__",
)

_KERNEL = """\
#include "elementwise.cuh"

{function}
extern "C" __global__ void __launch_bounds__({threads}) {entry}(
    {parameters}) {{
  for_each<formula, {threads}, {form.packs}, {form.width}>(
      {arguments});
}}
"""


def elementwise(program: Program, form: Form) -> str:
    """The entry takes a lowered program's inputs, outputs and params, and then the layout."""
    stored = [*program.inputs, *(node.dtype for node in (*program.outputs, *program.params()))]
    accesses = [*form.accesses, *["value"] * len(program.params())]
    parameters, operands, arrays = [], [], 0
    for at, (dtype, access) in enumerate(zip(stored, accesses, strict=True)):
        element, name = CUDA.stored(dtype), f"a{at}"
        if access == "value":
            parameters.append(f"{element} {name}")
            operands.append(f"Value<{element}>{{{name}}}")
            continue
        kind = "Input" if at < len(program.inputs) else "Output"
        repeats = ", true" if access == "repeats" else ""
        parameters.append(f"char *{name}")
        operands.append(f"{kind}<{element}{repeats}>{{{{{name}, {arrays}}}}}")
        arrays += 1
    index = CUDA.types[form.index_dtype]
    layout = f"Strided<{index}, {form.rank}, {arrays}>" if form.rank else f"Contiguous<{index}>"
    return _KERNEL.format(
        function=c_source.function("formula", program, CUDA),
        threads=THREADS,
        entry=ENTRY,
        form=form,
        parameters=", ".join([*parameters, f"const {layout} layout"]),
        arguments=",\n      ".join(["layout", *operands]),
    )
