"""`cut` and `join` in a user's hands: large arrays behave as small ones do, whatever the metas."""

import sys

import numpy as np
import pytest
from tests.arrays import assert_all_same, assert_same

from opsmith import Meta
from opsmith_runtime.blocks import cut, join

sides = pytest.mark.parametrize("side", [4, 600])


def square(side, dtype="float64"):
    return np.arange(side * side).reshape(side, side).astype(dtype)


@sides
def test_a_negative_axis_counts_from_the_end(side):
    x = square(side)
    columns = cut(x, -1, [Meta((side,), x.dtype)] * side)
    assert_all_same(columns, list(x.T.copy()))
    assert_same(join(columns, -1, Meta(x.shape, x.dtype)), x)


@sides
def test_metas_that_do_not_fit_touch_no_other_memory(side):
    x = square(side)
    assert_same(join([x, x], 0, Meta(x.shape, x.dtype)), np.concatenate([x, x]))
    assert_all_same(cut(x, 0, [Meta(x.shape, x.dtype)] * 2), [x, x[:0]])


@sides
def test_arrays_of_different_dtypes_are_joined_by_value(side):
    xs = [square(side), square(side, "int64")]
    assert_same(join(xs, 0, Meta((2 * side, side), "float64")), np.concatenate(xs))


def test_pieces_of_an_object_array_hold_their_objects():
    thing, count = object(), 1 << 18
    x = np.full(count, thing)
    pieces = cut(x, 0, [Meta((count // 2,), "int64")] * 2)
    assert sys.getrefcount(thing) > 2 * count == 2 * sum(map(len, pieces))
