"""Reductions and gradients against NumPy in float64. `test_on_the_host.py` also runs them."""

import math

import numpy as np
import pytest
from ml_dtypes import finfo

import opsmith
from opsmith_runtime import AttrError, backends
from opsmith_runtime.devices import to_device
from opsmith_runtime.dispatch.fused import fused
from opsmith_runtime.dtypes import named

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cupy")]


def gpu(array):
    return to_device(array, "gpu")


def normal(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(named(dtype))


def wide(array):
    return to_device(array, "cpu").astype("float64")


def softmax(x, axis=-1):
    e = np.exp(wide(x) - wide(x).max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def assert_close(result, expected):
    tolerance = float(finfo(result.dtype).eps) * (1 if result.dtype.itemsize == 2 else 16)
    assert result.shape == expected.shape
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(wide(result), expected, rtol=0, atol=tolerance * scale)


@pytest.fixture
def twice(cupy, monkeypatch):
    """Makes a call twice, with the stand-in's warps in each order, and wants the same bits."""

    def twice(function, *arguments):
        outcomes = []
        for backwards in (False, True):
            monkeypatch.setattr(cupy.cuda, "backwards", backwards, raising=False)
            result = function(*arguments)
            arrays = result if isinstance(result, tuple) else [result]
            outcomes.append([each.get().tobytes() for each in arrays if each is not None])
        assert outcomes[0] == outcomes[1]
        return result

    return twice


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        pytest.param((131, 3), 1, "float32", id="a thread"),
        pytest.param((37, 104), 1, "float16", id="part of a warp"),
        pytest.param((5, 1000), 1, "bfloat16", id="two warps"),
        pytest.param((3, 2001), 1, "float64", id="a block"),
        pytest.param((1, 20003), 1, "float32", id="too long to hold"),
        pytest.param((3, 70, 45), 1, "float32", id="across"),
    ],
)
def test_softmax_by_each_kind_of_team(twice, shape, axis, dtype):
    x = normal(shape, dtype)
    assert_close(twice(opsmith.softmax, gpu(x), axis), softmax(x, axis))


def test_every_tail_of_a_pack_and_nothing_past_it(twice):
    for length in (249, 250, 251):
        x, room = normal((3, 256)), gpu(np.full((3, 256), 7, "float32"))
        opsmith.softmax(gpu(x)[:, :length], out=room[:, :length])
        assert_close(room[:, :length], softmax(x[:, :length]))
        assert (room.get()[:, length:] == 7).all()
        assert_close(twice(opsmith.softmax, gpu(x[0, :length])), softmax(x[0, :length]))


@pytest.mark.parametrize("start", [4, 1], ids=["by an element", "by a byte"])
def test_a_misaligned_view_gives_the_same_bits_in_place(cupy, start):
    x = normal((3, 256))[:, :251]
    raw = np.zeros(start + 2 * 1024 + 251 * 4, "uint8")
    np.ndarray(x.shape, x.dtype, raw, start, x.strides)[:] = x
    memory = gpu(raw)
    view = cupy.ndarray(x.shape, x.dtype, memory.data + start, x.strides)
    expected = opsmith.softmax(gpu(x[0]))
    assert opsmith.softmax(view, out=view) is view
    # CuPy's own kernels fault on a misaligned array, so it comes back as bytes.
    result = np.ndarray(x.shape, x.dtype, memory.get(), start, x.strides)
    assert_close(result, softmax(x))
    assert result[0].tobytes() == expected.get().tobytes()


SUMS = {
    "all": ((100_003,), lambda x: x, None),
    "columns": ((1100, 37), lambda x: x, 0),
    "reversed and stepped": ((6, 21, 24), lambda x: x[::-1, ::2, ::-3], (0, 2)),
    "several loops of packs": ((6, 5, 3, 24), lambda x: x[:, :4, :2, :20], (0, 3)),
    "segments of the outer loop": ((5, 9000), lambda x: x[:, :8400], None),
    "segments of the inner loop": ((2, 20004), lambda x: x[:, :20000], None),
    "empty rows": ((5, 0), lambda x: x, 1),
    "no rows": ((0, 5), lambda x: x, 1),
}


@pytest.mark.parametrize(("shape", "view", "axis"), SUMS.values(), ids=SUMS)
def test_a_sum_takes_each_element_once(twice, shape, view, axis):
    x = np.random.default_rng(0).integers(1, 99, shape).astype("float32")
    result = twice(opsmith.sum, view(gpu(x)), axis)
    np.testing.assert_array_equal(result.get(), wide(view(x)).sum(axis))


def test_the_last_segments_may_be_short_or_empty(twice, monkeypatch):
    monkeypatch.setattr(backends.named("gpu"), "segments", lambda rows, length, across: 7)
    x = -np.arange(1, 28, dtype="int8").reshape(3, 9)
    assert twice(fused("max(x)", "x", reduce=(1,)), gpu(x)).get().tolist() == [-1, -10, -19]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_sum_keeps_its_accuracy(dtype):
    x = np.full(100_003, 0.1, dtype)
    exact = math.fsum(x.tolist())
    assert abs(float(opsmith.sum(gpu(x))) - exact) <= 2 * np.finfo(dtype).eps * exact
    x[77] = np.inf
    assert float(opsmith.sum(gpu(x))) == np.inf


