"""NumPy 2's dtypes, except that literals and attrs never widen and halves are rounded once."""

import itertools

import numpy as np
import pytest
from tests.arrays import ALL, FLOATS, HALVES, assert_same, drawn, extremes

from opsmith_runtime import AttrError, DTypeError
from opsmith_runtime.blocks import fused

NUMPY_DTYPES = [dtype for dtype in ALL if dtype != "bfloat16"]


@pytest.fixture(scope="module")
def ops(generate):
    return generate("""
        defaults: {inputs: [x], dtypes: [all]}
        ops:
          - {name: add, inputs: [x, y], formula: x + y}
          - {name: scale, attrs: {by: scalar}, formula: x * by}
          - {name: above, attrs: {limit: scalar}, dtypes: [integer], formula: x > limit}
          - {name: shrink, attrs: {bits: int}, dtypes: [floating], formula: x * 2 ** -bits}
          - name: pick
            inputs: {mask: {dtype: bool}, x: , y: }
            formula: where(mask, x, y)
          - name: shift
            inputs: {x: , by: {dtype: [uint8, uint16]}}
            dtypes: [integer]
            formula: x + by
          - {name: narrow, outputs: {out: {dtype: int8}}, dtypes: [floating], formula: x * 2}
    """)


def test_any_two_dtypes_promote_as_in_numpy(ops):
    for a, b in itertools.product(NUMPY_DTYPES, repeat=2):
        assert ops.add(np.zeros(0, a), np.zeros(0, b)).dtype == np.result_type(a, b), (a, b)


def test_python_scalars_promote_as_in_numpy(ops):
    for dtype, scalar in itertools.product(NUMPY_DTYPES, [True, 1, 1.0, 1j]):
        assert ops.add(np.zeros(0, dtype), scalar).dtype == np.result_type(dtype, scalar)


@pytest.mark.parametrize(
    ("other", "common"),
    [
        *[("bool", "bfloat16"), ("int8", "bfloat16"), ("int16", "float32"), ("int32", "float64")],
        *[("float16", "float32"), ("float32", "float32"), ("complex64", "complex64")],
    ],
)
def test_bfloat16_promotes_to_a_dtype_that_holds_both(ops, other, common):
    x, y = drawn(9, "bfloat16"), drawn(9, other, 1)
    assert_same(ops.add(x, y), x.astype("float32").astype(common) + y.astype(common))


@pytest.mark.parametrize(
    "dtypes",
    [
        *[("int8", "uint8"), ("uint32", "int32"), ("uint64", "int64"), ("bool", "uint16")],
        *[("uint8", "float16"), ("int16", "float16"), ("uint64", "float32")],
        *[("float16", "float64"), ("int32", "complex64"), ("float16", "complex64")],
    ],
    ids=str,
)
def test_mixed_dtypes_give_numpys_values(ops, dtypes):
    x, y = extremes(dtypes[0])[:, None], extremes(dtypes[1])
    with np.errstate(all="ignore"):
        assert_same(ops.add(x, y), x + y)


@pytest.mark.parametrize("number", [128, -129, 2**63, 2**100])
def test_a_python_integer_that_does_not_fit_is_refused(ops, number):
    x = np.int8([1])
    assert_same(ops.add(x, 127), np.int8([-128]))
    with pytest.raises(DTypeError, match=r"add: .* y does not fit int8"):
        ops.add(x, number)
    with pytest.raises(AttrError, match=f"scale: .*{number} does not fit int8"):
        ops.scale(x, number)


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64"])
def test_literals_and_attrs_never_widen(ops, dtype):
    x = np.array([2, 8], dtype)
    assert_same(fused("x * 0.5 + sqrt(4) * pi * 0", "x")(x), np.array([1, 4], dtype))
    assert_same(ops.scale(x, np.float64(0.5)), np.array([1, 4], dtype))


@pytest.mark.parametrize(
    ("formula", "x", "result"),
    [
        ("x + 1", np.uint8([255]), np.uint8([0])),
        ("x + 1", [True], [2]),
        ("x * 0.5", np.int8([3]), [1.5]),
        ("x / 2", np.int8([3]), [1.5]),
        ("x ** 2", np.int8([12]), np.int8([-112])),
        ("x ** 2.0", np.int8([12]), [144.0]),
        ("x ** -1", np.float32([4]), np.float32([0.25])),
        ("2 ** x", np.float32([4]), np.float32([16])),
        ("x * 1j", np.float32([2]), np.complex64([2j])),
        ("x < -1", np.uint8([255]), [False]),
        ("x < 2**64", np.uint64([2**64 - 1]), [True]),
        ("x == -2**63 - 1", np.int64([-(2**63)]), [False]),
        ("1.0 if x > 0 else 0.1", np.float32([1, -1]), np.float32([1, 0.1])),
        ("(x > 0) * 0.1 * x", np.float32([1]), np.float32([0.1])),
        ("x * -0.0", [1.0], [-0.0]),
        ("x + 1e-320", [0.0], [1e-320]),
        ("x + 1e300", np.float32([0]), np.float32([np.inf])),
    ],
)
def test_a_literal_gives_only_its_kind(formula, x, result):
    assert_same(fused(formula, "x")(x), result)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "uint64"])
