"""What only a real second device shows: placement, layouts, fallback, `out=` and failures."""

import doctest
import gc
import json
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from pyopencl.tools import SVMAllocator
from tests.arrays import assert_all_same, assert_same, drawn

import opsmith
from opsmith import AttrError, DeviceError, DTypeError, FallbackWarning, KernelError, to_device
from opsmith_codegen.cli import main
from opsmith_opencl import backend as module
from opsmith_opencl import devices, launches
from opsmith_runtime import blocks
from opsmith_runtime.meta import Meta
from tests import processes

X = np.arange(24, dtype="float32").reshape(2, 3, 4) - 7
LINES = (Path(processes.__file__).parent / "cases" / "paddle.jsonl").read_text().splitlines()

quietly = pytest.mark.filterwarnings("ignore::opsmith_runtime.FallbackWarning")


def there(array):
    return to_device(array, "opencl")


def back(array):
    assert type(array) is cl.array.Array
    return to_device(array, "cpu")


def test_the_readmes_example_works():
    page = Path(__file__).parents[1] / "README.md"
    assert doctest.testfile(str(page), module_relative=False) == (0, 5)


def test_inputs_on_two_devices_are_refused():
    with pytest.raises(DeviceError, match=r"add: x1 is on opencl:.* and x2 is on cpu"):
        opsmith.add(there(X), X)
    with pytest.raises(DeviceError, match="out is on cpu"):
        opsmith.relu(there(X), out=X.copy())
    assert_same(back(opsmith.add(there(X), np.float32(2))), X + 2)


def test_an_array_stays_on_its_own_queue():
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    x = cl.array.to_device(queue, X)
    for result in (opsmith.relu(x), opsmith.split(x, 2)[0], to_device(X, queue)):
        assert result.queue == queue
    assert_same((opsmith.sum(x, 1) + 1).get(), X.sum(1) + 1)
    with pytest.raises(DeviceError, match="x1 is on opencl"):
        opsmith.add(x, there(X))
    with pytest.raises(DeviceError, match="no queue"):
        opsmith.relu(x.with_queue(None))


@quietly
def test_array_attrs_are_read_where_they_lie():
    assert_all_same(opsmith.split(X, there([1, 2]), axis=there([1])), np.split(X, [1], 1))
    assert_same(back(opsmith.arange(there([2]), there(np.array(8)), 3)), np.int64([2, 5]))
    assert_same(opsmith.arange(there([3]), device="cpu"), np.arange(3))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32", "int64"])
@pytest.mark.parametrize("axis", [0, 1, -1, -3])
def test_unstack_is_native_and_takes_any_layout(dtype, axis):
    x = drawn((5, 3, 140), dtype)
    for view in (lambda a: a, lambda a: a.T, lambda a: a[1:, ::-1, ::2]):
        found = opsmith.unstack(view(there(x)), axis)
        assert_all_same(list(map(back, found)), np.unstack(view(x), axis=axis))


def test_the_registry_lists_native_and_formula_kernels():
    def registered(op):
        return {key.dtype for key in opsmith.registry.kernels(op) if key.backend == "opencl"}

    assert registered("unstack") == {"float16", "float32", "int32", "int64"}
    assert registered("swiglu") == {"float16", "bfloat16", "float32", "float64"}
    assert not registered("sort")


def test_anything_else_falls_back_with_one_warning_for_each_op():
    script = """
        import warnings, numpy as np, opsmith
        x = opsmith.to_device(np.int8([[3, 1], [2, 4]]), "opencl")
        z = opsmith.to_device(np.complex64([1j]), "opencl")
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(2):
                results = opsmith.unstack(x)[1], opsmith.sort(x)[0], opsmith.square(z)
        print(*(each.get() for each in results), *(str(w.message).split()[0] for w in caught))
    """
    assert processes.run(script) == "[2 4] [1 3] [-1.+0.j] unstack sort square"


def test_out_may_overlap_an_input_in_any_way():
    square = drawn((70, 70), "float32")
    x = there(square)
    assert opsmith.add(x, x.T, out=x) is x
    assert_same(back(x), square + square.T)
    row = there(square[0])
    opsmith.negative(row[:-1], out=row[1:])
    assert_same(back(row)[1:], -square[0, :-1])
    x = there(square)
    opsmith.unstack(x[:2], out=[x[1], x[0]])
    assert_same(back(x)[:2], square[1::-1])
    with pytest.raises(AttrError, match="overlap"):
        opsmith.unstack(x[:2, :5], out=[row[:5], row[4:9]])


def test_sub_buffers_of_one_buffer_overlap():
    x = cl.array.to_device(there(X).queue, np.arange(4096, dtype="float32"))
    part = cl.array.Array(x.queue, (3072,), x.dtype, data=x.base_data.get_sub_region(4096, 12288))
    opsmith.negative(x[:3072], out=part)
    assert_same(back(x)[1024:], -np.arange(3072, dtype="float32"))


def test_a_misaligned_array():
    raw = there(np.frombuffer(b"\0" + X.tobytes(), "uint8"))
    x = cl.array.Array(raw.queue, X.shape, X.dtype, data=raw.base_data, offset=1)
    assert_same(back(opsmith.relu(x)), np.maximum(X, 0))
    assert_same(back(opsmith.sum(x, 2)), X.sum(2))


def test_a_device_without_float64_falls_back(generate, monkeypatch):
    monkeypatch.setattr(module, "has_float64", lambda device: False)
    ops = generate("- {name: twice, inputs: [x], dtypes: [floating], formula: 2 * x}")
    assert_same(back(ops.twice(there(X))), 2 * X)
    with pytest.warns(FallbackWarning, match="twice has no opencl kernel"):
        assert_same(back(ops.twice(there(X.astype(float)))), 2 * X.astype(float))


