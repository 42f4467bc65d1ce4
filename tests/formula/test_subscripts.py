"""Computed subscripts, parts and loops: what the drawn formulas do not reach."""

import tracemalloc

import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith
from opsmith import AttrError, Meta, ShapeError

SPEC = """
defaults: {dtypes: [floating, complex], reference: "0"}
ops:
  - name: pick
    inputs: {x: {}, at: {dtype: integer}}
    attrs: {mode: {type: str, default: raise, choices: [raise, zero, clamp, wrap]}}
    signature: (n),(m)->(m)
    boundary: mode
    formula: out[i] = x[at[i]]
  - name: after
    inputs: {x: {}, at: {dtype: integer}}
    signature: (n),()->()
    formula: x[at + 1]
  - name: embed
    inputs: {table: {}, ids: {dtype: integer}}
    signature: (v,d),()->(d)
    formula: out[j] = table[ids, j]
  - name: steps
    inputs: [x]
    signature: (n)->(n)
    formula: out[i] = x[i] - x[i - 1] if i > 0 and x[i - 1] != 9 else 0
  - name: shifted
    inputs: [x]
    attrs: {by: int}
    signature: (n)->(n-by)
    formula: out[i] = x[i + by]
  - name: valid
    inputs: [x, w]
    signature: (n),(m)->(n-m+1)
    formula: out[i] = sum(x[i + k] * w[k])
  - name: variation
    inputs: [x]
    signature: (n)->()
    boundary: clamp
    formula: sum(abs(x[i + 1] - x[i]))
  - name: nearest
    inputs: [a, b]
    dtypes: [floating]
    signature: (n,d),(m,d)->(n)
    formula: t[i, j] = sum((a[i, k] - b[j, k]) ** 2); out[i] = min(t[i, j])
  - name: rotation
    inputs: [angle]
    signature: ()->(2,2)
    formula: |
      out[0, 0] = cos(angle)
      out[0, 1] = -sin(angle)
      out[1, j] = sin(angle) if j == 0 else cos(angle)
  - name: bisect
    inputs: [edges, x]
    dtypes: [floating]
    signature: (n),()->()
    formula: |
      out = 0
      high = n
      for _ in range(64):
          if out >= high:
              break
          middle = (out + high) // 2
          is_above = edges[middle] <= x
          out = middle + 1 if is_above else out
          high = high if is_above else middle
  - name: chase
    inputs: {links: {}, rounds: {dtype: integer}}
    dtypes: [integer]
    signature: (n),()->()
    formula: |
      out = 0
      for _ in range(rounds):
          out = links[out]
  - name: power
    inputs: {x: {}, times: {dtype: integer}}
    formula: |
      out = 1
      for _ in range(times):
          out *= x
  - name: triangle
    inputs: [n]
    dtypes: [integer]
    formula: |
      out = 0
      for a in range(n):
          for b in range(n):
              if b > a:
                  break
              out += 1
"""


@pytest.fixture(scope="module")
def ops(generate):
    return generate(SPEC)


WILD = [-(2**63), -(2**40), -11, -1, 0, 9, 10, 2**31, 2**63 - 1]


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("times", [1, 600])
def test_no_index_reads_outside(ops, dtype, times):
    x, at = np.arange(1, 11).astype(dtype), np.tile(np.int64(WILD), times)
    inside = (at >= 0) & (at < 10)
    assert_same(ops.pick(x, at, "zero"), np.where(inside, x[at.clip(0, 9)], 0))
    assert_same(ops.pick(x, at, "clamp"), x[at.clip(0, 9)])
    assert_same(ops.pick(x, at, "wrap"), x[at % 10])
    with pytest.raises(
        ShapeError, match=f"pick: the index {2**63 - 1} is out of range for a size of 10"
    ):
        ops.pick(x, at)


@pytest.mark.parametrize("index", [-(2**63), -1, 3])
def test_a_bad_index_is_named_and_nothing_is_written(ops, index):
    out = np.zeros(3)
    ops.pick(np.ones(3), np.int64([0, 1, 2]), out=np.zeros(3))
    with pytest.raises(ShapeError, match=f"the index {index} is"):
        ops.pick(np.ones(3), np.int64([0, index, 2]), out=out)
    assert not out.any()


def test_an_empty_array_has_no_element_to_stand_in(ops):
    assert_same(ops.pick(np.ones(0), [0], "zero"), np.zeros(1))
    assert ops.pick(np.ones(0), np.int64([])).shape == (0,)
    for mode in ("raise", "clamp", "wrap"):
        with pytest.raises(ShapeError, match="size of 0"):
            ops.pick(np.ones(0), [0], mode)


def test_a_subscript_does_not_wrap_in_a_narrow_dtype(ops):
    assert ops.after(np.arange(300.0), np.uint8(255)) == 256