@pytest.mark.parametrize("limit", [-1, 256, 2**63 - 1, -(2**63)])
def test_an_integer_attr_compares_exactly(ops, dtype, limit):
    x = extremes(dtype)
    assert ops.above(x, limit).tolist() == [value > limit for value in x.tolist()]


def test_arithmetic_on_attrs_alone_is_pythons(ops):
    assert_same(ops.shrink(np.float32([8]), 2), np.float32([2]))


@pytest.mark.parametrize("dtype", HALVES)
def test_halves_are_computed_in_float32_and_rounded_once(dtype):
    x, y = np.random.default_rng(0).uniform(-300, 300, (2, 1000)).astype(dtype)
    a, b = x.astype("float32"), y.astype("float32")
    assert_same(fused("(x * y + x) / y", "x", "y")(x, y), ((a * b + a) / b).astype(dtype))


def test_astype_rounds_in_the_middle_of_a_formula():
    x = np.float32([0.1, 2049])
    assert_same(fused('astype(x, "float16") - x', "x")(x), x.astype("float16") - x)


def test_an_input_with_its_own_dtype_is_outside_promotion(ops):
    assert_same(ops.pick([True, False], np.float16(1), 2), np.float16([1, 2]))
    with pytest.raises(DTypeError, match="mask is int64"):
        ops.pick([1, 0], 1.0, 2.0)


def test_a_python_integer_takes_an_own_dtype_that_holds_it(ops):
    assert_same(ops.shift(np.uint8([1]), 300), np.uint16([301]))
    for number in (-1, 70_000, 2**70):
        with pytest.raises(DTypeError, match=f"by is the Python int {number}"):
            ops.shift(np.uint8([1]), number)


def test_an_output_is_converted_to_its_own_dtype(ops):
    assert_same(ops.narrow([1.3, 1e9, np.nan]), np.int8([2, 127, 0]))


@pytest.fixture(scope="module")
def indexed(generate):
    return generate("""
        defaults: {inputs: [x], signature: (n)->(n), dtypes: [integer]}
        ops:
          - name: centroid
            signature: (h,w)->()
            formula: sum(i * x[i, j]) / sum(x[i, j])
          - {name: moved, formula: "out[i] = i + x[i]"}
          - {name: stretched, formula: "out[i] = x[i] * n"}
          - {name: centred, formula: "out[i] = (i - n // 2) * sum(x[j])"}
          - {name: hashed, dtypes: [uint64], formula: "out[i] = (x[i] + i) % (n - 1)"}
          - name: weighted
            signature: null
            formula: |
              out = 0
              for k in range(4):
                  out += k * x
          - name: repeated
            signature: null
            formula: |
              out = 0
              for _ in range(20):
                  out += x
          - name: between
            inputs: {x: , start: {dtype: integer}, stop: {dtype: integer}}
            signature: (n),(),()->()
            formula: |
              out = 0
              for t in range(stop - start):
                  out += x[start + t]
          - name: middle
            inputs: {x: , start: {dtype: integer}, stop: {dtype: integer}}
            signature: (n),(),()->()
            formula: |
              at = (start + stop) // 2
              out = x[at]
          - {name: capped, formula: "out[i] = clip(x[i], i - 1, n - 1)"}
          - {name: raised, formula: "out[i] = maximum(x[i], i - 1)"}
          - {name: lowered, formula: "out[i] = minimum(x[i], i - 1)"}
          - {name: marked, formula: "out[i] = x[i] if x[i] > 250 else (n if x[i] > 0 else 0)"}
          - name: mixed
            inputs: {x: , y: {dtype: uint8}}
            signature: (n),(n)->(n)
            dtypes: [uint64]
            formula: |
              h[i] = (x[i] + (n - 1 - i)) * 0x9E3779B97F4A7C15
              out[i] = h[i] ^ y[i] * i ^ (x[i] - i)
          - name: stirred
            signature: null
            dtypes: [uint64]
            formula: |
              out = x
              for k in range(20):
                  out = out * 3 - k
          - name: tone
            attrs: {f: float}
            dtypes: [floating]
            formula: out[i] = x[i] * sin(2 * pi * f * i / 48000)
          - name: timed
            inputs: {x: , ticks: {dtype: int32}}
            signature: null
            dtypes: [floating]
            formula: x * sin(0.1 * ticks)
    """)


