"""The standard's namespace, and the places where it asks for more than NumPy gives."""

import inspect
import math

import ml_dtypes
import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith as xp
from opsmith import Meta

INF, NAN = math.inf, math.nan

FUNCTIONS = """
__array_namespace_info__ abs acos acosh add all any arange argmax argmin argsort asarray asin asinh
astype atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or
bitwise_right_shift bitwise_xor broadcast_arrays broadcast_shapes broadcast_to can_cast ceil clip
concat conj copysign cos cosh count_nonzero cumulative_prod cumulative_sum diff divide empty
empty_like equal exp expand_dims expm1 eye finfo flip floor floor_divide from_dlpack full full_like
greater greater_equal hypot iinfo imag isdtype isfinite isin isinf isnan less less_equal linspace
log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul
matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative nextafter nonzero
not_equal ones ones_like permute_dims positive pow prod real reciprocal remainder repeat reshape
result_type roll round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std
subtract sum take take_along_axis tan tanh tensordot tile tril triu trunc unique_all unique_counts
unique_inverse unique_values unstack var vecdot where zeros zeros_like
"""


def test_every_function_of_the_standard_is_there_for_both_backends():
    names = FUNCTIONS.split()
    assert len(names) == 136
    assert all(callable(getattr(xp, name)) for name in names)
    ops = [name for name in names if name in xp.registry.ops]
    assert len(ops) == 127
    assert all({key.backend for key in xp.registry.kernels(name)} >= {"cpu", "gpu"} for name in ops)
    assert (xp.less, xp.greater) == (xp.less_than, xp.greater_than)


def test_variadic_inputs_come_by_position_and_may_be_none():
    assert inspect.signature(xp.meshgrid).parameters["arrays"].kind.name == "VAR_POSITIONAL"
    assert xp.meshgrid() == xp.broadcast_arrays() == ()
    a, b = xp.broadcast_arrays(np.ones(3, "int8"), np.ones((2, 1), "float32"))
    assert (a.dtype, b.dtype, a.shape, b.shape) == ("int8", "float32", (2, 3), (2, 3))
    assert type(xp.nonzero([1])) is type(xp.unstack([1])) is type(xp.meshgrid([1])) is tuple


def test_limits_are_python_numbers_and_take_arrays():
    info = xp.finfo(np.ones(1, "complex64"))
    assert (info.bits, info.eps, info.dtype) == (32, 2.0**-23, xp.float32)
    assert type(info.max) is float
    assert xp.finfo(ml_dtypes.bfloat16).eps == 2.0**-7
    assert xp.iinfo(np.ones(1, "uint8"))[:3] == (8, 255, 0)
    with pytest.raises(xp.DTypeError, match="finfo: int8"):
        xp.finfo(xp.int8)


def test_questions_about_dtypes_and_shapes():
    assert xp.result_type(np.ones(1, "int8"), xp.uint8, 3) == xp.int16
    assert xp.can_cast(xp.int8, xp.int16)
    assert not xp.can_cast(xp.complex64, xp.float64)
    assert xp.isdtype(xp.uint8, ("bool", "integral"))
    assert not xp.isdtype(xp.bool, "numeric")
    assert xp.float64 != None  # noqa: E711  (NumPy's dtype object equals None)
    assert xp.broadcast_shapes((None, 1), (3,), (2, 1, 1)) == (2, None, 3)
    with pytest.raises(xp.ShapeError, match="broadcast_shapes"):
        xp.broadcast_shapes((2,), (3,))
    info = xp.__array_namespace_info__()
    assert info.default_device() in info.devices()
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]


def test_asarray_copies_just_when_it_should():
    x = np.arange(4.0)
    assert xp.asarray(x) is xp.asarray(x, dtype=xp.float64, device=x.device, copy=False) is x
    assert np.shares_memory(xp.from_dlpack(x), x)
    assert np.shares_memory(xp.asarray(memoryview(x), copy=False), x)
    for made in (xp.asarray(x, copy=True), xp.from_dlpack(x, copy=True)):
        assert_same(made, x)
        assert not np.shares_memory(made, x)
    for obj, options in (([1.0], {}), (x, {"dtype": xp.float32})):
        with pytest.raises(ValueError, match="asarray: copy is False"):
            xp.asarray(obj, copy=False, **options)
    assert xp.asarray([2**64 - 1, 1], dtype=xp.uint64).tolist() == [2**64 - 1, 1]
    with pytest.raises(xp.DTypeError, match="asarray"):
        xp.asarray([300], dtype=xp.uint8)
    with pytest.raises(xp.ShapeError, match="asarray"):
        xp.asarray([[1], [1, 2]])


