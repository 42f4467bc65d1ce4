"""Cuts and joins against NumPy, on a GPU. `test_on_the_host.py` also runs them without one."""

import math

import numpy as np
import pytest

import opsmith
from opsmith_runtime import KernelError
from opsmith_runtime.backends.gpu import piece_loops
from opsmith_runtime.devices import to_device

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cupy")]

VIEWS = {
    "contiguous": lambda x: x,
    "reversed": lambda x: x[::-1, :, ::-1],
    "transposed": lambda x: x.transpose(2, 0, 1),
    "inset": lambda x: x[1:, :, 1:],
}


def noise(shape, dtype="float32", seed=0):
    """The same random bytes on the host and on the device."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    x = np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)
    return x, to_device(x, "gpu")


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert result.flags.c_contiguous
        assert result.base is None
        assert result.get().tobytes() == wanted.tobytes()


def check_split(x, there, sizes, axis):
    pieces = opsmith.split(there, sizes, axis)
    assert_same(pieces, np.split(x, np.cumsum(sizes)[:-1], axis))
    assert_same([opsmith.concat(pieces, axis)], [x])


def check_unstack(x, there, axis):
    slices = opsmith.unstack(there, axis)
    assert_same(slices, np.unstack(x, axis=axis))
    assert_same([opsmith.stack(slices, axis)], [x])


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("axis", range(3))
def test_a_view_is_cut_and_joined_again(view, axis):
    x, there = map(view, noise((7, 9, 13)))
    check_split(x, there, [0, 1, 0, x.shape[axis] - 3, 2, 0], axis)
    check_unstack(x, there, axis)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64", "complex128"])
def test_every_item_size(dtype):
    check_split(*noise((3, 347), dtype), [5, 341, 1], 1)


@pytest.mark.parametrize("axis", range(3))
def test_each_input_has_strides_of_its_own(cupy, axis):
    def views(xp, x):
        repeated = xp.broadcast_to(x[0, 0, :5], (5, 5, 5))
        return [x[:5, :5, :5], x[::-2, 5:, ::2].T, repeated, x[5:, 5:, 5:].copy()]

    x, there = noise((10, 10, 10))
    assert_same([opsmith.concat(views(cupy, there), axis)], [np.concatenate(views(np, x), axis)])
    assert_same([opsmith.stack(views(cupy, there), axis)], [np.stack(views(np, x), axis)])


@pytest.mark.parametrize("offset", [0, 1, 4, 8])
def test_one_plan_does_not_serve_another_alignment(cupy, offset):
    raw, raw_there = noise((offset + 4 * 520,), "uint8")
    x = raw[offset:].view("float32").reshape(2, 260)
    there = cupy.ndarray(x.shape, x.dtype, raw_there.data + offset)
    check_split(x, there, [4, 256], 1)
    assert_same([opsmith.concat([there, there], 1)], [np.concatenate([x, x], 1)])


def test_empty_wholes_and_0d_pieces():
    check_unstack(*noise((0, 10, 1)), 1)
    check_split(*noise((3, 0)), [0, 0], 1)
    check_unstack(*noise((3,)), 0)
    check_unstack(*noise((1,)), 0)
    assert opsmith.unstack(noise((0, 2))[1]) == ()


@pytest.mark.parametrize("count", [100, 900, 4100])
def test_many_pieces(count):
    sizes = [1 + number % 3 for number in range(count)]
    check_split(*noise((2, sum(sizes))), sizes, 1)
    check_unstack(*noise((2, count)), 1)


def test_64_bit_indices(monkeypatch):
    monkeypatch.setattr(piece_loops.layouts, "reach", lambda nest: 2**31)
    x, there = noise((11, 61))
    check_split(x[::-1], there[::-1], [7, 54], 1)
    check_unstack(x[::-1], there[::-1], 1)


@pytest.mark.parametrize("count", [2, 4100])
def test_a_warm_call_is_one_launch_and_nothing_else(cupy, stand_in, count):
    x = noise((2, count))[1][::-1]
    for _ in range(2):
        cupy.cuda.events.clear()
        opsmith.concat(opsmith.split(x, count, 1), 1)
        opsmith.stack(opsmith.unstack(x, 1), 1)
    assert cupy.cuda.events == {"launch": 4}


def test_only_a_table_that_needs_uploading_refuses_capture(cupy, stand_in, monkeypatch):
    x = noise((2, 4100))[1]
    monkeypatch.setattr(cupy.cuda.Stream, "is_capturing", lambda self: True)
    opsmith.unstack(x[:, :3900], 1)
    with pytest.raises(KernelError, match=r"^unstack: .*too many pieces to capture"):
        opsmith.unstack(x, 1)


def test_a_call_runs_on_its_inputs_device(second_device):
    with second_device:
        x, there = noise((2, 3))
    joined = opsmith.stack(opsmith.unstack(there, 1), 1)
    assert joined.device.id == 1
    assert to_device(joined, "cpu").tobytes() == x.tobytes()


@pytest.mark.parametrize("count", [2, 1000])
def test_a_warm_call_can_be_captured(cupy, hardware, count):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, there = noise((2, count))
        # This also leaves the pool with the memory that the capture needs.
        opsmith.stack(opsmith.unstack(there, 1), 1)
        stream.begin_capture()
        slices = opsmith.unstack(there, 1)
        joined = opsmith.stack(slices, 1)
        graph = stream.end_capture()
        there.set(x[::-1].copy())
        graph.launch()
        assert_same([joined], [x[::-1]])
