"""`split`, `unstack`, `concat` and `stack`. From 1 MiB on, native code does their copying."""

import numpy as np
import pytest
from tests.arrays import ALL, LAYOUTS, assert_all_same, assert_same, drawn, scattered

import opsmith

LARGE = 1 << 20


def assert_new_and_contiguous(pieces, whole):
    for piece in pieces:
        assert piece.flags.c_contiguous and piece.flags.writeable
        assert not np.may_share_memory(piece, whole)


def assert_splits_and_joins(x, sizes, axis):
    expected = np.split(x.astype(x.dtype.newbyteorder("=")), np.cumsum(sizes)[:-1], axis)
    pieces = opsmith.split(x, sizes, axis)
    assert_all_same(pieces, expected)
    assert_new_and_contiguous(pieces, x)
    whole = np.concatenate(expected, axis)
    assert_same(opsmith.concat(pieces, axis), whole)
    assert_same(opsmith.concat(np.split(x, np.cumsum(sizes)[:-1], axis), axis), whole)


def assert_unstacks_and_stacks(x, axis):
    whole = x.astype(x.dtype.newbyteorder("="))
    slices = opsmith.unstack(x, axis)
    assert_all_same(slices, np.unstack(whole, axis=axis))
    assert_new_and_contiguous(slices, x)
    assert_same(opsmith.stack(slices, axis), whole)
    assert_same(opsmith.stack(np.unstack(x, axis=axis), axis), whole)


@pytest.mark.parametrize(
    ("size", "sections", "lengths"),
    [
        (13, [5, 4, 0, 4], [5, 4, 0, 4]),
        (6, [6, -1], [6, 0]),
        (6, (-1, 2), [4, 2]),
        (6, 1, [6]),
        (0, 3, [0, 0, 0]),
        (6, np.array(3), [2, 2, 2]),
        (6, np.array([6]), [6]),
        (6, np.int32([1, -1]), [1, 5]),
        (6, [np.array([2]), np.array(1), np.uint8(1), -1], [2, 1, 1, 2]),
    ],
)
def test_split_takes_a_count_or_sizes(size, sections, lengths):
    x = np.arange(size)
    pieces = opsmith.split(x, sections)
    assert_all_same(pieces, np.split(x, np.cumsum(lengths)[:-1]))
    assert_new_and_contiguous(pieces, x)


@pytest.mark.parametrize("sections", [0, -2, [], [-1, -1], [-2, 7], 2.5, [2.0, 3.0], True, "2"])
def test_split_refuses_what_is_neither_a_count_nor_sizes(sections):
    with pytest.raises(opsmith.AttrError, match="split: num_or_sections"):
        opsmith.split(np.arange(5), sections)


@pytest.mark.parametrize("sections", [4, [2, 2], [3, 3], [6, -1], [2**64, -1]])
def test_split_refuses_pieces_that_do_not_cover_the_axis(sections):
    with pytest.raises(opsmith.ShapeError, match=r"split: .*\(5,\)"):
        opsmith.split(np.arange(5), sections)


def test_split_reads_an_array_axis_and_sizes_anew_in_each_call():
    x, axis, sizes = np.zeros((4, 4)), np.array([0]), np.array([1, 3])
    assert [piece.shape for piece in opsmith.split(x, sizes, axis)] == [(1, 4), (3, 4)]
    axis[0], sizes[:] = -1, 2
    assert [piece.shape for piece in opsmith.split(x, sizes, axis)] == [(4, 2), (4, 2)]


def test_unstack_keeps_empty_dimensions():
    assert_all_same(opsmith.unstack(np.zeros((0, 10, 1)), -2), [np.zeros((0, 1))] * 10)
    assert opsmith.unstack(np.zeros((0, 3))) == ()


def test_unstack_of_a_vector_gives_0d_arrays():
    assert_all_same(opsmith.unstack(np.arange(3)), [0, 1, 2])


def test_unstack_checks_num():
    assert len(opsmith.unstack(np.zeros((2, 3)), 1, num=3)) == 3
    with pytest.raises(opsmith.ShapeError, match=r"num is 2.*size 3"):
        opsmith.unstack(np.zeros((2, 3)), 1, num=2)


@pytest.mark.parametrize("join", [opsmith.concat, opsmith.stack])
def test_joining_one_array_copies_it(join):
    x = np.zeros((2, 3))
    assert not np.shares_memory(join([x]), x)