@pytest.mark.parametrize("side", [4, 600])
def test_copy_is_honoured(side):
    x = np.arange(side * side, dtype="float32").reshape(side, side)
    assert xp.astype(x, xp.float32, copy=False) is x
    for copy in (None, False):
        assert np.shares_memory(xp.reshape(x, (-1,), copy=copy), x)
        assert np.shares_memory(xp.reshape(x[:, ::2], (-1,), copy=copy), x)
    for made in (xp.reshape(x, x.shape, copy=True), xp.astype(x, xp.float32)):
        assert_same(made, x)
        assert not np.shares_memory(made, x)
    assert_same(xp.reshape(x.T, (-1,)), x.T.reshape(-1))
    assert xp.permute_dims(x, (1, 0), copy=True).flags.c_contiguous
    with pytest.raises(xp.AttrError, match="reshape: copy is False"):
        xp.reshape(x.T, (-1,), copy=False)


@pytest.mark.parametrize("times", [1, 2000])
def test_special_values_are_the_standards_at_any_size(times):
    def check(function, *columns):
        *inputs, expected = (np.tile(column, times) for column in columns)
        found = function(*inputs)
        assert_same(found.real, expected.real)
        assert_same(found.imag, expected.imag)

    check(
        xp.floor_divide,
        [INF, -INF, 1, -1, INF],
        [2, 2, -INF, INF, INF],
        [INF, -INF, -0.0, -0.0, NAN],
    )
    check(
        xp.expm1,
        [complex(INF, 0), complex(-0.0, 0), complex(NAN, 0)],
        [complex(INF, 0), 0j, complex(NAN, 0)],
    )
    check(xp.tanh, [complex(INF, 2), complex(INF, -2)], [complex(1, 0), complex(1, -0.0)])
    check(xp.pow, [-0.0, -INF, -4, 9, -3], [0.5, 0.5, 0.5, 0.5, 2], [0.0, INF, NAN, 3, 9])
    check(xp.pow, [2, 1, -1], [-1, -3, -3], [0, 1, -1])
    check(lambda x: xp.astype(x, xp.int8), [NAN, 1e9, -INF, -1.9], np.int8([0, 127, -128, -1]))


def test_a_view_of_a_byte_swapped_array_is_a_view():
    x = np.arange(6, dtype=np.dtype("int32").newbyteorder())
    xp.reshape(x, (2, 3), copy=False)[1, 0] = 30
    xp.flip(x)[0] = 50
    assert x.tolist() == [0, 1, 2, 30, 4, 50]
    copied = xp.reshape(x, (2, 3), copy=True)
    assert copied.dtype.isnative and copied.tolist() == [[0, 1, 2], [30, 4, 50]]


def test_a_numpy_scalar_is_promoted_for_a_body():
    assert_same(xp.tensordot(np.int16(300), np.int64([300]), 0), np.int64([90000]))
    assert_same(xp.stack([np.int8(1), np.float32(2)]), np.float32([1, 2]))


@pytest.mark.parametrize("size", [6, 5000])
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_are_stable(size, descending):
    x = np.random.default_rng(0).choice([-1.0, -0.0, 0.0, 2.0], (size, 3))
    order = np.array([sorted(range(size), key=c.__getitem__, reverse=descending) for c in x.T]).T
    assert_same(xp.argsort(x, 0, descending), order)
    assert_same(xp.sort(x, 0, descending), np.take_along_axis(x, order, 0))


def test_isin_is_exact_across_signs():
    found = xp.isin(np.int64([2**62 + 1, -1, 5]), np.uint64([2**62, 2**64 - 1, 5]))
    assert found.tolist() == [False, False, True]


def test_running_sums_keep_their_accuracy():
    assert xp.cumulative_sum(np.ones(3000, "float16"))[-1] == 3000
    x = np.concatenate([[2**24], np.ones(10_000)]).astype("float32")
    assert xp.cumulative_sum(x)[-1] == 2**24 + 10_000


