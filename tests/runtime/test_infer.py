"""`Meta`, and rules over named and unknown dimensions."""

import copy
import pickle

import numpy as np
import pytest

from opsmith import DTypeError, Meta, ShapeError, infer


def floats(*shape):
    return Meta(shape, "float32")


def test_a_meta_is_a_value():
    meta = Meta([np.int64(2), "n", None], np.float32)
    assert meta == floats(2, "n", None) != Meta(meta.shape, "float64")
    assert len({meta, copy.deepcopy(meta), pickle.loads(pickle.dumps(meta)), eval(repr(meta))}) == 1
    with pytest.raises(AttributeError):
        meta.shape = ()


def test_a_size_is_known_where_it_can_be():
    assert [floats(*shape).size for shape in [(), (2, 3), ("n", 3), (None, 0)]] == [1, 6, None, 0]


@pytest.mark.parametrize("shape", [3, "n", (-1,), (1.0,), (True,), ((1,),), (np.zeros(2, int),)])
def test_a_meta_refuses_a_bad_shape(shape):
    with pytest.raises(ShapeError):
        Meta(shape, "float32")


@pytest.mark.parametrize("dtype", [None, "floating", object])
def test_a_meta_refuses_a_bad_dtype(dtype):
    with pytest.raises(DTypeError):
        Meta((), dtype)


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        *[("n", "n", "n"), ("n", 1, "n"), ("n", 5, 5), ("n", 0, 0), ("n", "m", None)],
        *[("n", None, None), (None, 1, None), (None, 5, 5), (0, 1, 0)],
    ],
)
def test_broadcasting_keeps_what_is_certain(a, b, result):
    assert infer.swiglu(floats(a), floats(b)) == floats(result)
    assert infer.swiglu(floats(b), floats(a)) == floats(result)


def test_a_name_survives_where_a_rule_passes_it_through():
    x = floats("batch", 6)
    assert infer.split(x, 3, axis=1) == [floats("batch", 2)] * 3
    assert infer.unstack(x, 1) == (floats("batch"),) * 6
    assert infer.concat([x, x], 1) == floats("batch", 12)
    assert infer.stack([floats(None, 6), x]) == floats(2, "batch", 6)
    assert infer.less_than(floats("n"), floats(1, 6), 0) == Meta(("n", 6), bool)


def test_arithmetic_on_a_name_gives_none():
    x = floats("batch", 6)
    assert infer.split(x, 2) == [floats(None, 6)] * 2
    assert infer.split(x, [2, -1]) == [floats(2, 6), floats(None, 6)]
    assert infer.concat([x, x]) == floats(None, 6)


def test_known_sizes_are_still_checked():
    with pytest.raises(ShapeError, match=r"\('n', 2\) and \('n', 3\)"):
        infer.concat([floats("n", 2), floats("n", 3)])


def test_unstack_needs_num_for_an_axis_that_is_not_known():
    assert infer.unstack(floats("n", 2), num=3) == (floats(2),) * 3
    with pytest.raises(ShapeError, match="num is needed"):
        infer.unstack(floats("n", 2))


def test_infer_takes_arrays_and_scalars_and_needs_no_device_or_memory():
    assert infer.swiglu(np.zeros(3, "float16"), 2.0) == Meta((3,), "float16")
    assert infer.arange(2**50, device="gpu") == Meta((2**50,), "int64")


@pytest.fixture(scope="module")
def by_rule(generate):
    """A function that infers by a rule over `x` and its two sizes, `a` and `b`."""
    package = generate("""
        - name: f
          inputs: [x]
          attrs: {rule: str}
          dtypes: [float32]
          infer_meta: |
            import math
            a, b = x.shape
            return Meta(eval(rule, {"a": a, "b": b, "x": x, "math": math}), x.dtype)
          body: x
          examples: [{args: {x: [[1.0]], rule: "a, b"}, out: [[1.0]]}]
    """)
    return lambda rule, *shape: package.infer.f(floats(*shape), rule).shape


@pytest.mark.parametrize(
    ("rule", "shape", "result"),
    [
        ("b, a", ("n", None), (None, "n")),
        ("a * 2, 2 * a, a + b, a // 2, x.size", ("n", 3), (None,) * 5),
        ("[math.ceil(a / 2), math.prod((a, b)), *divmod(2, a)]", ("n", 3), (None,) * 4),
        ("min(a, b), max(a, 1), b", ("n", 3), (None, None, 3)),
        ("min(a, b),", ("n", "n"), ("n",)),
        ("a if a == b else 7,", ("n", "n"), ("n",)),
        ("a if a == b else 7,", ("n", "m"), (None,)),
        ("a if a == b else 7,", (None, None), (None,)),
        ("b if a > 4 else b, 1 if a else 2", ("n", "m"), ("m", None)),
        ("a | 1, a ^ 1, 2**a, 8 >> a", ("n", 1), (None,) * 4),
    ],
)
def test_a_rule_written_for_ints_gives_what_holds_on_every_branch(by_rule, rule, shape, result):
    assert by_rule(rule, *shape) == result


@pytest.mark.parametrize(
    "rule",
    [
        "[n for n in (a, b) if n != 1]",
        "[1] * a",
        "range(a)",
        "[sum(a == k for k in range(40))]",
    ],
)
def test_a_rule_that_needs_the_size_says_so(by_rule, rule):
    with pytest.raises(ShapeError, match="known"):
        by_rule(rule, "n", 3)
