"""More elements than a 32-bit index can count. Each test needs up to 7 GB."""

import numpy as np
import pytest

import opsmith

pytestmark = pytest.mark.slow

SIZE = 2**31 + 6


@pytest.fixture
def x():
    x = np.zeros(SIZE, "int8")
    x[[0, 2**31 - 1, 2**31, -1]] = 1, 2, 3, 4
    return x


def test_a_contiguous_formula_reaches_the_last_element(x):
    assert np.flatnonzero(opsmith.greater_than(x, 1)).tolist() == [2**31 - 1, 2**31, SIZE - 1]
    out = np.empty(SIZE, bool)
    for _ in range(2):  # The second call takes the shortcut.
        out[-1] = False
        assert opsmith.equal(x, x, out=out).all()


def test_a_strided_formula_reaches_the_last_element(x):
    assert np.flatnonzero(opsmith.equal(x[::-1], 1)).tolist() == [SIZE - 1]
    assert np.flatnonzero(opsmith.equal(x.reshape(-1, 2), np.int8([3, 4]))).tolist() == [
        2**31,
        SIZE - 1,
    ]


def test_a_stride_may_be_over_2_gib(x):
    assert opsmith.relu(x[:: 2**31]).tolist() == [1, 3]


def test_small_inputs_may_broadcast_to_a_huge_result():
    found = opsmith.equal(np.arange(46341)[:, None], np.arange(46341))
    assert found.diagonal().all()
    assert np.count_nonzero(found) == 46341


def test_equal_all_sees_the_last_element(x):
    y = x.copy()
    assert opsmith.equal_all(x, y)
    y[-1] = 0
    assert not opsmith.equal_all(x, y)


def test_split_and_concat_reach_the_last_element(x):
    head, tail = opsmith.split(x, [2**31 + 1, -1])
    assert (head[-2:].tolist(), tail.tolist()) == ([2, 3], [0, 0, 0, 0, 4])
    whole = opsmith.concat([tail, head])
    assert np.flatnonzero(whole).tolist() == [4, 5, SIZE - 2, SIZE - 1]


def test_unstack_and_stack_reach_the_last_element(x):
    even, odd = opsmith.unstack(x.reshape(-1, 2), 1)
    assert (even[2**30], odd[-1]) == (3, 4)
    whole = opsmith.stack([even, odd], 1)
    assert np.flatnonzero(whole).tolist() == [0, 2**31 - 1, 2**31, SIZE - 1]


def test_arange_reaches_the_last_element():
    found = opsmith.arange(-(2**31), 5.5, 1, "float16")
    assert found.shape == (SIZE,)
    assert found[-8:].tolist() == list(range(-2, 6))


def test_reductions_reach_the_last_element(x):
    assert (opsmith.sum(x), opsmith.max(x), opsmith.argmax(x)) == (10, 4, SIZE - 1)
    assert opsmith.sum(x.reshape(-1, 2), 0).tolist() == [4, 6]
    assert opsmith.max(x.reshape(-1, 2), 1)[-3:].tolist() == [3, 0, 4]


def test_a_stencil_and_a_gather_reach_the_last_element(x, generate):
    ops = generate("""
        - {name: steps, inputs: [x], dtypes: int8, signature: (n)->(n), boundary: zero,
           formula: "out[i] = x[i] - x[i - 1]"}
    """)
    assert ops.steps(x)[-7:].tolist() == [2, 1, -3, 0, 0, 0, 4]
    assert opsmith.take(x, np.full(1 << 16, SIZE - 1)).min() == 4
