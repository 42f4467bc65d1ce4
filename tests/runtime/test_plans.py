"""A call's plan is kept for the next one. That must not show, in results or in memory."""

import gc
import itertools
import sys
import weakref

import numpy as np
import pytest
from tests.arrays import LAYOUTS, assert_same, drawn

import opsmith
from tests import processes

SPEC = """
    defaults: {inputs: [x], dtypes: [all]}
    ops:
      - {name: times, attrs: {by: scalar}, formula: x * by}
      - {name: product, inputs: [x, y], formula: x * y}
      - name: show
        inputs: []
        attrs: {value: [bool, int, scalar, int_array, float_array, str]}
        dtypes: [string]
        infer_meta: Meta((), "string")
        body: repr(value)
        examples: [{args: {value: 1}, out: "1"}]
"""


@pytest.fixture(scope="module")
def ops(generate):
    return generate(SPEC)


def twice(values):
    """In both orders, so that each value meets the plans of all the others."""
    return [*values, *reversed(values)]


def test_equal_attrs_of_other_types_or_signs_are_told_apart(ops):
    x = np.array([True])
    for by in twice([1, True, 1.0, 0, False, 0.0, -0.0]):
        assert_same(ops.times(x, by), x * by)


def test_equal_attrs_reach_a_body_as_they_were_given(ops):
    values = [1, True, 1.0, "1", np.float32(1), np.float64(1), 0.0, -0.0, np.float32(-0.0)]
    values += [(1,), (1.0,), (0.0,), (-0.0,), ()]
    for value in twice(values):
        assert ops.show(value)[()] == repr(value)


def test_equal_scalar_inputs_of_other_types_or_signs_are_told_apart(ops):
    x = np.array([True])
    for y in twice([1, True, 1.0, 1 + 0j, 0.0, -0.0, 5, 6, np.int8(1), np.float32(1)]):
        assert_same(ops.product(x, y), x * y)


def test_a_list_that_changed_is_read_again():
    sizes, xs = [1, 3], [np.zeros(2)]
    opsmith.split(np.zeros(4), sizes), opsmith.concat(xs)
    sizes.reverse(), xs.append(np.ones(1))
    assert [len(piece) for piece in opsmith.split(np.zeros(4), sizes)] == [3, 1]
    assert_same(opsmith.concat(xs), [0.0, 0.0, 1.0])


def test_a_result_list_is_the_callers_to_change():
    opsmith.split(np.zeros(4), 2).clear()
    assert len(opsmith.split(np.zeros(4), 2)) == 2


def test_the_shortcut_passes_on_whatever_it_was_not_made_for(ops):
    x = drawn((6, 6), "float32")
    ops.product(x, x)
    others = [layout(x) for layout in LAYOUTS.values()]
    others += [x.T, x[0], x[:, :1].copy(), x[None], x[0, 0, ...], x.astype("int32"), x.tolist()]
    for y in others:
        assert_same(ops.product(x, y), x * y)
        assert_same(ops.product(y, x), x * y)
    for same in (x[:0], x[0, 0, ...], np.resize(x, (3, 1, 50_000))):
        assert_same(ops.product(same, same), same * same)
    with pytest.raises(opsmith.ShapeError):
        ops.product(x, x.reshape(4, 9))


def test_many_attr_values_and_dtypes_may_take_turns(ops):
    for by, dtype in twice([*itertools.product(range(12), ["int64", "float32"])]):
        assert_same(ops.times(np.ones(3, dtype), by), np.full(3, by, dtype))


def refused(x, out):
    with pytest.raises(opsmith.ShapeError):
        opsmith.relu(x, out=out[1:])


