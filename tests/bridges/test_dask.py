"""Laziness, chunking and workers. The generated tests compare each op's values."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from tests.arrays import assert_same
from tests.processes import run

import opsmith
from opsmith import AttrError, DTypeError, GradientError, ShapeError
from opsmith_runtime.blocks import fused
from opsmith_runtime.registry import op_named

X = np.random.default_rng(0).standard_normal((40, 60))


@pytest.fixture(autouse=True)
def nothing_is_computed_unasked():
    def refuse(*arguments, **options):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        yield


def computed(array):
    return np.asarray(array.compute(scheduler="sync"))


def largest_block(array):
    """Of all that any task gives."""
    sizes = []

    def note(key, result, *rest):
        sizes.extend(np.size(each) for each in (result if type(result) is tuple else [result]))

    with dask.callbacks.Callback(posttask=note):
        dask.get(dict(array.dask), array.__dask_keys__())
    return max(sizes)


def test_other_chunks_arrays_and_numbers_mix():
    x, y = da.from_array(X.astype("float32"), (7, 11)), da.from_array(X[0].astype("float32"), 25)
    out = opsmith.where(X > 0, opsmith.add(x, y), 0.5)
    assert (type(out), out.shape, out.dtype) == (da.Array, X.shape, "float32")
    assert_same(computed(out), np.where(X > 0, np.float32(X) + np.float32(X[0]), np.float32(0.5)))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "var", "prod"])
@pytest.mark.parametrize("axis", [None, 0, (1,)])
def test_a_reduction_never_gathers_its_axis(name, axis):
    out = getattr(opsmith, name)(da.from_array(X, (3, 7)), axis=axis)
    np.testing.assert_allclose(computed(out), getattr(np, name)(X, axis), rtol=1e-12, strict=True)
    assert largest_block(out) <= 21


def test_parts_are_combined_before_they_are_rounded():
    ones = da.ones(3001, chunks=1000, dtype="float16")
    assert_same(computed(opsmith.mean(opsmith.multiply(ones, 100))), np.float16(100))
    empty_chunks = da.from_array(X[0], ((0, 50, 0, 10),))
    assert computed(opsmith.max(empty_chunks)) == X[0].max()


def test_gathered_rows_make_blocks_no_larger():
    out = opsmith.softmax(da.from_array(X, (20, 15)))
    assert out.chunksize == (5, 60)
    np.testing.assert_allclose(computed(out), np.exp(X) / np.exp(X).sum(1, keepdims=True))


def test_several_outputs_come_from_one_pass(generate):
    ops = generate("""
        - name: centred
          inputs: [x]
          outputs: [out, centre]
          reduce: -1
          dtypes: [floating]
          formula: centre = mean(x); out = x - centre
    """)
    result = ops.centred(da.from_array(X, (9, 20)))
    np.testing.assert_allclose(computed(result.centre), X.mean(1))
    np.testing.assert_allclose(computed(result.out), X - X.mean(1, keepdims=True))


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (opsmith.sort, DTypeError, "sort: .* cannot be split"),
        (lambda x: opsmith.concat([x, x]), DTypeError, "concat: .* cannot be split"),
        (lambda x: opsmith.exp([x, x]), DTypeError, "would be computed"),
        (opsmith.asarray, DTypeError, "would be computed"),
        (lambda x: opsmith.to_device(x, "cpu"), DTypeError, "would be computed"),
        (lambda x: opsmith.exp(x, out=X.copy()), AttrError, "exp: .* no `out`"),
        (lambda x: opsmith.sum(x, axis=x[0, 0].astype(int)), AttrError, "sum: axis is lazy"),
        (lambda x: opsmith.exp(x[x > 0]), ShapeError, "compute_chunk_sizes"),
        (lambda x: opsmith.add(x, x[1:]), ShapeError, "add: shapes"),
        (lambda x: opsmith.exp(da.ma.masked_less(x, 0)), DTypeError, "masked"),
        (opsmith.vjp.exp, GradientError, "compute"),
    ],
)
def test_what_cannot_be_lazy_is_refused(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt(da.from_array(X, 20))


def declared_as_float32(change):
    """Ones, whose last block is not what the array declares."""

    def block(x, block_id):
        return change(x) if block_id == (1, 1) else x

    return da.ones((4, 4), chunks=2, dtype="f4").map_blocks(block, meta=np.empty((0, 0), "f4"))


ROUTES = {
    "elementwise": (opsmith.square, np.ones((4, 4))),
    "other chunks": (
        lambda x: opsmith.multiply(x, da.ones(4, chunks=3, dtype="f4")),
        np.ones((4, 4)),
    ),
    "in parts": (opsmith.sum, 16),
    "two rounds": (lambda x: opsmith.var(x, axis=0), np.zeros(4)),
    "gathered": (opsmith.softmax, np.full((4, 4), 0.25)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", ["f8", "f2", "i1", ">f4"])
def test_a_block_of_another_dtype_is_converted(route, dtype):
    op, expected = ROUTES[route]
    assert_same(computed(op(declared_as_float32(lambda x: x.astype(dtype)))), np.float32(expected))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x: x[:1], ShapeError, r"has shape \(1, 2\), and its chunks say \(2, 2\)"),
        (lambda x: np.tile(x, 2), ShapeError, r"has shape \(2, 4\)"),
        (lambda x: x[0], ShapeError, r"has shape \(2,\)"),
        (lambda x: 1.0, ShapeError, r"has shape \(\)"),
        (lambda x: x * 1j, DTypeError, "is complex64, and does not fit"),
        (lambda x: x * np.float64(1e300), DTypeError, "is float64, and does not fit"),
        (lambda x: x.astype(object), DTypeError, "is object"),
        (lambda x: np.ma.masked_equal(x, 1), DTypeError, "is a masked array"),
    ],
)
def test_a_block_that_cannot_be_what_its_array_declares_is_refused(route, change, error, message):
    result = ROUTES[route][0](declared_as_float32(change))
    with pytest.raises(error, match=rf"^\w+: a block of x1? {message}"):
        computed(result)


@pytest.mark.parametrize(
    ("value", "fits"),
    [(3, True), (3.0, True), (300, False), (-1, False), (0.5, False), (np.nan, False)],
)
def test_a_block_becomes_integers_only_if_it_keeps_its_values(value, fits):
    total = opsmith.sum(da.from_delayed(dask.delayed(np.full)(2, value), (2,), "uint8"))
    if fits:
        assert computed(total) == 6
    else:
        with pytest.raises(DTypeError, match="does not fit the array's dtype, uint8"):
            computed(total)


def test_a_result_is_checked_again_once_it_is_assigned_to():
    result = opsmith.exp(da.ones(4, chunks=2))
    assert len(opsmith.exp(result).dask.layers) == len(result.dask.layers) + 1
    result[0] = np.ma.masked
    with pytest.raises(DTypeError, match="masked array"):
        computed(opsmith.sum(result))


def test_blocks_that_dask_itself_misdeclares_are_right():
    wider = da.percentile(da.ones(4, chunks=2, dtype="f4"), [30, 50]).rechunk(1)
    assert_same(computed(opsmith.sum(wider)), np.float32(2))
    number = da.from_delayed(dask.delayed(0.1), (), "f8")
    assert_same(computed(opsmith.add(np.zeros(1, "f4"), number)), [0.1])


def test_ops_pickle_by_name_and_equal_calls_are_one_graph():
    op = op_named("opsmith", "softmax")
    assert len(pickle.dumps(op)) < 100 and pickle.loads(pickle.dumps(op)) is op
    x = da.from_array(X, 20)
    names = [opsmith.rms_norm(x, eps=eps).name for eps in (1.0, 1.0, 2.0)]
    assert names[0] == names[1] != names[2]
    assert opsmith.infer.sum(x, 0) == opsmith.Meta((60,), "float64")
    assert_same(computed(fused("a * 2", "a")(x)), X * 2)


def test_two_workers_start_from_a_cold_cache(tmp_path):
    script = """
        import dask.array as da, numpy as np, opsmith
        from distributed import Client, LocalCluster

        x = np.random.default_rng(0).standard_normal((600, 500))
        options = dict(host="127.0.0.1", dashboard_address=None, threads_per_worker=2)
        with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
            lazy = da.from_array(x, (100, 250))
            found = opsmith.var(opsmith.softmax(opsmith.swiglu(lazy, lazy)), axis=0).compute()
        e = np.exp(x * x / (1 + np.exp(-x)))
        np.testing.assert_allclose(found, (e / e.sum(1, keepdims=True)).var(0))
    """
    run(script, OPSMITH_CACHE_DIR=tmp_path)
    assert any(tmp_path.iterdir())


def test_neither_library_is_imported_unless_it_is_used():
    script = """
        from opsmith import *
        relu([1.0])
        import sys
        print([name for name in ("torch", "dask") if name in sys.modules])
    """
    assert run(script) == "[]"


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((1, 4), ((0, 1, 0), (2, 0, 2))), ((0, 4), ((0, 0), (1, 3))), ((3, 4), ((3, 0), (4, 0)))],
)
def test_empty_chunks_change_nothing(shape, chunks):
    x = X[: shape[0], : shape[1]]
    lazy = da.from_array(x, chunks)
    np.testing.assert_allclose(computed(opsmith.sum(lazy, 0)), x.sum(0), strict=True)
    assert_same(computed(opsmith.max(lazy, 1)), x.max(1))
    wide = X[:2, None, :4] if len(x) != 1 else X[:2, :4]
    assert_same(computed(opsmith.add(lazy, da.from_array(wide, 1))), x + wide)