def test_the_gradient_of_a_running_product_is_right_at_zeros():
    _, pullback = xp.vjp.cumulative_prod([[2.0, 0.0, 3.0, 0.0]], 1)
    assert pullback(np.ones((1, 4)))[0].tolist() == [[1, 8, 0, 0]]


def test_linspace_spans_all_of_float64():
    assert xp.linspace(-1.5e308, 1.5e308, 3).tolist() == [-1.5e308, 0, 1.5e308]
    assert xp.linspace(0, 2 + 4j, 3).tolist() == [0, 1 + 2j, 2 + 4j]


B6 = Meta(("b", 6), "float32")


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("reshape", (B6, (-1, 2, 3)), ("b", 2, 3)),
        ("reshape", (B6, (-1,)), (None,)),
        ("expand_dims", (B6, 0), (1, "b", 6)),
        ("permute_dims", (B6, (1, 0)), (6, "b")),
        ("matmul", (B6, Meta((6, "k"), "float32")), ("b", "k")),
        ("tensordot", (B6, B6, ([1], [1])), ("b", "b")),
        ("vecdot", (B6, B6), ("b",)),
        ("repeat", (B6, 2, 1), ("b", 12)),
        ("repeat", (B6, Meta((6,), "int64"), 1), ("b", None)),
        ("tile", (B6, (1, 2)), ("b", 12)),
        ("take", (B6, Meta(("k",), "int32"), 1), ("b", "k")),
        ("take_along_axis", (B6, Meta(("b", 2), "int32")), ("b", 2)),
        ("diff", (B6,), ("b", 5)),
        ("cumulative_sum", (B6, 1, None, True), ("b", 7)),
        ("argmax", (B6, 1), ("b",)),
        ("unique_values", (B6,), (None,)),
        ("tril", (B6,), ("b", 6)),
        ("zeros_like", (B6,), ("b", 6)),
    ],
)
def test_names_survive_inference(name, arguments, shape):
    assert getattr(xp.infer, name)(*arguments).shape == shape


def test_a_bad_axis_is_an_index_error_too():
    with pytest.raises(IndexError, match="expand_dims: axis 2 is out of range") as caught:
        xp.expand_dims([1], 2)
    assert isinstance(caught.value, xp.AttrError)


@pytest.mark.parametrize("axis", [-1, -2, -3])
def test_the_axis_of_take_counts_from_the_end_of_x(axis):
    x, indices = np.arange(24.0).reshape(2, 3, 4), np.ones((1, 1, 1, 2), "int64")
    found, pullback = xp.vjp.take(x, indices, axis)
    assert_same(found, np.take(x, indices, axis))
    expected = np.zeros_like(x)
    np.moveaxis(expected, axis, 0)[1] = 2
    assert_same(pullback(np.ones_like(found))[0], expected)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "error"),
    [
        ("take", ([1], [[0]], -2), {}, xp.AttrError),
        ("repeat", ([1], True), {}, xp.AttrError),
        ("repeat", ([[1, 2], [3, 4]], [2**61, 1], 0), {}, xp.AttrError),
        ("linspace", (0, 10**400, 3), {}, xp.AttrError),
        ("broadcast_arrays", (np.int8([1]), 300), {}, xp.DTypeError),
        ("zeros_like", ([1], "T"), {}, xp.DTypeError),
        ("full_like", ([1], 1, "T"), {}, xp.DTypeError),
        ("asarray", ([NAN],), {"dtype": xp.int8}, xp.DTypeError),
        ("asarray", ([[1], [1, 2]],), {"dtype": xp.int8}, xp.ShapeError),
        ("asarray", ([1],), {"dtype": np.clongdouble}, xp.DTypeError),
    ],
)
def test_a_bad_argument_raises_our_error(name, arguments, options, error):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(xp, name)(*arguments, **options)


def test_asarray_converts_a_numpy_scalar_as_astype_does():
    assert_same(xp.asarray(np.float64(1e9), dtype=xp.int8), np.int8(127))


def test_many_named_dimensions_broadcast():
    assert xp.infer.broadcast_to(Meta(tuple("abcdefghijkl"), "int8"), (2,) * 12).shape == (2,) * 12
