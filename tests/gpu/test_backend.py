"""Transfers, devices, streams and errors. `test_on_the_host.py` runs these without a GPU too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsmith
from opsmith_runtime import DeviceError, KernelError, backends, dtypes
from opsmith_runtime.devices import to_device
from opsmith_runtime.dispatch.fused import fused

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cupy")]

X = np.arange(12, dtype="float32")

double = fused("x + x", "x")


@pytest.mark.parametrize(
    "x",
    [X.astype(">f4"), X.reshape(3, 4).T[::-1], X[:0], np.array(-0.0), np.array(complex(0, -0.0))],
    ids=["byte-swapped", "strided", "empty", "negative zero", "complex zero"],
)
def test_an_array_comes_back_as_it_went(cupy, x):
    there = to_device(x, "gpu")
    back = to_device(there, "cpu")
    assert (type(there), type(back), back.shape) == (cupy.ndarray, np.ndarray, x.shape)
    assert back.tobytes() == x.astype(x.dtype.newbyteorder("=")).tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "complex64", "complex128"])
def test_a_negative_zero_needs_no_upload(cupy, monkeypatch, dtype):
    x = np.array(-np.zeros((), dtypes.named(dtype)))
    monkeypatch.setattr(cupy, "array", None)
    there = to_device(x, "gpu")
    assert (there.shape, there.dtype, there.get().tobytes()) == ((), x.dtype, x.tobytes())


def test_host_and_device_arrays_do_not_mix():
    with pytest.raises(DeviceError, match="x is on gpu:0 and y is on cpu"):
        fused("x + y", "x", "y")(to_device(X, "gpu"), X)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_promotion_keeps_subnormals(dtype):
    x = np.array([[1e-39, 1], [2, -1e-40]]).astype(dtypes.named(dtype))
    wide = backends.named("gpu").copy(to_device(x, "gpu").T, np.dtype("float64"))
    assert wide.flags.c_contiguous
    assert wide.get().tolist() == x.T.astype("float64").tolist()


def test_overlap_is_judged_by_address():
    x, overlap = to_device(X, "gpu"), backends.named("gpu").may_overlap
    assert overlap(x[:6], x[5:])
    assert overlap(x[::-1][:7], x[:6])
    assert not overlap(x[:6], x[6:])
    assert not overlap(x, x[3:3])


def test_a_call_runs_on_its_inputs_device(cupy, second_device):
    with second_device:
        x = to_device(X, "gpu")
    for each in (x, to_device(X, "gpu"), x):
        result = double(each)
        assert result.device.id == each.device.id
        assert to_device(result, "cpu").tolist() == (2 * X).tolist()
        assert cupy.cuda.runtime.getDevice() == 0
    with pytest.raises(DeviceError, match="x is on gpu:1 and out is on gpu:0"):
        double(x, out=to_device(X, "gpu"))


def test_threads_share_a_first_call():
    triple, x = fused("x + x + x", "x"), to_device(X, "gpu")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(triple, [x] * 8))
    assert all(result.get().tolist() == (3 * X).tolist() for result in results)


def test_a_compile_failure_names_the_op(monkeypatch):
    from opsmith_runtime.backends.gpu import source

    monkeypatch.setattr(source, "elementwise", lambda program, form: "#error out of order")
    with pytest.raises(KernelError, match=r"(?s)^fused\('x - 71'\): .*compile.*out of order"):
        fused("x - 71", "x")(to_device(X, "gpu"))


def test_a_launch_failure_names_the_op(cupy, stand_in, monkeypatch):
    def refuse(*arguments):
        raise cupy.cuda.driver.CUDADriverError("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")

    x = to_device(X, "gpu")
    double(x)
    monkeypatch.setattr(cupy.cuda.Function, "__call__", refuse)
    with pytest.raises(KernelError, match=r"^fused\('x \+ x'\): .*OUT_OF_RESOURCES"):
        double(x)


def test_a_warm_call_is_one_launch_and_nothing_else(cupy, stand_in):
    x = to_device(X, "gpu")
    double(x)
    cupy.cuda.events.clear()
    double(x)
    double(x[1:], out=x[1:])
    assert cupy.cuda.events == {"launch": 2}


@pytest.mark.parametrize(("other", "expected"), [(X + 0j, True), (X + 1j, False), (X, True)])
def test_complex_arrays_are_compared_in_one_launch(cupy, stand_in, other, expected):
    x, y = to_device(X + 0j, "gpu"), to_device(other, "gpu")
    assert opsmith.equal_all(x, y).item() is expected
    cupy.cuda.events.clear()
    opsmith.equal_all(x, y)
    assert cupy.cuda.events == {"launch": 1}


def test_a_compiled_kernel_is_found_on_disk(cupy, stand_in):
    from opsmith_runtime.backends.gpu import compiler, launches

    x = to_device(X, "gpu")
    double(x)
    launches._functions.cache_clear()
    compiler._module.cache_clear()
    cupy.cuda.events.clear()
    fused("x + x", "x")(x)
    assert cupy.cuda.events == {"load": 1, "launch": 1}


def test_a_warm_call_can_be_captured_on_the_current_stream(cupy, hardware):
    add = fused("x + y", "x", "y")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = to_device(X, "gpu")
        add(x, 1.0, out=x)
        stream.begin_capture()
        add(x, 1.0, out=x)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert x.get().tolist() == (X + 3).tolist()


def test_complex_subnormals_are_not_taken_for_zero(cupy):
    x, y = (opsmith.to_device(np.complex64([a, 1]), "gpu") for a in (1e-40j, 2e-40j))
    assert opsmith.equal(x, y).tolist() == [False, True]
    assert opsmith.not_equal(x, y).tolist() == [True, False]
