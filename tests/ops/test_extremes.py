"""Where the answer fits its dtype, nothing on the way to it overflows, underflows or cancels."""

import math

import mpmath
import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith

INF, NAN = math.inf, math.nan
TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
MAGNITUDES = {
    "float32": 2.0 ** np.array([0, 66, 125, -83, -120]),
    "float64": 2.0 ** np.array([0, 664, 1021, -664]),
}


def exactly(function, *rows):
    with mpmath.workprec(300):
        result = function(*([mpmath.mpf(float(value)) for value in row] for row in rows))
        return np.array(result, object).astype("float64")


def mean(x):
    return mpmath.fsum(x) / len(x)


def centred(x):
    centre = mean(x)
    return [value - centre for value in x]


def rms(x, eps=0):
    return mpmath.sqrt(mean([value**2 for value in x]) + eps)


def normalised(x, eps):
    size = rms(x, eps)
    return [value / size for value in x]


def cosine(x):
    return mpmath.fdot(x, x[::-1]) / mpmath.fdot(x, x)


ROW_OPS = {
    "sum": (lambda x: opsmith.sum(x, -1), mpmath.fsum),
    "mean": (lambda x: opsmith.mean(x, -1), mean),
    "var": (lambda x: opsmith.var(x, -1), lambda x: rms(centred(x)) ** 2),
    "std": (lambda x: opsmith.std(x, -1), lambda x: rms(centred(x))),
    "rms_norm": (lambda x: opsmith.rms_norm(x, eps=0), lambda x: normalised(x, 0)),
    "layer_norm": (opsmith.layer_norm, lambda x: normalised(centred(x), 1e-5)),
    "cosine_similarity": (lambda x: opsmith.cosine_similarity(x, x[..., ::-1], eps=0), cosine),
}


def rows_of_all_magnitudes(dtype, length):
    """The first half of each adds up to far more than the whole."""
    pattern = np.resize([4.0, 5.0, 3.0], length) * np.where(np.arange(length) < length / 2, 1, -1)
    pattern[-1] -= pattern.sum() - 2
    return (MAGNITUDES[dtype][:, None] * np.clip(pattern, -6, 6)).astype(dtype)


def assert_near(found, expected, dtype, floor=0.0):
    with np.errstate(over="ignore", under="ignore"):
        rounded = np.asarray(expected).astype(dtype)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, rounded, TOLERANCE[dtype], floor)


# The kernels for short rows, for long ones and for rows that run down memory, and no kernel.
FORMS = {
    "short": (4, 300, "C"),
    "along": (70, 20, "C"),
    "across": (70, 20, "F"),
    "few": (4, 1, "C"),
}


@pytest.mark.parametrize(
    ("dtype", "form"),
    [
        *(("float32", form) for form in FORMS),
        ("float64", "along"),
        *(pytest.param("float64", form, marks=pytest.mark.slow) for form in ("short", "across")),
    ],
)
@pytest.mark.parametrize("name", ROW_OPS)
def test_huge_and_tiny_rows_among_ordinary_ones(name, dtype, form):
    (function, oracle), (length, copies, order) = ROW_OPS[name], FORMS[form]
    rows = rows_of_all_magnitudes(dtype, length)
    expected = np.array([exactly(oracle, row) for row in rows] * copies)
    found = function(np.tile(rows, (copies, 1)).copy(order))
    assert_near(found, expected, dtype, 1e-44 * (dtype == "float32"))


@pytest.mark.parametrize(
    ("dtype", "size"), [("float32", 3e38), ("float32", 1e-30), ("float64", 1e308)]
)
def test_one_row_that_threads_share(dtype, size):
    x = np.repeat(np.array([size, -size], dtype), 100_000)
    assert_near(opsmith.std(x), x[0], dtype)
    assert_near(opsmith.mean(abs(x)), x[0], dtype)
    assert abs(opsmith.sum(x)) <= 1e-2 * size


def test_a_row_gives_the_same_bits_whatever_rows_are_beside_it():
    x = np.random.default_rng(0).normal(size=(100, 70)).astype("float32")
    beside = x.copy()
    beside[::3] *= 1e25
    assert_same(opsmith.layer_norm(beside)[1::3], opsmith.layer_norm(x)[1::3])


def test_a_constant_row_has_no_spread_however_large():
    x = np.full((100, 70), 3e38, "float32")
    assert not opsmith.std(x, -1).any()
    assert not opsmith.layer_norm(x).any()


