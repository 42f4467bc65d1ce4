"""The choice of loop for a layout, which needs neither CuPy nor a GPU."""

import numpy as np
import pytest
from tests.gpu.formulas import program_of

from opsmith_runtime.backends.gpu import loops
from opsmith_runtime.backends.protocol import Elementwise
from opsmith_runtime.strides import dense_strides

MOVES = ("moves",) * 3


def plan(shape, x, y):
    program = program_of(["x + y"], "float32", "xy")
    return loops.plan(Elementwise(program, shape, [x, y, dense_strides(shape, 4)]))


@pytest.mark.parametrize(
    ("shape", "x", "y", "accesses", "width", "rank"),
    [
        ((5, 7), (28, 4), (28, 4), MOVES, 4, None),
        ((), (), (), MOVES, 4, None),
        ((5, 7), (28, 4), None, ("moves", "value", "moves"), 4, None),
        ((5, 7), (28, 4), (0, 0), ("moves", "repeats", "moves"), 4, None),
        ((3, 5, 8), (160, 32, 4), (0, 0, 4), MOVES, 4, 2),
        ((5, 8), (32, 4), (4, 0), ("moves", "repeats", "moves"), 4, 2),
        ((5, 8), (40, 4), (32, 4), MOVES, 2, 2),
        ((5, 7), (28, 4), (4, 0), MOVES, 1, 2),
        ((8,), (-4,), (4,), MOVES, 1, 1),
    ],
)
def test_packs_are_as_wide_as_the_layout_allows(shape, x, y, accesses, width, rank):
    assert plan(shape, x, y).form == (accesses, width, rank, "uint32")


def test_indices_are_wide_only_where_an_offset_needs_it():
    assert plan((2**29,), (4,), (4,)).form.index_dtype == "uint32"
    assert plan((2**29 + 1,), (0,), None).form.index_dtype == "uint64"
    assert plan((2,), (4,), (-(2**31),)).form.index_dtype == "uint64"


@pytest.mark.parametrize("length", [2, 3, 7, 641, 2**16, 2**27 + 1, 2**31 - 1, 2**33 + 5])
def test_the_product_and_shift_divide_exactly(length):
    loop = plan((2, length), (0, 4), (4, 0))
    _, value, multiplier, shift = loop.layout.view(loop.form.index_dtype)[:4].tolist()
    bits = 8 * np.dtype(loop.form.index_dtype).itemsize
    top = 2 ** (bits - 1) - 1
    for n in (0, value - 1, value, top // value * value - 1, top // value * value, top):
        assert ((n * multiplier >> bits) + n) % 2**bits >> shift == n // length