@pytest.mark.parametrize("size", [4, 9000])
def test_an_untaken_branch_reads_nothing(ops, size):
    x = np.arange(size, dtype="float64") ** 2
    expected = np.diff(x, prepend=0)
    expected[4:5] = 0
    assert_same(ops.steps(x), expected)
    assert ops.steps(x, out=x) is x
    assert_same(x, expected)


def test_a_computed_size_is_inferred_and_checked(ops):
    assert ops.infer.valid(Meta(("b", 9), "float32"), Meta((3,), "float32")).shape == ("b", 7)
    assert_same(ops.shifted(np.arange(5.0), 2), np.arange(2.0, 5))
    with pytest.raises(ShapeError, match="the size n - by is -1"):
        ops.shifted(np.ones(5), 6)
    with pytest.raises(ShapeError, match="the index -1 is"):
        ops.shifted(np.ones(5), -1)
    with pytest.raises(ShapeError, match=r"x has shape \(5,\), but 2 \* h is 4"):
        opsmith.rope(np.ones(5), np.ones(2), np.ones(2))


def test_a_gathers_gradient_adds_up_in_a_fixed_order(ops, set_threads):
    random = np.random.default_rng(0)
    table, ids = random.random((50, 40), "float32"), random.integers(0, 48, (30, 700))
    seeds, expected = random.random((30, 700, 40), "float32"), np.zeros((50, 40))
    np.add.at(expected, ids, seeds)
    for threads in (1, 3):
        set_threads(threads)
        assert_same(ops.vjp.embed(table, ids)[1](seeds)[0], expected.astype("float32"))


def test_a_long_sum_of_neighbours_is_accurate_on_any_number_of_threads(ops, set_threads):
    x, results = np.random.default_rng(0).random(1_000_003, "float32"), []
    for threads in (1, 3):
        set_threads(threads)
        results.append(ops.variation(x))
    assert results[0] == results[1] == pytest.approx(abs(np.diff(x)).sum(dtype=float), rel=3e-7)


def test_nothing_as_large_as_a_reduced_index_times_the_output_is_allocated(ops):
    random = np.random.default_rng(0)
    a, b, x, w = (random.random(shape) for shape in ((2000, 3), (1500, 3), 50_000, 100))

    def work():
        out, pullback = ops.vjp.nearest(a, b)
        sums, other = ops.vjp.valid(x, w)
        return out, pullback(np.ones(2000)), sums, other(np.ones(49_901))

    work()
    tracemalloc.start()
    out, (da, db), sums, (dx, dw) = work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3e6
    squares = ((a[:, None] - b) ** 2).sum(-1)
    np.testing.assert_allclose(out, squares.min(1))
    np.testing.assert_allclose(da, 2 * (a - b[squares.argmin(1)]))
    np.testing.assert_allclose(db.sum(0), -da.sum(0))
    np.testing.assert_allclose(sums, np.correlate(x, w))
    np.testing.assert_allclose(dx, np.convolve(np.ones(49_901), w))
    np.testing.assert_allclose(dw, np.correlate(x, np.ones(49_901)))


def test_an_output_is_assembled_from_its_parts(ops):
    angle = np.linspace(0, 3, 50)
    c, s = np.cos(angle), np.sin(angle)
    out, pullback = ops.vjp.rotation(angle)
    np.testing.assert_allclose(out, np.moveaxis([[c, -s], [s, c]], -1, 0), atol=1e-15)
    np.testing.assert_allclose(pullback(np.ones_like(out))[0], -2 * s, atol=1e-15)


def test_each_element_loops_by_itself(ops):
    edges, x = np.arange(100.0), np.random.default_rng(0).uniform(-5, 105, 333)
    assert_same(ops.bisect(edges, x), np.searchsorted(edges, x, "right"))
    n = np.arange(-2, 70)
    assert_same(ops.triangle(n), np.where(n > 0, n * (n + 1) // 2, 0))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_state_takes_the_dtype_of_what_it_becomes(ops, dtype):
    times = np.arange(40, dtype="int8")
    assert_same(ops.power(np.array(2, dtype), times), (2.0 ** times.astype(float)).astype(dtype))


def test_a_loops_gradient_is_derived(ops):
    times = np.arange(40)
    (slope, _) = ops.vjp.power(np.full(40, 0.5), times)[1](np.ones(40))
    assert_same(slope, times * 0.5 ** (times - 1.0))


def test_a_subscript_is_checked_only_in_rounds_that_run(ops):
    links = np.int64([2, 7, 1])
    assert ops.chase(links, np.int64([0, 1, 2, 3])).tolist() == [0, 2, 1, 7]
    with pytest.raises(ShapeError, match="the index 7 is"):
        ops.chase(links, np.int64([1, 4]))


def test_the_length_of_an_array_attr_has_a_limit():
    assert opsmith.polyval(1.0, np.ones(256)) == 256
    assert opsmith.polyval(np.inf, [1, 0]) == np.inf
    with pytest.raises(AttrError, match="257 numbers"):
        opsmith.polyval(1.0, np.ones(257))