def test_a_norm_in_place_reads_a_huge_row_before_it_writes():
    x = np.tile(np.float32([1e20, -1e20]), (3, 35))
    assert_near(opsmith.rms_norm(x, out=x), np.tile([1, -1], (3, 35)), "float32")


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm", "std", "var"])
def test_gradients_scale_with_their_rows(name):
    random = np.random.default_rng(0)
    x, sizes = random.normal(size=(4, 70)), np.array([[1], [1e15], [1e25], [1e-25]])
    attrs = {"axis": -1, "keepdims": True} if name in ("std", "var") else {"eps": 0}
    vjp, degree = getattr(opsmith.vjp, name), {"std": 0, "var": 1}.get(name, -1)
    out, pullback = vjp(x, **attrs)
    seed = random.normal(size=out.shape)
    found = vjp((x * sizes).astype("float32"), **attrs)[1](seed.astype("float32"))[0]
    np.testing.assert_allclose(found / sizes**degree, pullback(seed)[0], atol=1e-5)


@pytest.mark.parametrize(("size", "seed"), [(1e36, 1e20), (1e-17, 1e-30)])
def test_the_gradient_of_std_takes_any_cotangent(size, seed):
    (found,) = opsmith.vjp.std(np.float32([1, -1, 3]) * np.float32(size))[1](np.float32(seed))
    assert_near(found, np.array([0, -1, 1]) * seed / 6**0.5, "float32", seed * 1e-6)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize("size", [1e20, 1e-25])
def test_distances_and_their_gradients_at_any_scale(size, count):
    a = np.arange(count)[:, None] * np.array([3.0, 4.0])
    out, pullback = opsmith.vjp.pairwise_distance(*[(a * size).astype("float32")] * 2)
    steps = np.arange(count)[:, None] - np.arange(count)
    assert_near(out, 5 * size * abs(steps), "float32")
    slopes = np.sign(steps).sum(1)[:, None] * np.array([0.6, 0.8])
    assert_near(pullback(np.ones_like(out))[0], slopes, "float32", 1e-4)


def test_a_vector_is_exactly_similar_to_itself():
    x = np.random.default_rng(0).normal(size=(500, 3)).astype("float32")
    x[0] = 1
    assert (opsmith.cosine_similarity(x, x) == 1).all()
    assert (opsmith.cosine_similarity(x, -3 * x) >= -1).all()


PRODUCTS = [
    (np.arange(4097.0), 0),
    (np.arange(4097.0)[::-1].copy(), 0),
    (np.arange(400.0)[::-1].copy(), 0),
    (np.tile([2, 0.5], 2049), 1),
    (np.tile([2, -0.5], 100_001), -1),
    (np.tile(np.float32([2, 0.5]), 100_000), 1),
    (np.array([1e200, 1e200, -1e-200, 3]), -3e200),
    (np.array([1e-160, 1e-160, 1e160, 1e160]), 1),
    # Each lane's own product is subnormal for a while.
    (np.concatenate([np.repeat([1e-160, 1e-160, 1e160, 1e160], 64), np.ones(5000)]), 1),
    (np.full(5000, -3.0), INF),
    (np.append(np.full(5000, 1e-3), INF), INF),
    (np.append(np.zeros(5000), INF), NAN),
]


@pytest.mark.parametrize(("x", "product"), PRODUCTS)
def test_a_product_does_not_depend_on_its_order(x, product):
    assert_near(opsmith.prod(x), product, x.dtype.name)


@pytest.mark.parametrize(
    ("x", "slopes"),
    [
        ([1e-200, 1e-200, 3], [3e-200, 3e-200, 0]),
        ([1e200, 1e200, -3], [-3e200, -3e200, INF]),
        ([1e200, 1e200, 1e-200], [1, 1, INF]),
        ([INF, -2, 3], [-6, INF, -INF]),
        ([INF, 0, 3], [0, INF, NAN]),
        ([1e200, 1e200, 0], [0, 0, INF]),
    ],
)
def test_the_gradient_of_a_product_is_that_of_the_others(x, slopes):
    assert_near(opsmith.vjp.prod(np.array(x))[1](1.0)[0], slopes, "float64")


@pytest.mark.parametrize(
    ("name", "attrs"), [("silu", {}), ("gelu", {}), ("gelu", {"approximate": "tanh"})]
)
def test_a_gate_has_its_limits(name, attrs):
    x = np.float32([-INF, -1e20, 1e20, INF, NAN])
    out, pullback = getattr(opsmith.vjp, name)(x, **attrs)
    np.testing.assert_array_equal(out, np.float32([0, 0, 1e20, INF, NAN]))
    np.testing.assert_array_equal(pullback(np.ones_like(x))[0], [0, 0, 1, 1, NAN])


