import numpy as np
import pytest
from tests.arrays import LAYOUTS, assert_all_same, assert_same, drawn, read_only

from opsmith import AttrError, DTypeError, ShapeError, concat, less_than, split, unstack


@pytest.fixture(scope="module")
def ops(generate):
    return generate("""
        defaults: {inputs: [x, y], dtypes: [all]}
        ops:
          - {name: add, formula: x + y}
          - {name: swap, outputs: [a, b], formula: a = y; b = x}
          - name: body_add
            infer_meta: broadcast(x, y)
            body: x + y
            examples: [{args: {x: 1, y: 2}, out: 3}]
          - name: swap_views
            outputs: {a: {view_of: y}, b: {view_of: x}}
            infer_meta: y, x
            body: y[...], x[...]
            examples: [{args: {x: 1, y: 2}, out: [2, 1]}]
    """)


@pytest.fixture(params=["add-float32", "add-complex64", "body_add-float32"])
def add_and_dtype(request, ops):
    name, dtype = request.param.split("-")
    add = getattr(ops, name)
    add(*np.zeros((2, 3), dtype))  # From here on, a formula has its shortcut.
    return add, dtype


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"read-only"}))
def test_out_of_any_layout_is_filled_and_returned(add_and_dtype, layout):
    add, dtype = add_and_dtype
    x, y = drawn((2, 5, 67), dtype)
    out = LAYOUTS[layout](np.zeros_like(x))
    assert add(x, y, out=out) is out
    assert np.array_equal(out, x + y)


OVERLAPS = {
    "same": lambda m: (m, m, m),
    "transposed": lambda m: (m, m.T, m),
    "out transposed": lambda m: (m, m, m.T),
    "ahead": lambda m: (m.ravel()[:-1], m.ravel()[:-1], m.ravel()[1:]),
    "behind": lambda m: (m.ravel()[1:], m.ravel()[1:], m.ravel()[:-1]),
    "reversed": lambda m: (m, m[::-1, ::-1], m),
    "row": lambda m: (m, m[0], m),
    "element": lambda m: (m, m[0, 1, ...], m),
    "interleaved": lambda m: (m[:, ::2], m[:, 1::2], m[:, ::2]),
}


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("side", [4, 300])
def test_out_may_overlap_an_input(add_and_dtype, overlap, side):
    add, dtype = add_and_dtype
    memory = drawn((side, side), dtype)
    apart = OVERLAPS[overlap](memory.copy())
    # A plan is first made for the same strides, with no overlap.
    add(*OVERLAPS[overlap](memory)[:2], out=apart[2])
    x, y, out = OVERLAPS[overlap](memory)
    expected = x + y
    assert_same(add(x, y, out=out), expected)


def test_out_may_overlap_an_input_of_another_width():
    for _ in range(2):
        x = drawn(100_000, "int32")
        expected = x < 50
        out = x.view(bool)[: len(x)]
        assert_same(less_than(x, np.full_like(x, 50), out=out), expected)


@pytest.mark.parametrize("name", ["swap", "swap_views"])
def test_outputs_may_replace_each_others_inputs(ops, name):
    x, y = drawn(1000, "float32"), drawn(1000, "float32", 1)
    expected = [y.copy(), x.copy()]
    result = getattr(ops, name)(x, y, out=(x, y))
    assert result.a is x and result.b is y
    assert_all_same(result, expected)


def test_none_among_several_stands_for_a_new_array(ops):
    out = np.zeros(2)
    result = ops.swap([1.0, 2.0], 3, out=(None, out))
    assert result.b is out
    assert_all_same(result, [[3.0, 3.0], [1.0, 2.0]])


def test_a_list_of_outputs_takes_a_list():
    x = np.arange(4)
    halves = [x[2:], x[:2]]
    assert all(a is b for a, b in zip(split(x, 2, out=halves), halves, strict=True))
    assert x.tolist() == [2, 3, 0, 1]
    with pytest.raises(AttrError, match="list of 2"):
        unstack(np.zeros((2, 3)), out=[np.zeros(3)])


def test_a_memory_map_is_written_and_returned(add_and_dtype, tmp_path):
    add, dtype = add_and_dtype
    out = np.memmap(tmp_path / "out", dtype, "w+", shape=(3,))
    assert add(np.ones(3, dtype), 1, out=out) is out
    assert out.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda out: out[:2], ShapeError, r"out has shape \(2,\).*\(3,\)"),
        (lambda out: out[None], ShapeError, r"out has shape \(1, 3\)"),
        (lambda out: out.astype("complex128"), DTypeError, "out has dtype complex128"),
        (read_only, AttrError, "read-only"),
        (lambda out: np.lib.stride_tricks.as_strided(out, (3,), (0,)), AttrError, "overlap"),
        (np.ma.array, DTypeError, "masked"),
        (np.ndarray.tolist, DTypeError, "must be an array"),
        (lambda out: (out, out), AttrError, "one array for each output"),
    ],
)
def test_a_wrong_out_is_refused_even_after_a_right_one(add_and_dtype, spoil, error, message):
    add, dtype = add_and_dtype
    x = np.ones(3, dtype)
    add(x, x, out=np.zeros(3, dtype))
    out = np.zeros(3, dtype)
    with pytest.raises(error, match=message):
        add(x, x, out=spoil(out))
    assert not out.any()


def test_outputs_may_interleave_but_not_overlap(ops):
    x, memory = np.ones(3), np.zeros(6)
    ops.swap(x, 2 * x, out=(memory[::2], memory[1::2]))
    assert memory.tolist() == [2, 1] * 3
    with pytest.raises(AttrError, match="overlap"):
        ops.swap(x, x, out=(memory[:3], memory[2:5]))


def test_a_fixed_width_out_cannot_cut_strings_short():
    with pytest.raises(DTypeError, match="out has dtype"):
        concat([["long"]], out=np.zeros(1, "U1"))