@pytest.mark.parametrize("join", [opsmith.concat, opsmith.stack])
def test_joining_needs_a_list_of_arrays_that_agree(join):
    for xs in ([], [np.zeros((2, 3)), np.zeros((2, 4))], [np.zeros((2, 1)), np.zeros(2)]):
        with pytest.raises(opsmith.ShapeError):
            join(xs)
    with pytest.raises(opsmith.DTypeError, match="list of arrays"):
        join(np.zeros((2, 3)))


@pytest.mark.parametrize("size", [3, LARGE])
@pytest.mark.parametrize("dtypes", [("int8", "uint8"), ("bool", "float16"), ("int32", "complex64")])
def test_joining_promotes(size, dtypes):
    xs = [drawn(size, dtype) for dtype in dtypes]
    assert_same(opsmith.concat(xs), np.concatenate(xs))
    assert_same(opsmith.stack(xs, 1), np.stack(xs, 1))


def test_stack_takes_the_axes_of_its_result():
    xs = [np.zeros((2, 3))] * 4
    assert [opsmith.stack(xs, axis).shape for axis in (-3, 2)] == [(4, 2, 3), (2, 3, 4)]
    for axis in (-4, 3):
        with pytest.raises(opsmith.AttrError, match="out of range"):
            opsmith.stack(xs, axis)


def test_stack_takes_python_scalars_that_fit():
    assert_same(opsmith.stack([np.int8(1), 3]), np.int8([1, 3]))
    with pytest.raises(opsmith.DTypeError, match="does not fit int8"):
        opsmith.stack([np.int8(1), 300])


@pytest.mark.parametrize("dtype", ALL)
def test_large_pieces_may_be_narrow_empty_or_odd(dtype):
    x = drawn((LARGE // 23 // np.dtype(dtype).itemsize + 1, 23), dtype)
    assert_splits_and_joins(x, [0, 1, 0, 0, 3, 17, 2, 0], 1)
    assert_splits_and_joins(x, [1, 0, len(x) - 8, 7], 0)
    assert_unstacks_and_stacks(x, 1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 5, 7), (31, 67, 131)])
def test_any_layout_is_cut_and_joined(layout, shape):
    x = LAYOUTS[layout](drawn(shape, "float32"))
    for axis, size in enumerate(shape):
        assert_splits_and_joins(x, [1, 0, size - 2, 1], axis)
        assert_unstacks_and_stacks(x, axis)


def test_a_large_broadcast_array_is_cut():
    assert_splits_and_joins(np.broadcast_to(np.arange(700.0), (300, 700)), [1, 299], 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_large_strided_copies_keep_every_bit(dtype):
    bits = np.random.default_rng(0).integers(0, 256, (2, LARGE), "uint8")
    x = bits.view(dtype)[:, ::-1]
    assert [piece.tobytes() for piece in opsmith.unstack(x)] == [row.tobytes() for row in x]


@pytest.mark.parametrize("seed", range(30))
def test_random_large_cuts_match_numpy(seed):
    random = np.random.default_rng(seed)
    dtype = np.dtype(random.choice(["uint8", "int16", "float32", "float64", "complex128"]))
    shape = [int(random.choice([1, 2, 3, 17, 130])) for _ in range(random.integers(3))]
    shape.append(LARGE // dtype.itemsize // int(np.prod(shape)) + int(random.integers(1, 9)))
    x = drawn(random.permutation(shape), dtype)
    x = scattered(random, x) if seed % 3 == 0 else x
    axis = int(random.integers(x.ndim))
    cuts = np.sort(random.integers(0, x.shape[axis] + 1, random.choice([1, 3, 40])))
    assert_splits_and_joins(x, np.diff([0, *cuts, x.shape[axis]]).tolist(), axis)
    if x.shape[axis] <= 130:
        assert_unstacks_and_stacks(x, axis)


@pytest.mark.parametrize("rows", [2, LARGE // 32])
def test_strings_are_cut_and_joined_whole(rows):
    x = np.array([["", "straße", "a text too long to lie inside its array"]] * rows, "T")
    assert_same(opsmith.concat(opsmith.split(x, [1, 2], 1), 1), x)
    assert_same(opsmith.stack(opsmith.unstack(x, 1), 1), x)


def test_fixed_width_strings_are_not_cut_short():
    assert_same(opsmith.concat([np.array(["a"]), np.array(["bcd"])]), np.array(["a", "bcd"], "T"))
