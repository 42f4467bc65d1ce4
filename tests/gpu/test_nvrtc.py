"""What the real compiler, called through the real CuPy, makes of the kernels. No GPU is needed."""

import itertools
import re

import numpy as np
import pytest
from tests.gpu.formulas import REAL, conversions, primitive_calls, program_of

import opsmith
from opsmith_runtime import KernelError, dtypes
from opsmith_runtime.backends.gpu import loops, source
from opsmith_runtime.backends.protocol import Elementwise
from opsmith_runtime.formula import c_source
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.formula.primitives import PRIMITIVES

cupy = pytest.importorskip("cupy")

from tests.gpu.recording import sources_of  # noqa: E402

from opsmith_runtime.backends.gpu import compiler  # noqa: E402

CUBIN = b"\x7fELF"

# A shape, and each input's strides in elements.
CONTIGUOUS = (64, 32), [(32, 1), (32, 1)]
ROW = (64, 32), [(32, 1), (0, 1)]
TRANSPOSED = (64, 32), [(1, 64), (32, 1)]
HUGE = (2**26, 32), [(32, 1), (1, 0)]


def loop_and_source(program, layout=CONTIGUOUS):
    shape, inputs = layout
    steps = list(itertools.islice(itertools.cycle(inputs), len(program.inputs)))
    steps += [(shape[1], 1)] * len(program.outputs)
    stored = [*program.inputs, *(node.dtype for node in program.outputs)]
    strides = [
        tuple(step * dtypes.itemsize(dtype) for step in each)
        for each, dtype in zip(steps, stored, strict=True)
    ]
    loop = loops.plan(Elementwise(program, shape, strides))
    return loop, source.elementwise(lower(program, "c"), loop.form)


def ptx(formula, dtype, layout=CONTIGUOUS):
    _, text = loop_and_source(program_of([formula], dtype, "xy"), layout)
    return compiler.build(text, "compute_90").decode()


@pytest.mark.parametrize("dtype", REAL)
def test_every_primitive_and_conversion_compiles(dtype):
    program = lower(
        program_of([*primitive_calls(dtype).values(), *conversions().values()], dtype), "c"
    )
    # The shared loop would hold several copies of this long function.
    outputs = [
        f"({source.CUDA.stored(node.dtype)} *)(y + {at})" for at, node in enumerate(program.outputs)
    ]
    text = f"""
        #include "elementwise.cuh"
        {c_source.function("formula", program, source.CUDA)}
        extern "C" __global__ void once({source.CUDA.stored(dtype)} *x, double *y) {{
          formula(x[0], x[1], x[2], {", ".join(outputs)});
        }}"""
    assert compiler.build(text, "sm_90").startswith(CUBIN)


def real_dtypes(schema):
    kernels = [k for k in schema.kernels if k.backend == "gpu" and k.is_formula]
    return [dtype for kernel in kernels for dtype in kernel.dtypes if dtype in REAL]


def compile_standard_op(name, dtype, shape, **layout):
    """Forward and backward, for each choice of its attrs."""
    choices = {a.name: a.choices for a in opsmith.registry.ops[name].attrs if a.choices}
    for chosen in itertools.product(*choices.values()):
        sources = sources_of(
            name, dtype, shape, **layout, **dict(zip(choices, chosen, strict=True))
        )
        assert sources
        for text in sources:
            assert compiler.build(text, "sm_90").startswith(CUBIN)


each_formula_op = pytest.mark.parametrize(
    "name", [name for name, schema in opsmith.registry.ops.items() if real_dtypes(schema)]
)


@each_formula_op
def test_a_standard_op_compiles(name):
    known = real_dtypes(opsmith.registry.ops[name])
    compile_standard_op(name, "bfloat16" if "bfloat16" in known else known[-1], (16, 256))


@pytest.mark.slow
@each_formula_op
def test_a_standard_op_compiles_for_every_dtype(name):
    for dtype in real_dtypes(opsmith.registry.ops[name]):
        compile_standard_op(name, dtype, (16, 1024))


@pytest.mark.slow
@each_formula_op
def test_a_standard_op_compiles_for_every_loop(name):
    if "float32" not in real_dtypes(opsmith.registry.ops[name]):
        pytest.skip("the loops are tried in floats")
    compile_standard_op(name, "float32", (4096, 512), order=(1, 0))
    compile_standard_op(name, "float16", (2**16, 2**16), grain="elements")
    compile_standard_op(name, "float64", (1001, 3), grain="bytes")


