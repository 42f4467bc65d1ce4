import tracemalloc

import numpy as np
import pytest
from tests.arrays import FLOATS, assert_all_same, assert_same

import opsmith


@pytest.mark.parametrize("dtype", FLOATS)
def test_large_inputs_give_finite_gradients(dtype):
    x, ones = np.array([-60000, -1000, 1000, 60000], dtype), np.ones(4, dtype)
    slopes = {"sigmoid": [0, 0, 0, 0], "softplus": [0, 0, 1, 1], "silu": [0, 0, 1, 1]}
    for name, expected in {**slopes, "gelu": [0, 0, 1, 1]}.items():
        (dx,) = getattr(opsmith.vjp, name)(x)[1](ones)
        assert dx.dtype == x.dtype
        assert dx.tolist() == expected
    assert opsmith.vjp.logsumexp(x)[1](1.0)[0].tolist() == [0, 0, 0, 1]


def test_tied_extremes_share_the_gradient_evenly():
    x = np.array([[1.0, 3.0, 3.0], [2.0, 2.0, 2.0]])
    assert_same(opsmith.vjp.max(x, 1)[1]([1.0, 3.0])[0], np.array([[0, 0.5, 0.5], [1, 1, 1]]))
    assert_same(opsmith.vjp.min(x)[1](1.0)[0], np.array([[1.0, 0, 0], [0, 0, 0]]))


def test_relu_has_no_slope_at_zero():
    assert opsmith.vjp.relu(np.array([-1.0, 0.0, 1.0]))[1](np.ones(3))[0].tolist() == [0, 0, 1]


def test_the_gradient_of_a_product_allows_for_zeros():
    x = np.array([[2.0, 3.0, 4.0], [2.0, 0.0, 4.0], [0.0, 0.0, 4.0]])
    assert_same(
        opsmith.vjp.prod(x, 1)[1](np.ones(3))[0], np.array([[12.0, 8, 6], [0, 8, 0], [0, 0, 0]])
    )


def test_a_gradient_has_the_shape_and_the_dtype_of_its_input():
    gate, up = np.ones((4, 1, 3), "float16"), np.ones((5, 1), "float64")
    out, pullback = opsmith.vjp.swiglu(gate, up)
    dgate, dup = pullback(np.ones_like(out))
    assert (dgate.shape, dgate.dtype, dup.shape, dup.dtype) == (gate.shape, "f2", up.shape, "f8")
    np.testing.assert_allclose(dup, 12 / (1 + np.exp(-1)))


def test_integer_and_absent_inputs_get_none():
    x = np.ones((2, 3))
    assert opsmith.vjp.swiglu(np.arange(3), x)[1](x)[0] is None
    assert opsmith.vjp.swiglu(x, 2)[1](x)[1] is None
    assert opsmith.vjp.layer_norm(x, None, np.ones(3))[1](x)[1] is None
    assert opsmith.vjp.sum(np.arange(3))[1](1) == (None,)
    assert opsmith.vjp.concat([np.arange(2), np.ones(1)])[1](np.ones(3))[0][0] is None


def test_an_outputs_gradient_may_be_none():
    x, seed = np.random.default_rng(0).standard_normal((2, 4, 6))
    _, pullback = opsmith.vjp.add_rms_norm(x, x, np.ones(6))
    assert_all_same(pullback(None, seed), (seed, seed, np.zeros(6)))
    assert_all_same(pullback(None, None), (np.zeros((4, 6)), np.zeros((4, 6)), np.zeros(6)))
    np.testing.assert_allclose(pullback(seed, None)[0], pullback(seed, 0 * seed)[0])


def test_unused_and_missing_slices_have_a_gradient_of_zeros():
    _, pullback = opsmith.vjp.unstack(np.ones((3, 2), "float32"))
    assert_same(pullback([None, [1, 2], None])[0], np.float32([[0, 0], [1, 2], [0, 0]]))
    assert_same(opsmith.vjp.unstack(np.ones((0, 2)))[1]([])[0], np.zeros((0, 2)))
    _, pullback = opsmith.vjp.split(np.ones(6), [6, -1])
    assert_same(pullback([np.arange(6.0), None])[0], np.arange(6.0))


def test_a_pullback_can_be_used_again_and_gives_new_arrays():
    arrays, seed = [np.ones(2), np.ones(2)], np.arange(4.0).reshape(2, 2)
    _, pullback = opsmith.vjp.stack(arrays)
    arrays.clear()
    for _ in range(2):
        (gradients,) = pullback(seed)
        assert_all_same(gradients, list(seed))
        assert not any(np.shares_memory(each, seed) for each in gradients)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("arange", (3,)),
        ("less_than", (1.0, 2.0)),
        ("equal_all", (1.0, 2.0)),
        ("quantize", ([1.0],)),
    ],
)
def test_an_op_without_a_gradient_says_so(name, arguments):
    with pytest.raises(opsmith.GradientError, match=f"{name}: the op has no gradient"):
        getattr(opsmith.vjp, name)(*arguments)


def test_a_complex_gradient_is_refused_and_not_left_out():
    for op, x in (
        (opsmith.vjp.sum, np.ones(2, complex)),
        (opsmith.vjp.stack, [np.ones(2, complex)]),
    ):
        out, pullback = op(x)
        with pytest.raises(opsmith.GradientError, match="complex"):
            pullback(np.ones(out.shape))


def test_a_gradient_that_does_not_fit_its_output_is_refused():
    _, pullback = opsmith.vjp.softmax(np.ones((2, 3)))
    with pytest.raises(opsmith.ShapeError, match=r"softmax: dout has shape \(3,\).*\(2, 3\)"):
        pullback(np.ones(3))
    with pytest.raises(opsmith.DTypeError, match="must be real"):
        pullback(np.ones((2, 3), complex))
    with pytest.raises(opsmith.GradientError, match="for each output"):
        pullback()


def test_a_float32_product_that_underflows_still_has_its_gradient():
    (dx,) = opsmith.vjp.prod(np.float32([1e-30, 1e-20, 2]))[1](1.0)
    np.testing.assert_allclose(dx, [2e-20, 2e-30, 0], rtol=1e-6)


@pytest.mark.parametrize("size", [3, 70_000])
def test_a_pullback_is_for_the_values_that_the_call_had(size):
    x, ones = np.full(size, 3.0), np.ones(size)
    window = x[:]
    window.flags.writeable = False
    pullbacks = [opsmith.vjp.square(each)[1] for each in (x, window)]
    x[:] = 100
    for pullback in pullbacks:
        assert_same(pullback(ones)[0], np.full(size, 6.0))


def test_a_body_keeps_the_arguments_and_results_that_its_backward_reads():
    x, indices = np.array([2.0, 3.0, 4.0]), np.array([2, 2, 0])
    products, of_products = opsmith.vjp.cumulative_prod(x)
    _, of_taken = opsmith.vjp.take(x, indices)
    pieces = [x, x[:1]]
    _, of_joined = opsmith.vjp.concat(pieces)
    x[:], indices[:], products[:] = 0, 1, 0
    pieces.clear()
    assert of_products(np.ones(3))[0].tolist() == [16, 10, 6]
    assert of_taken(np.ones(3))[0].tolist() == [1, 0, 2]
    assert [each.tolist() for each in of_joined(np.arange(4.0))[0]] == [[0, 1, 2], [3]]


def test_vjp_copies_nothing_that_is_unread():
    x = np.ones(1 << 16)
    opsmith.vjp.sum(x)
    tracemalloc.start()
    opsmith.vjp.sum(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
