import numpy as np
import pytest
from tests.arrays import assert_same
from tests.processes import run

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


def test_the_text_of_a_dead_array_is_not_kept():
    script = """
        import gc, tracemalloc
        import numpy as np, opsmith

        def use(count):
            x = opsmith.strings_empty(count)
            x[...] = "a" * 1000
            opsmith.concat(opsmith.split(x, 1))
            opsmith.equal_all(x, opsmith.strings_empty_like(x))

        tracemalloc.start()
        for count in (20_000, 20_001):
            use(count)
        gc.collect()
        print(tracemalloc.get_traced_memory()[0])
    """
    assert int(run(script)) < 10e6