@pytest.mark.parametrize(("dtype", "reach"), [("float32", 43), ("float64", 350)])
@pytest.mark.parametrize(("name", "stretch", "factor"), [("sigmoid", 2, 0.25), ("tanh", 1, 1)])
def test_a_slope_keeps_its_digits_in_the_tails(name, stretch, factor, dtype, reach):
    x = (np.linspace(-reach, reach, 1001) * stretch).astype(dtype)
    slopes = getattr(opsmith.vjp, name)(x)[1](np.ones_like(x))[0]
    expected = factor / np.cosh(x.astype("float64") / stretch) ** 2
    np.testing.assert_allclose(slopes, expected, 16 * np.finfo(dtype).eps)


def test_slopes_at_an_infinity_are_their_limits():
    assert opsmith.vjp.hypot([-INF], [1.0])[1]([1.0]) == ([-1], [0])
    assert opsmith.vjp.atan2([INF], [1.0])[1]([1.0]) == ([0], [0])
    assert opsmith.vjp.pow([INF], [-1.0])[1]([1.0]) == ([0], [0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_lesser_terms_of_a_logsumexp_count(dtype):
    x, small = np.array([0, -45], dtype), math.exp(-45)
    assert_near(opsmith.logsumexp(x), small, dtype)
    assert_near(opsmith.log_softmax(x + 1000), [-small, -45], dtype)
    assert_near(opsmith.cross_entropy(x + 1000, 0), small, dtype)


def test_an_infinite_logit_takes_all():
    x = np.array([[INF, 0, -INF], [-INF, -INF, -INF], [NAN, INF, 0]])
    np.testing.assert_array_equal(opsmith.softmax(x), [[1, 0, 0], [NAN] * 3, [NAN] * 3])
    np.testing.assert_array_equal(opsmith.log_softmax(x), [[0, -INF, -INF], [NAN] * 3, [NAN] * 3])
    np.testing.assert_array_equal(opsmith.cross_entropy(x, [0, 0, 1]), [0, NAN, NAN])
    out, pullback = opsmith.vjp.logsumexp(x, -1)
    np.testing.assert_array_equal(out, [INF, -INF, NAN])
    np.testing.assert_allclose(pullback(np.ones(3))[0], [[1, 0, 0], [1 / 3] * 3, [NAN] * 3])


@pytest.mark.parametrize(
    ("start", "stop", "values"),
    [(0, INF, [0, INF, INF, INF]), (-INF, 2, [-INF, -INF, -INF, 2]), (INF, INF, [INF] * 4)],
)
def test_a_line_to_an_infinity_has_its_ends(start, stop, values):
    assert opsmith.linspace(start, stop, 4).tolist() == values
    assert opsmith.linspace(start, stop, 1).tolist() == values[:1]


def test_chunks_of_a_dask_array_do_not_overflow_either():
    da = pytest.importorskip("dask.array")
    x = da.from_array(np.repeat(np.array([1e308, -1e308]), 50), 30)
    factors = da.from_array(np.repeat([1e200, 1e-200], 50), 30)
    assert_near(opsmith.std(x).compute(), 1e308, "float64")
    assert_near(opsmith.mean(abs(x)).compute(), 1e308, "float64")
    assert_near(opsmith.prod(factors).compute(), 1, "float64")
    dipping = da.from_array(np.array([1e-160, 1, 1e-163, 1, 1e150, 1e150]), 2)
    assert_near(opsmith.prod(dipping).compute(), 1e-23, "float64")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("length", "copies", "order"), [(4, 20, "C"), (70, 5, "C"), (2100, 1, "C"), (300, 8, "F")]
)
@pytest.mark.parametrize("name", ["mean", "layer_norm"])
def test_the_gpu_takes_the_second_route_too(gpu, name, length, copies, order):
    function, oracle = ROW_OPS[name]
    rows = rows_of_all_magnitudes("float32", length)
    # Most blocks have ordinary rows alone, and some have both kinds.
    picks = np.concatenate([np.zeros(copies * len(rows), int), np.arange(len(rows))])
    x = opsmith.to_device(rows[picks].T.copy() if order == "F" else rows[picks], gpu)
    found = opsmith.to_device(function(x.T if order == "F" else x), "cpu")
    expected = np.array([exactly(oracle, row) for row in rows])[picks]
    assert_near(found, expected, "float32", 1e-44)


@pytest.mark.gpu
def test_products_and_distances_on_the_gpu(gpu):
    x = opsmith.to_device(np.tile([2, -0.5], 20_001), gpu)
    assert_near(opsmith.to_device(opsmith.prod(x), "cpu"), -1, "float64")
    points = opsmith.to_device(
        np.arange(20, dtype="float32")[:, None] * np.float32([3e20, 4e20]), gpu
    )
    found = opsmith.to_device(opsmith.pairwise_distance(points, points), "cpu")
    assert_near(found, 5e20 * abs(np.arange(20)[:, None] - np.arange(20)), "float32")
