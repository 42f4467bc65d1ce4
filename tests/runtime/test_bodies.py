"""Kernels in Python: what they are given, and what is made of their results."""

import numpy as np
import pytest
from tests.arrays import LAYOUTS, assert_all_same, assert_same, drawn

from opsmith import KernelError, ShapeError

X = np.float32([1, 2, 3])


@pytest.fixture(scope="module")
def ops(generate):
    """Most of these run whatever function a test puts in `ops.act`."""
    return generate("""
        defaults:
          inputs: [x]
          dtypes: [all]
          infer_meta: same(x)
          body: ops.act(x)
          examples: [{args: {x: 1}, raises: KernelError}]
        ops:
          - name: plain
          - {name: packed, layout: contiguous}
          - {name: viewing, outputs: {out: {view_of: x}}}
          - {name: pair, outputs: [a, b], infer_meta: "x, x"}
          - {name: listing, outputs: {out: {list: true}}, infer_meta: "[x, x]"}
          - {name: selecting, infer_meta: "Meta((None,), x.dtype)", body: "x[x > 1]"}
          - {name: floating, dtypes: [floating], promote: floating}
          - {name: doubled, body: "ops.selecting(x).sum() * xp.ones(meta.shape, meta.dtype)"}
          - {name: bad_setup, setup: import no_such_module}
          - {name: bad_rule, infer_meta: x.shape}
          - {name: failing_rule, infer_meta: "x.shape[9]"}
          - name: binary
            inputs: {x: , y: {optional: true}}
            infer_meta: broadcast(x, y)
            body: ops.act(x, y)
          - name: by_dtype
            backends: {cpu: {dtypes: [float32], body: -x}}
    """)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_contiguous_kernel_gets_a_contiguous_aligned_native_array(ops, layout):
    def act(x):
        assert x.flags.c_contiguous and x.flags.aligned and x.dtype.isnative
        return x + 1

    ops.act, x = act, drawn((3, 4), "float32")
    assert_same(ops.packed(x), x + 1)
    assert_same(ops.packed(LAYOUTS[layout](x)), x + 1)


def test_an_input_is_copied_only_where_the_layout_needs_it(ops):
    seen = []
    ops.act = lambda x: seen.append(x) or x + 1
    ops.packed(X), ops.plain(X[::-1]), ops.packed(X[::-1])
    assert [np.shares_memory(x, X) for x in seen] == [True, True, False]


@pytest.mark.parametrize("x", [np.array(2.0), np.float64(2), 2.0], ids=repr)
def test_a_0d_input_stays_0d_through_a_contiguous_kernel(ops, x):
    ops.act = lambda x: x * (type(x) is np.ndarray and x.shape == ())
    assert_same(ops.packed(x), 2.0)


def test_a_body_gets_promoted_inputs(ops):
    ops.act = lambda x, y: x if y is None else np.full(x.shape, x.dtype == y.dtype, x.dtype)
    assert_same(ops.binary(np.int8([0]), np.float16(0)), np.float16([1]))
    assert_same(ops.binary(np.int8([0]), 0), np.int8([1]))
    assert_same(ops.binary(X), X)
    ops.act = np.sqrt
    assert_same(ops.floating(np.int8([2])), np.sqrt([2.0]))


@pytest.mark.parametrize(
    "act",
    [lambda x: x, lambda x: x[...], lambda x: np.broadcast_to(x.copy(), x.shape)],
    ids=["itself", "view", "broadcast"],
)
def test_a_result_is_new_and_writeable_whatever_the_body_returns(ops, act):
    ops.act = act
    results = [ops.plain(X)]
    ops.act = lambda x: [act(x)] * 2
    results += [*ops.pair(X), *ops.listing(X)]
    ops.act = lambda x: [act(x), act(x)]
    results += [*ops.pair(X), *ops.listing(X)]
    for index, result in enumerate(results):
        assert_same(result, X)
        assert result.flags.writeable
        assert not any(np.shares_memory(result, other) for other in (X, *results[:index]))


def test_two_outputs_do_not_share_memory(ops):
    def act(x):
        result = x + 1
        return result, result[::-1]

    ops.act = act
    for results in (ops.pair(X), ops.listing(X)):
        assert_all_same(results, [X + 1, X[::-1] + 1])
        assert not np.shares_memory(*results)


def test_only_view_of_keeps_a_view(ops):
    ops.act = lambda x: x[::-1]
    assert np.shares_memory(ops.viewing(X), X)


def test_a_size_may_depend_on_the_data(ops):
    assert_same(ops.selecting(X), X[1:])
    assert_same(ops.selecting(X + 1), X + 1)
    with pytest.raises(ShapeError, match="out has shape"):
        ops.selecting(X, out=np.zeros(3, "float32"))


def test_a_body_can_call_its_package(ops):
    assert_same(ops.doubled(X), np.float32([5, 5, 5]))


def test_a_backend_overrides_the_body_and_the_dtypes(ops):
    assert_same(ops.by_dtype(X), -X)
    assert [key.dtype for key in ops.registry.kernels("by_dtype") if key.backend == "cpu"] == [
        "float32"
    ]


@pytest.mark.parametrize(
    ("name", "act", "message"),
    [
        ("plain", lambda x: x[:2].copy(), r"shape \(2,\).*Meta\(\(3,\), 'float32'\)"),
        ("plain", lambda x: x.astype("float64"), "dtype float64"),
        ("plain", lambda x: None, "NoneType"),
        ("plain", lambda x: x.tolist(), "list"),
        ("plain", lambda x: 1 // 0, "ZeroDivisionError"),
        ("pair", lambda x: x + 1, "2 outputs"),
        ("listing", lambda x: [x + 1], "1 arrays for 2"),
        ("listing", lambda x: np.stack([x, x]), "a list"),
        ("bad_setup", None, "setup .*no_such_module"),
        ("bad_rule", None, "not a Meta"),
        ("failing_rule", None, "infer_meta failed: IndexError"),
    ],
)
def test_a_kernel_that_contradicts_its_spec_raises_kernel_error(ops, name, act, message):
    ops.act = np.copy
    ops.plain(X)
    ops.act = act
    with pytest.raises(KernelError, match=f"^{name}: .*{message}"):
        getattr(ops, name)(X)


@pytest.mark.parametrize("error", [ShapeError, MemoryError, KeyboardInterrupt])
def test_some_errors_of_a_body_pass_through(ops, error):
    def act(x):
        raise error("as raised")

    ops.act = act
    with pytest.raises(error, match="as raised"):
        ops.plain(X)


def test_a_view_of_one_of_many_inputs_is_copied(generate):
    ops = generate("""
        - name: tails
          inputs: {xs: {list: true}}
          outputs: {out: {list: true}}
          dtypes: [float64]
          infer_meta: "[resized(x, 0, 1) for x in xs]"
          body: "[x[-1:] for x in xs]"
          examples: [{args: {xs: [[1.0, 2.0]]}, out: [[2.0]]}]
    """)
    xs = [np.arange(3.0) + shift for shift in range(20)]
    for x, tail in zip(xs, ops.tails(xs), strict=True):
        assert tail[0] == x[-1]
        assert not np.shares_memory(x, tail)