@pytest.mark.parametrize(
    ("name", "dtype", "length"),
    [
        ("softmax", "float32", 1024),
        ("softmax", "float16", 2**16),
        ("layer_norm", "float32", 4096),
        ("layer_norm", "bfloat16", 8192),
    ],
)
def test_contiguous_rows_move_16_bytes_at_a_time_and_spill_nothing(
    monkeypatch, name, dtype, length
):
    forward, backward, *_ = sources_of(name, dtype, (4096, length))
    for text in (forward, backward):
        code = compiler.build(text, "compute_90").decode()
        loads = set(re.findall(r"ld\.global\S*", code))
        assert loads
        assert all(re.search(r"global\.(v4\.[a-z]32|v2\.[a-z]64|[a-z]64)", load) for load in loads)
        assert re.search(r"st\.global\.(v4\.[a-z]32|v2\.[a-z]64)", code)
        assert not re.search(r"\.local|\b(atom|red)\.", code)
    # It is the assembler that runs out of registers.
    strict = ("--ptxas-options=--warn-on-spills", "--ptxas-options=--warning-as-error")
    monkeypatch.setattr(compiler, "_OPTIONS", (*compiler._OPTIONS, *strict))
    for text in (forward, backward):
        compiler.build(text, "sm_90")


def test_a_float32_sum_converts_one_value_in_eight():
    code = compiler.build(sources_of("sum", "float32", (4096, 2**16), axis=1)[0], "compute_90")
    assert code.count(b"ld.global.v4") == 2 * code.count(b"cvt.f64.f32") > 0


def test_no_primitive_is_left_out_of_the_calls():
    covered = {name for dtype in ("int8", "float32") for name in primitive_calls(dtype)}
    assert covered == {name for name in PRIMITIVES if not name.startswith("_")}


def test_float32_functions_are_not_computed_in_float64():
    spellings = {p.spelling("c", "f") for p in PRIMITIVES.values() if p.rule != "compare"}
    checks = [
        f"static_assert(sizeof({text.format(x='1.f', y='1.f', c='true')}) == 4);"
        for text in spellings
        if text and re.match(r"\w+\(", text) and not text.startswith(("integer", "joined"))
    ]
    assert len(checks) > 25
    compiler.build("__device__ void check() {" + "\n".join(checks) + "}", "compute_90")


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("layout", [CONTIGUOUS, ROW], ids=["contiguous", "row"])
def test_memory_moves_16_bytes_at_a_time(dtype, layout):
    code = ptx("x * y", dtype, layout)
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global\.(v4\.[a-z]32|v2\.[a-z]64)", code)
    # Nothing is spilled, and nothing is read as if no output could be it.
    assert not re.search(r"\.local|ld\.global\.nc", code)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_bytewise_loop_survives_optimisation(dtype):
    code = ptx("x * y", dtype)
    assert len(re.findall(r"ld\.global\.[ub]8", code)) == 2 * dtypes.itemsize(dtype)
    assert len(re.findall(r"st\.global\.[ub]8", code)) == dtypes.itemsize(dtype)


@pytest.mark.parametrize("dtype", dtypes.FLOATING)
def test_arithmetic_is_neither_contracted_nor_flushed_nor_approximate(dtype):
    code = ptx("where(x < y, x * y + x, sqrt(x) / y)", dtype)
    assert not re.search(r"\bfma\.|\bmad\S*\.f\d|\.ftz|\.approx|div\.full", code)
    # The assembler may fuse those that name no rounding.
    assert not re.search(r"\b(mul|add)\.f\d", code)


def test_the_strided_loop_does_not_divide():
    assert not re.search(r"\b(div|rem)\.|\.local", ptx("x + y", "float32", TRANSPOSED))


@pytest.mark.parametrize("layout", [CONTIGUOUS, ROW, TRANSPOSED, HUGE])
def test_the_layout_is_as_large_as_the_kernel_expects(layout):
    loop, text = loop_and_source(program_of(["x + y"], "float32", "xy"), layout)
    size = re.search(r"_param_3\[(\d+)\]", compiler.build(text, "compute_90").decode())[1]
    assert int(size) == loop.layout.nbytes
    assert np.size(loop.layout) == 1


def test_half_floats_compile_for_the_oldest_gpu():
    program = program_of(["astype(x, 'bfloat16')", "astype(x, 'float16')"], "float64", "x")
    oldest = compiler.architecture(min(cupy.cuda.nvrtc.getSupportedArchs()))
    assert compiler.build(loop_and_source(program)[1], oldest).startswith(CUBIN)


def test_a_gpu_that_the_compiler_does_not_know():
    newest = max(cupy.cuda.nvrtc.getSupportedArchs())
    assert compiler.architecture(90) == "sm_90"
    assert compiler.architecture(newest + 10) == f"compute_{newest}"
    with pytest.raises(KernelError, match="sm_30"):
        compiler.architecture(30)


def test_a_compile_failure_carries_the_log():
    with pytest.raises(KernelError, match="out of order"):
        compiler.build("#error out of order", "sm_90")
