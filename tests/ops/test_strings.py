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


RECASE = [(opsmith.strings_lower, str.lower), (opsmith.strings_upper, str.upper)]


def assert_recased(op, method, x):
    found = op(x)
    assert (found.shape, found.dtype.kind) == (x.shape, "T")
    assert found.reshape(-1).tolist() == list(map(method, x.reshape(-1).tolist()))


@pytest.mark.parametrize(("op", "method"), RECASE)
@pytest.mark.parametrize("dtype", ["T", "U3"])
def test_case_is_pythons_for_every_character(op, method, dtype):
    # Between letters and at the end, a capital sigma has different lower cases.
    characters = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    assert_recased(op, method, np.array([f"{each}a{each}" for each in characters], dtype))


@pytest.mark.parametrize(("op", "method"), RECASE)
@pytest.mark.parametrize("dtype", ["T", "U", ">U"])
@pytest.mark.parametrize("longest", [5, 70, 2100])
def test_case_is_right_at_every_length_and_layout(op, method, dtype, longest):
    random = np.random.default_rng(longest)
    sizes = [longest, *range(max(0, longest - 60), longest), *random.integers(0, longest, 200)]
    words = [random.integers(0, 128, size, "uint8").tobytes().decode() for size in sizes[:200]]
    words[::7] = [word[:-1] + "\u0141" for word in words[::7]]
    x = np.array(words, dtype).reshape(2, 100)
    for view in (
        x,
        x.T,
        x[0, ::-1],
        x[:, ::3],
        x[0, 0, ...],
        x[:0],
        np.broadcast_to(x[0, 1:2], 99),
    ):
        assert_recased(op, method, view)
    assert x.reshape(-1).tolist() == np.array(words, dtype).tolist()


def test_upper_case_may_be_longer_than_a_fixed_width():
    assert opsmith.strings_upper(np.array(["straße"] * 100, "U6")).tolist() == ["STRASSE"] * 100


@pytest.mark.parametrize("count", [1, 100])
def test_a_missing_string_stays_missing(count):
    x = np.array(["A", None] * count, np.dtypes.StringDType(na_object=None))
    assert opsmith.strings_lower(x).tolist() == ["a", None] * count


@pytest.mark.parametrize("dtype", ["T", "U3", ">U3"])
def test_equal_all_reads_past_a_nul_in_either_byte_order(dtype):
    x = np.array(["a\0b", "\u0100"], "T")
    assert opsmith.equal_all(x, np.array(x.tolist(), dtype))
    assert not opsmith.equal_all(x, np.array(["a\0c", "\u0100"], dtype))


def test_equal_all_takes_long_strings_in_different_layouts():
    x = np.array([f"{at:40}" for at in range(20_000)], "T").reshape(100, 200).T
    y = x.copy(order="C")
    assert opsmith.equal_all(x, y)
    y[-1, -1] = "z" * 40
    assert not opsmith.equal_all(x, y)


@pytest.mark.parametrize(("missing", "expected"), [(None, True), (np.nan, False)])
def test_a_missing_string_compares_as_its_stand_in_does(missing, expected):
    x = np.array(["a", missing], np.dtypes.StringDType(na_object=missing))
    assert opsmith.equal_all(x, x) == opsmith.equal_all(x, x.copy()) == expected


def test_byte_swapped_strings_keep_their_text():
    assert opsmith.split(np.array(["Ā", "ab"], ">U2"), 1)[0].tolist() == ["Ā", "ab"]


def test_an_out_that_cannot_hold_a_missing_string_is_refused():
    x = np.array(["A", None], np.dtypes.StringDType(na_object=None))
    with pytest.raises(opsmith.DTypeError, match="out has dtype"):
        opsmith.strings_lower(x, out=np.empty(2, "T"))