def test_nan_passes_through_max_and_min_from_any_position(twice):
    x = normal((40, 600))
    x[np.arange(39), np.linspace(0, 599, 39).astype(int)] = np.nan
    spread = twice(fused("max(x) - min(x)", "x", reduce=(1,)), gpu(x))
    np.testing.assert_array_equal(spread.get(), np.ptp(x, 1))


def test_scalars_and_broadcast_operands(twice):
    x, y = normal((9, 2, 40)), normal((9, 2, 1), seed=1)
    result = twice(fused("sum(x * y + z)", "x", "y", "z", reduce=(1, 2)), gpu(x), gpu(y), 0.5)
    assert_close(result, (wide(x) * y + 0.5).sum((1, 2)))


def test_offsets_past_32_bits(cupy):
    step, x = 2**28 + 1, np.arange(45, dtype="int8").reshape(9, 5)
    far = cupy.ndarray(x.shape, x.dtype, cupy.cuda.alloc(8 * step + 9), (step, 2))
    far[...] = gpu(x)
    assert opsmith.sum(far[::-1], 0).get().tolist() == x.sum(0).tolist()


def test_equal_all_does_not_wait_for_the_device(cupy):
    x = normal(40_001)
    a, b, c = gpu(x), gpu(x), gpu(np.append(x[:-1], np.float32(9)))
    events = getattr(cupy.cuda, "events", {})
    events.clear()
    results = opsmith.equal_all(a, b), opsmith.equal_all(a, c)
    assert "synchronise" not in events
    assert list(map(bool, results)) == [True, False]


def test_outputs_may_interleave_but_not_overlap():
    x, room = gpu(normal(8)), gpu(np.zeros(16, "float32"))
    opsmith.split(x, 2, out=[room[0:8:2], room[1:8:2]])
    assert room.get()[:8].tolist() == x.get().reshape(2, 4).T.ravel().tolist()
    # These share half of an element each, and no element's address.
    shifted = room.view("uint8")[2:18].view("float32")
    for other in (room[3:7], shifted):
        with pytest.raises(AttrError, match="overlap"):
            opsmith.split(x, 2, out=[room[:4], other])


def test_the_gradient_of_softmax(twice):
    x, d = normal((5, 600)), normal((5, 600), seed=1)
    (dx,) = twice(opsmith.vjp.softmax(gpu(x))[1], gpu(d))
    y = softmax(x)
    assert_close(dx, y * (d - (y * d).sum(-1, keepdims=True)))


def norm_gradients(x, weight, d, eps, centred):
    x, weight, d = map(wide, (x, weight, d))
    x = x - centred * x.mean(-1, keepdims=True)
    scale = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + eps)
    unit, g = x * scale, d * weight
    dx = g - centred * g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)
    return dx * scale, (d * unit).sum(0), d.sum(0)


@pytest.mark.parametrize(
    ("shape", "groups"),
    [((131, 300), None), ((0, 300), None), ((107, 300), 3), ((21, 300), 0)],
    ids=["groups", "no rows", "long groups", "separate stages"],
)
def test_the_gradients_of_layer_norm(twice, monkeypatch, shape, groups):
    if groups is not None:
        monkeypatch.setattr(backends.named("gpu"), "groups", lambda rows, length, across: groups)
    x, d, weight = normal(shape), normal(shape, seed=1), normal(shape[1], seed=2)
    _, pullback = opsmith.vjp.layer_norm(gpu(x), gpu(weight), gpu(weight))
    expected = norm_gradients(x, weight, d, 1e-5, centred=True)
    for result, wanted in zip(twice(pullback, gpu(d)), expected, strict=True):
        assert_close(result, wanted)


def test_the_gradients_of_rms_norm(twice):
    x, d, weight = (normal(s, "float16", n) for n, s in enumerate([(140, 6), (140, 6), 6]))
    _, pullback = opsmith.vjp.rms_norm(gpu(x), gpu(weight))
    expected = norm_gradients(x, weight, d, 1e-6, centred=False)[:2]
    for result, wanted in zip(twice(pullback, gpu(d)), expected, strict=True):
        assert_close(result, wanted)


def test_the_gradients_of_a_broadcast_swiglu(twice):
    gate, up, d = normal((50, 36)), normal(36, seed=1), normal((50, 36), seed=2)
    dgate, dup = twice(opsmith.vjp.swiglu(gpu(gate), gpu(up))[1], gpu(d))
    s = 1 / (1 + np.exp(-wide(gate)))
    assert_close(dgate, s * (1 + gate * (1 - s)) * d * up)
    assert_close(dup, (s * gate * d).sum(0))
