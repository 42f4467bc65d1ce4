"""Arrays for tests: telling values, awkward layouts, and an exact comparison."""

import ml_dtypes
import numpy as np

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
COMPLEX = ("complex64", "complex128")
REAL = ("bool", *INTEGERS, *FLOATS)
ALL = (*REAL, *COMPLEX)


def extremes(dtype):
    """The values of a dtype at which arithmetic goes wrong, and a few ordinary ones."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = {0, 1, 2, 3, 7, 100, info.bits - 1, info.bits, info.max // 2 + 1, info.max - 1}
        values |= {info.max, info.min, info.min + 1, *(-value for value in values)}
        return np.array(sorted(v for v in values if info.min <= v <= info.max), dtype)
    if dtype in COMPLEX:
        return np.array([0, 1, -2.5, 0.5j, 1 - 2j, -0.25 + 0.75j, 3 + 4j], dtype)
    info = ml_dtypes.finfo(dtype)
    limits = map(float, (info.smallest_subnormal, info.smallest_normal, info.max))
    positive = [0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.25, 100.0, *limits, np.inf]
    return np.array([*positive, *(-value for value in positive), np.nan], dtype)


def drawn(shape, dtype, seed=0):
    """Small whole numbers, which every dtype holds."""
    values = np.random.default_rng(seed).integers(0, 100, shape, "uint8")
    return np.asarray(values % 2 if dtype == "bool" else values).astype(dtype)


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, "uint8")
    result = np.ndarray(array.shape, array.dtype, memory, 1)
    result[...] = array
    return result


def read_only(array):
    result = array.copy()
    result.flags.writeable = False
    return result


def in_a_record(array):
    """Its strides are no multiple of its item size."""
    records = np.zeros(array.shape, [("tag", "uint8"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "contiguous": np.copy,
    "fortran": lambda array: np.array(array, order="F"),
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "gapped": lambda array: np.repeat(array, 2, -1)[..., ::2],
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
    "in-a-record": in_a_record,
    "read-only": read_only,
}


def scattered(random, array):
    """The same values with their axes in any order and direction, perhaps with gaps."""
    order = random.permutation(array.ndim) if random.random() < 0.5 else np.arange(array.ndim)
    steps = [int(random.choice([1, 1, 1, 1, 2, -1])) for _ in order]
    sizes = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    memory = np.zeros([size + (random.random() < 0.2) for size in sizes], array.dtype)
    view = memory[(*map(slice, sizes), ...)][(*(slice(None, None, step) for step in steps), ...)]
    view = view.transpose(np.argsort(order))
    view[...] = array
    return view


def assert_same(found, expected):
    """A plain array of the same shape, dtype and values. Zeros have signs; all NaNs are alike."""
    expected = np.asarray(expected)
    assert type(found) is np.ndarray
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if found.dtype.name in HALVES:
        found, expected = found.astype("float32"), expected.astype("float32")
    if not np.array_equal(found, expected):
        np.testing.assert_array_equal(found, expected)
    if found.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


def assert_all_same(found, expected):
    assert len(found) == len(expected)
    for pair in zip(found, expected, strict=True):
        assert_same(*pair)
