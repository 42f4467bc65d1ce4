"""Other libraries' arrays are read where their numbers are all of their meaning, else refused."""

from collections import deque

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from tests.arrays import assert_same

import opsmith
from opsmith import AttrError, DTypeError, ShapeError

X = np.array([1.0, 2.0, 3.0])
TABLE = pd.DataFrame({"a": X, "b": 10 * X, "c": 100 * X}, index=[7, 8, 9])
GRID = xr.DataArray(TABLE.values, {"x": [7, 8, 9]}, ("x", "y"))


class Quantity(np.ndarray):
    unit = "km"


class Dispatching(np.ndarray):
    def __array_ufunc__(self, *arguments, **options):
        return NotImplemented


class Plain(np.ndarray):
    pass


class Holder:
    def __init__(self, array=X, **attributes):
        self.array = array
        vars(self).update(attributes)

    def __array__(self, dtype=None, copy=None):
        return self.array


class Duck(Holder):
    def __array_function__(self, *arguments):
        return NotImplemented


class Lazy:
    def __dask_graph__(self):
        return {}

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("it was computed")


REFUSED = {
    "a subclass with a unit": (X.view(Quantity), "has the unit 'km'"),
    "a wrapper with units": (Holder(units="m"), "has the unit 'm'"),
    "a unit in xarray": (xr.DataArray(X.view(type("Q", (Quantity, Dispatching), {}))), "unit"),
    "a mask": (np.ma.array(X, mask=[0, 1, 0]), r"masked array.*\.filled\("),
    "the masked constant": (np.ma.masked, "masked array"),
    "a wrapper with a mask": (Holder(mask=X > 1), "masked array"),
    "a nullable array": (pd.array([1, None, 3]), "missing values"),
    "a nullable column": (pd.Series([True, None, False], dtype="boolean"), "missing values"),
    "a nullable table": (TABLE.assign(d=pd.array([1, None, 3])), "missing values"),
    "an Arrow column": (Holder(null_count=1, is_null=None), "missing values"),
    "a sparse array": (Holder(toarray=None), r"sparse; pass .*\.toarray\(\)"),
    "its own ufuncs": (X.view(Dispatching), r"pass np\.asarray"),
    "its own functions": (Duck(), r"pass np\.asarray"),
    "a lazy collection": (Lazy(), r"lazy.*compute\(\)"),
    "a delayed array": (dask.delayed(X), "lazy"),
    "Dask in xarray": (xr.DataArray(da.from_array(X)), "lazy"),
}
ROUTES = {
    "a formula": lambda x: opsmith.add(x, 1),
    "a body": lambda x: opsmith.stack([x, x]),
    "a list": lambda x: opsmith.exp([[X], [x]]),
    "a deque": lambda x: opsmith.exp(deque([x])),
    "asarray": opsmith.asarray,
    "asarray of a list": lambda x: opsmith.asarray([x, x], dtype="float32"),
    "to_device": lambda x: opsmith.to_device(x, "cpu"),
    "vjp": opsmith.vjp.exp,
    "a gradient": lambda x: opsmith.vjp.exp(X)[1](x),
    "beside a tensor": lambda x: opsmith.add(torch.ones(3), x),
    "beside a Dask array": lambda x: opsmith.add(da.ones(3), x),
}


@pytest.fixture(autouse=True)
def nothing_is_computed():
    with dask.config.set(scheduler=lambda *arguments, **options: pytest.fail("it was computed")):
        yield


@pytest.mark.parametrize("kind", REFUSED)
def test_what_would_be_misread_is_refused_on_every_route(kind):
    value, message = REFUSED[kind]
    for route in ROUTES.values():
        with pytest.raises(DTypeError, match=message):
            route(value)
    with pytest.raises(AttrError, match=f"reshape: shape .*{message}"):
        opsmith.reshape(X, value)