PATHS = {
    "shortcut": lambda x, out: opsmith.relu(x),
    "shortcut with out": lambda x, out: opsmith.relu(x, out=out),
    "in place": lambda x, out: opsmith.relu(out, out=out),
    "strided": lambda x, out: opsmith.swiglu(x.T, x, out=out),
    "overlapping": lambda x, out: opsmith.swiglu(out.T, x, out=out),
    "scalar": lambda x, out: opsmith.less_than(x, 2),
    "complex": lambda x, out: opsmith.equal(x, 2j),
    "split": lambda x, out: opsmith.split(x, 2, 1),
    "concat": lambda x, out: opsmith.concat([x, out]),
    "refused": refused,
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("side", [8, 1024])
def test_a_call_leaves_reference_counts_as_they_were(path, side):
    x, out = np.ones((side, side), "float32"), np.ones((side, side), "float32")
    watched = [x, out, x.dtype, np.dtype(bool), None]

    def counts_after(calls):
        for _ in range(calls):
            PATHS[path](x, out)
        gc.collect()
        return np.array([sys.getrefcount(each) for each in watched])

    before = counts_after(3)
    # Shared objects gain and lose a few references for other reasons.
    assert (abs(counts_after(20) - before) <= [0, 0, 5, 5, 10]).all()


@pytest.mark.parametrize("path", sorted(PATHS.keys() - {"refused"}))
def test_a_new_plan_holds_neither_inputs_nor_results(path):
    x, out = np.ones((14, 14), "float32"), np.ones((14, 14), "float32")
    result = PATHS[path](x, out)
    references = list(map(weakref.ref, [x, out, result[0] if path == "split" else result]))
    del x, out, result
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.parametrize(
    "call",
    [
        lambda ops, n: ops.product(np.zeros(n), 2.0),
        lambda ops, n: ops.times(np.zeros(3), n / 7),
        lambda ops, n: opsmith.split(np.zeros(4), range(1, 4, 2)),
    ],
    ids=["shapes", "attrs", "keys that never recur"],
)
def test_memory_is_bounded_when_every_call_is_new(ops, call):
    def blocks_after(numbers):
        for n in numbers:
            call(ops, n)
        gc.collect()
        return sys.getallocatedblocks()

    # An op keeps some hundreds of plans, each of some tens of blocks.
    before = blocks_after(range(1, 10))
    assert blocks_after(range(10, 4000)) - before < 30_000


def test_a_changing_number_reaches_the_kernel_without_a_new_plan(generate):
    ops = generate("""
        - name: scaled
          inputs: [x]
          attrs: {by: {type: float, max: 100}}
          dtypes: [float64]
          formula: x * by
    """)
    op = sys.modules[ops.scaled.__module__]._op
    x, by = np.ones(4)[::2], np.array(1.0)
    for value in (0.0, -0.0, 0.5, 1.5, 0.0):
        assert ops.scaled(x, value).tobytes() == (x * value).tobytes()
    assert len(op._plans._plans) == 1
    with pytest.raises(ops.AttrError, match="scaled: by must be at most 100"):
        ops.scaled(x, 101.0)
    for by[()] in (2.0, 3.0, 2.0):
        assert ops.scaled(x, by)[0] == by


def test_an_attr_of_several_types_is_not_taken_from_an_earlier_call(generate):
    ops = generate("""
        - name: affine
          inputs: [x]
          attrs: {shift: [bool, float], scale: float}
          dtypes: [float64]
          formula: x * scale + shift
    """)
    for x, shift in itertools.product([np.ones(2), np.ones(4)[::2]], [1.0, 5.0, True, False, 7.0]):
        assert_same(ops.affine(x, shift, 2.0), x * 2 + shift)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_a_million_calls_that_all_differ():
    script = """
        import numpy as np, opsmith

        random, x = np.random.default_rng(0), np.ones((300, 300), "float32")
        calls = [
            lambda a, v: opsmith.add(a, v),
            lambda a, v: opsmith.rms_norm(a, eps=v),
            lambda a, v: opsmith.full(a.shape, v),
            lambda a, v: opsmith.polyval(a, [v, 1]),
            lambda a, v: opsmith.roll(a, int(v * 1e9)),
        ]
        for round in range(10):
            for at, (rows, columns) in enumerate(random.integers(1, 300, (100_000, 2)).tolist()):
                calls[at % len(calls)](x[:rows, :columns], random.random())
            print(open("/proc/self/statm").read().split()[1])
    """
    pages = list(map(int, processes.finish(processes.start(script), patience=1800).split()))
    assert max(pages[2:]) < 1.1 * pages[1], pages


def test_a_plan_that_checks_subscripts_holds_no_input():
    logits = np.ones((1, 23))
    watched = weakref.ref(logits)
    opsmith.vjp.cross_entropy(logits, np.zeros(1, int))[1](np.ones(1))
    del logits
    gc.collect()
    assert watched() is None