def test_an_index_is_an_int64_beside_a_narrower_integer(indexed):
    assert indexed.centroid(np.full((480, 640), 200, "uint8")) == 239.5
    assert_same(indexed.moved(np.full(300, -3, "int8")), np.arange(300) - 3)


def test_so_are_a_size_and_a_loops_counter(indexed):
    assert_same(indexed.stretched(np.full(300, 2, "uint8")), np.full(300, 600))
    assert_same(indexed.weighted(np.int8([100])), [600])


def test_a_loop_that_starts_from_a_literal_keeps_the_arrays_dtype(indexed):
    assert_same(indexed.repeated(np.int8([3])), np.int8([60]))


def test_an_index_beside_a_uint64_keeps_its_sign_and_a_hash_its_bits(indexed):
    assert_same(indexed.centred(np.ones(4, "uint8")), [-8, -4, 0, 4])
    keys = [2**64 - 9] * 8
    assert indexed.hashed(np.uint64(keys)).tolist() == [(keys[i] + i) % 7 for i in range(8)]


@pytest.mark.parametrize(
    ("formula", "result"),
    [
        ("x + where(x > 0, 300, 0)", [301, 0]),
        ("x * (x > 0) * 1 + (x > 0) * 255", [256, 0]),
        ("x if x > 0 else (255 if x < 9 else 7)", np.uint8([1, 255])),
        ("~(x ^ (0xF0 if x & 1 else 0)) >> 4", np.uint8([0, 15])),
        ("x if x > 0 else (300 if x < 9 else 7)", [1, 300]),
    ],
)
def test_a_choice_of_literals_does_not_wrap(formula, result):
    assert_same(fused(formula, "x")(np.uint8([1, 0])), result)


@pytest.mark.parametrize(("start", "stop"), [("uint8", "uint8"), ("uint64", "int8")])
def test_a_loops_count_is_computed_in_int64(indexed, start, stop):
    found = indexed.between(np.arange(5), np.array([1, 3], start), np.array([4, 2], stop))
    assert_same(found, [6, 0])


def test_a_uint64_is_limited_exactly_by_what_may_be_negative(indexed):
    x = np.uint64([1, 2, 2**64 - 1])
    assert indexed.capped(x).tolist() == [1, 2, 2]
    assert indexed.raised(x).tolist() == x.tolist()
    assert indexed.lowered(x).tolist() == [-1, 0, 1]


def test_what_is_made_with_an_index_never_turns_a_uint64_into_a_float(indexed):
    x, y, whole = [2**63 + 5, 2**60 + 1, 7], [200, 100, 250], 2**64
    hashes = [(x[i] + 2 - i) * 0x9E3779B97F4A7C15 % whole ^ y[i] * i ^ (x[i] - i) for i in range(3)]
    assert_same(indexed.mixed(np.uint64(x), np.uint8(y)), np.uint64(hashes))
    stirred = [(each * 3**20 - sum(k * 3 ** (19 - k) for k in range(20))) % whole for each in x]
    assert_same(indexed.stirred(np.uint64(x)), np.uint64(stirred))


def test_a_size_in_a_chain_of_choices_is_no_literal(indexed):
    assert_same(indexed.marked(np.ones(300, "uint8")), np.full(300, 300))


def test_integer_inputs_that_are_declared_alike_can_make_a_subscript(indexed):
    assert indexed.middle(np.arange(5) * 10, np.int32(1), np.int32(4)) == 20


def test_arithmetic_on_indices_is_float64_until_it_meets_an_array(indexed):
    count = 60 * 48000
    found = indexed.tone(np.ones(count, "float32"), 10000.3)
    assert found.dtype == "float32"
    expected = np.sin(2 * np.pi * 10000.3 * np.arange(count) / 48000)
    assert abs(found - expected).max() < 1e-7
    ticks = np.int32([2**31 - 1])
    assert_same(indexed.timed(np.float32([1]), ticks), np.sin(0.1 * ticks).astype("float32"))


def test_a_loop_takes_a_batch_of_one(indexed):
    assert_same(indexed.between(np.arange(5), 1, [3]), [3])
    assert_same(indexed.between(np.arange(5)[None], [[0], [1]], [[3]]), [[3], [3]])