def test_a_unit_is_refused_in_out_and_in_any_attr_and_through_dlpack():
    with pytest.raises(DTypeError, match="exp: out has the unit"):
        opsmith.exp(X, out=np.zeros(3).view(Quantity))
    for x in (X, torch.ones(3), da.ones(3)):
        with pytest.raises(AttrError, match="has the unit"):
            opsmith.rms_norm(x, eps=np.array(1.0).view(Quantity))
    with pytest.raises(DTypeError, match="has the unit"):
        opsmith.from_dlpack(X.view(Quantity))


def test_a_mask_that_appears_only_on_reading_is_refused():
    with pytest.raises(DTypeError, match="masked array"):
        opsmith.exp(Holder(np.ma.array(X, mask=[0, 1, 0])))


@pytest.mark.parametrize(
    "value",
    [
        X.view(Plain),
        X[None].view(np.matrix),
        TABLE.a,
        TABLE.set_axis(["unit", "mask", "dims"], axis=1),
        pd.Series([1.0, np.nan]),
        pd.array([1, 2, 3]),
        GRID.assign_attrs(units="m"),
        Holder(unit=None, mask=None),
        [TABLE.a, TABLE.b],
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_only_numbers_is_read(value):
    assert_same(opsmith.add(value, value), 2 * np.asarray(value))


@pytest.mark.parametrize(
    ("a", "b"),
    [(TABLE.a, TABLE.b), (TABLE, TABLE.mean()), (GRID, GRID[0]), (GRID[:, 0], TABLE.a), (TABLE, X)],
)
def test_labels_that_agree_give_the_library_s_own_values(a, b):
    assert np.array_equal(opsmith.subtract(a, b), a - b)


def test_a_signature_says_which_labels_meet():
    classes = pd.Series([0, 1, 2], TABLE.index)
    assert_same(
        opsmith.cross_entropy(TABLE, classes), opsmith.cross_entropy(TABLE.values, [0, 1, 2])
    )
    with pytest.raises(ShapeError, match="different labels"):
        opsmith.cross_entropy(TABLE, classes[::-1])


def test_tables_with_the_same_columns_are_joined():
    assert np.array_equal(opsmith.concat([TABLE, TABLE[:2]]), pd.concat([TABLE, TABLE[:2]]))
    assert np.array_equal(opsmith.stack([TABLE, TABLE]), [TABLE.values] * 2)


PAIRINGS = {
    "a formula": opsmith.add,
    "a body": opsmith.matmul,
    "a list of inputs": lambda a, b: opsmith.stack([a, a, b]),
    "a list as one input": lambda a, b: opsmith.exp([a, b]),
    "a list beside an array": lambda a, b: opsmith.add([a, a], b),
    "asarray": lambda a, b: opsmith.asarray([a, b]),
    "a gradient": lambda a, b: opsmith.vjp.square(a)[1](b),
    "beside a tensor": lambda a, b: opsmith.where(torch.tensor(True), a, b),
    "as tensors": lambda a, b: opsmith.torch.add(a, b),
    "as a list of tensors": lambda a, b: opsmith.torch.stack([a, b]),
    "beside a Dask array": lambda a, b: opsmith.where(da.ones(3, dtype=bool), a, b),
}


@pytest.mark.parametrize("pairing", PAIRINGS)
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (TABLE.a, TABLE.b[::-1], "different labels.*align"),
        (TABLE, TABLE[["b", "a", "c"]], "different labels"),
        (GRID[:, 0], GRID[::-1, 0], "different labels"),
        (GRID, GRID.T, "the dimension '.' of .* would meet"),
        (GRID[0], GRID[:, 0], "the dimension 'y' of .* would meet 'x'"),
    ],
)
def test_labels_that_differ_are_refused(pairing, a, b, message):
    with pytest.raises(ShapeError, match=message):
        PAIRINGS[pairing](a, b)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ShapeError, match="not an array"):
        opsmith.add(endless, 1)
