"""Dispatch across devices, with a mock one for which no op has a kernel."""

import warnings

import numpy as np
import pytest
from tests.arrays import assert_all_same, assert_same

import opsmith
from opsmith import DeviceError, DTypeError, FallbackWarning, to_device
from opsmith_runtime import backends
from opsmith_runtime.backends.protocol import Backend

X = np.float32([[1, -2], [3, -4]])

quietly = pytest.mark.filterwarnings("ignore::opsmith_runtime.FallbackWarning")


class MockArray:
    """Like a real device's array, it does not turn into a NumPy one by itself."""

    def __init__(self, memory, device=0):
        self.memory, self.device = memory, device
        for name in ("shape", "dtype", "strides", "flags", "size", "ndim"):
            setattr(self, name, getattr(memory, name))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("no implicit transfer")


class MockBackend(Backend):
    name, array_type = "mock", MockArray

    def device_of(self, array):
        return array.device

    def from_host(self, array):
        return MockArray(array.copy())

    def to_host(self, array):
        return array.memory.copy()

    def address(self, array):
        return array.memory.ctypes.data

    def assign(self, destination, source):
        destination.memory[...] = source.memory

    def runs(self, program, device):
        return False

    def allocator(self, shape, dtype, strides):
        raise NotImplementedError

    def prepare(self, job):
        raise NotImplementedError


@pytest.fixture(autouse=True)
def mock_device(monkeypatch):
    backends.named("cpu")
    monkeypatch.setattr(backends, "_loaded", dict(backends._loaded))
    backends.register(MockBackend())


def there(array):
    return to_device(array, "mock")


def back(array):
    assert type(array) is MockArray
    return to_device(array, "cpu")


def test_to_device_goes_there_and_back():
    x = there(X)
    assert there(x) is x
    assert_same(back(x), X)


def test_an_op_warns_once_at_its_caller_when_it_falls_back(generate):
    package = generate("""
        defaults: {inputs: [x], dtypes: [floating], formula: -x}
        ops: [{name: first}, {name: second}]
    """)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for op in (package.first, package.second):
            for x in (X, X, X[0].astype("float64")):
                assert_same(back(op(there(x))), -x)
    assert [(w.category, w.filename) for w in caught] == [(FallbackWarning, __file__)] * 2
    assert "first has no mock kernel" in str(caught[0].message)


def test_a_fallback_can_be_made_an_error(generate):
    package = generate("- {name: f, inputs: [x], dtypes: [floating], formula: -x}")
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            with pytest.raises(FallbackWarning):
                package.f(there(X))


@quietly
def test_lists_of_inputs_and_outputs_fall_back():
    assert_all_same(list(map(back, opsmith.unstack(there(X), -1))), X.T)
    assert_same(back(opsmith.stack([there(X)] * 2, -1)), np.stack([X, X], -1))


@quietly
def test_a_fallback_fills_out():
    x = there(X)
    assert opsmith.relu(x, out=x) is x
    assert_same(back(x), np.maximum(X, 0))


def test_a_dtype_that_the_cpu_lacks_too_is_refused():
    with pytest.raises(DTypeError, match="cpu: int8"):
        opsmith.relu(there(X + 1j))


def test_a_kernel_for_another_device_does_not_serve_the_cpu(generate):
    package = generate("""
        - {name: f, inputs: [x], formula: -x, dtypes: [float32], backends: {cpu: {dtypes: [int8]}}}
    """)
    with pytest.raises(DTypeError, match="cpu: int8; gpu: float32"):
        package.f(X)


@quietly
@pytest.mark.parametrize("scalar", [0, 0.0, np.float32(0)], ids=repr)
def test_a_scalar_goes_with_any_device(scalar):
    assert_same(back(opsmith.less_than(scalar, there(X))), X > 0)


@pytest.mark.parametrize("other", [X, X.tolist(), np.array(0.0)], ids=["array", "list", "0-d"])
def test_inputs_on_two_devices_are_refused(other):
    with pytest.raises(DeviceError, match="x is on mock:0 and y is on cpu"):
        opsmith.less_than(there(X), other)


def test_a_list_on_two_devices_is_refused():
    with pytest.raises(DeviceError, match=r"concat: .*cpu.*mock"):
        opsmith.concat([X, there(X)])


@quietly
def test_two_devices_of_one_backend_are_refused_even_after_one():
    opsmith.less_than(there(X), there(X))
    with pytest.raises(DeviceError, match="mock:0 and y is on mock:1"):
        opsmith.less_than(there(X), MockArray(X, device=1))


def test_out_on_another_device_is_refused():
    with pytest.raises(DeviceError, match="out is on mock"):
        opsmith.relu(X, out=there(X))
    with pytest.raises(DeviceError, match="device is 'mock'"):
        opsmith.arange(2, device="mock", out=np.zeros(2, "int64"))


@quietly
def test_array_attrs_are_read_where_they_lie_and_leave_the_device_to_the_input():
    for sizes in (there([1, 1]), [there([1]), -1], there(2)):
        assert_all_same(opsmith.split(X, sizes, axis=there([1])), np.split(X, 2, 1))
    assert back(opsmith.split(there(X), np.array([2]), np.array(0))[0]).shape == (2, 2)


@quietly
def test_array_attrs_choose_the_device_when_nothing_else_does():
    stop = there([3])
    assert_same(back(opsmith.arange(np.array([1]), stop)), [1, 2])
    assert_same(opsmith.arange(1, stop, device="cpu"), [1, 2])
    assert_same(back(opsmith.arange(1, 3, device="mock")), [1, 2])
    stop.memory[0] = 4
    assert_same(back(opsmith.arange(np.array([1]), stop)), [1, 2, 3])


@quietly
def test_a_device_attr_takes_the_inputs_there():
    there = opsmith.astype(X, "int32", device="mock")
    assert_same(there.memory, X.astype("int32"))
    assert_same(opsmith.ones_like(there, device="cpu"), np.ones((2, 2), "int32"))
    assert type(opsmith.ones_like(there)) is type(opsmith.asarray([1], device="mock")) is MockArray