def test_a_failure_names_the_op_the_call_and_the_status(generate, monkeypatch):
    x = there(X)
    ops = generate("- {name: odd, inputs: [x], dtypes: [floating], formula: x * 37 + 5}")
    monkeypatch.setattr(launches, "_prelude", lambda: "#error out of order\n")
    with pytest.raises(KernelError, match=r"odd: clBuildProgram .* BUILD_PROGRAM_FAILURE \(-11\)"):
        ops.odd(x)
    with pytest.raises(KernelError, match=r"odd: .* INVALID_BUFFER_SIZE \(-61\)"):
        ops.odd(cl.array.Array(x.queue, (2**50,), x.dtype, data=x.base_data, strides=(0,)))


def test_no_device_gives_a_clear_error_and_harms_nothing():
    script = """
        import opsmith
        try:
            opsmith.to_device([1], "opencl")
        except opsmith.DeviceError as error:
            print(opsmith.relu([-1, 2]), error)
    """
    assert processes.run(script, PYOPENCL_CTX="no such").startswith("[0 2] to_device: OpenCL finds")


def test_strings_are_refused():
    with pytest.raises(DTypeError, match="opencl has no arrays of dtype string"):
        there(np.array(["a"]))


def test_an_unused_plug_in_is_never_looked_for():
    script = """
        import sys, numpy as np, opsmith
        opsmith.vjp.softmax([1.0, 2.0])[1]([1.0, 0.0]), opsmith.split(opsmith.arange(4), [1, 3])
        print([m for m in sys.modules if "opencl" in m or m == "importlib.metadata"])
    """
    assert processes.run(script) == "[]"


def test_an_array_of_pyopencls_own_loads_the_backend():
    script = """
        import numpy as np, opsmith, pyopencl as cl, pyopencl.array
        queue = cl.CommandQueue(cl.create_some_context(interactive=False))
        print(opsmith.relu(cl.array.to_device(queue, np.float32([-1, 2]))).get())
    """
    assert processes.run(script) == "[0. 2.]"


def test_threads_share_a_kernel():
    def work(number):
        x = there(np.full(1000, number, "float32"))
        return all((back(opsmith.add(x, x)) == 2 * number).all() for _ in range(50))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def decoded(value, place):
    if isinstance(value, dict):
        data = [float(item) if isinstance(item, str) else item for item in value["data"]]
        return place(np.array(data, value["dtype"]).reshape(value["shape"]))
    return [decoded(item, place) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("case", [*map(json.loads, LINES)], ids=lambda case: case["id"])
def test_paddles_cases(case):
    op, args = getattr(opsmith, case["op"]), decoded(case["args"], there)
    kwargs = {name: decoded(value, there) for name, value in case["kwargs"].items()}
    kwargs |= {"device": "opencl"} if case["op"] == "arange" else {}
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        if case.get("error"):
            with pytest.raises((opsmith.ShapeError, AttrError, DTypeError)):
                op(*args, **kwargs)
            return
        results, expected = op(*args, **kwargs), decoded(case["expect"], np.asarray)
    if not isinstance(expected, list):
        results, expected = [results], [expected]
    assert_all_same(list(map(back, results)), expected)


def test_queues_that_are_out_of_use_keep_no_memory():
    def pools():
        gc.collect()
        return sum(each() is not None for each in seen)

    class Pool(devices.MemoryPool):
        def __init__(self, allocator):
            super().__init__(allocator)
            seen.append(weakref.ref(self))

    seen, context = [], there(X).context
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "MemoryPool", Pool)
        for _ in range(40):
            opsmith.relu(to_device(X, cl.CommandQueue(context))).get()
    assert pools() == 16


def test_an_out_of_order_queue_is_refused_with_out_too():
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    x = cl.array.to_device(cl.CommandQueue(there(X).context, properties=unordered), X)
    for out in (None, x):
        with pytest.raises(DeviceError, match="in order"):
            opsmith.relu(x, out=out)


def test_a_part_of_shared_virtual_memory_comes_back():
    queue = there(X).queue
    x = cl.array.to_device(queue, X, allocator=SVMAllocator(queue.context, queue=queue))
    for view in (lambda a: a, lambda a: a[0], lambda a: a[1]):
        assert_same(back(view(x)), view(X))


def test_bodies_can_use_the_blocks():
    x, whole = there(X), Meta(X.shape, X.dtype)
    for sizes in ([1, 0, 3], [4]):
        pieces = blocks.cut(x, -1, [Meta((2, 3, size), X.dtype) for size in sizes])
        assert_all_same(list(map(back, pieces)), np.split(X, np.cumsum(sizes)[:-1], -1))
        assert_same(back(blocks.join(pieces, -1, whole)), X)
    assert_same(back(blocks.join(blocks.cut(x, 1, [Meta((2, 4), X.dtype)] * 3), 1, whole)), X)
    assert_same(back(blocks.gather(x, there([2, 0]), 1)), X[:, [2, 0]])
    assert_same(back(blocks.gather_along(x, there(np.ones((2, 1, 4), int)), 1)), X[:, 1:2])
    assert_same(back(blocks.scan("sum", x, 1, whole)), X.cumsum(1))
    assert np.signbit(back(blocks.filled(there(X), -0.0))).all()
    blocks.assign(x, x[0, ::-1, :1])
    assert_same(back(x), np.broadcast_to(X[0, ::-1, :1], X.shape))


def test_warm_compiles_the_native_kernels(capsys, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    monkeypatch.setattr("sys.path", sys.path[:])
    assert main(["warm", "--dtype", "float32"]) == 0
    assert capsys.readouterr().out.startswith("2 kernel(s)")
