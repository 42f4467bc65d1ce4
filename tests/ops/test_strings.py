import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith


@pytest.mark.parametrize("shape", [(), 3, [2, 0], np.array([2, 3]), [np.array([2]), 1], [1 << 18]])
def test_strings_empty_holds_empty_strings(shape):
    sizes = shape if isinstance(shape, int) else [np.sum(size) for size in shape]
    assert_same(opsmith.strings_empty(shape), np.full(sizes, "", "T"))


def test_strings_empty_is_empty_in_memory_that_held_something_else():
    opsmith.arange(1, (1 << 19) + 1)
    assert not opsmith.strings_empty([1 << 18]).any()


@pytest.mark.parametrize("shape", [[-1], [2.0], None])
def test_strings_empty_refuses_a_bad_shape(shape):
    with pytest.raises(opsmith.AttrError, match="strings_empty: shape"):
        opsmith.strings_empty(shape)


@pytest.mark.parametrize("dtype", ["T", "U2"])
def test_strings_empty_like_takes_the_shape_and_not_the_width(dtype):
    found = opsmith.strings_empty_like(np.array([["a", "bc"]], dtype).T)
    assert_same(found, np.full((2, 1), "", "T"))


def test_strings_empty_like_refuses_numbers():
    with pytest.raises(opsmith.DTypeError, match="string"):
        opsmith.strings_empty_like(np.zeros(2))
