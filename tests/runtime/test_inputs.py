"""What an op takes as an array, on the path of a formula and on that of a body."""

import enum

import numpy as np
import pytest
from tests.arrays import LAYOUTS, assert_same, drawn

import opsmith

each_path = pytest.mark.parametrize(
    "identity",
    [opsmith.relu, lambda x, **options: opsmith.stack([x], **options)[0, ...]],
    ids=["formula", "body"],
)


@each_path
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["int16", "float16", "float64"])
def test_any_layout_gives_the_same_result_and_is_left_alone(identity, layout, dtype):
    x = drawn((5, 67), dtype)
    given = LAYOUTS[layout](x)
    for _ in range(2):  # The second call finds a plan.
        result = identity(given)
        assert_same(result, x)
        assert not np.shares_memory(result, given)
        assert np.array_equal(given, x)


@each_path
@pytest.mark.parametrize(
    "value",
    [1, 1.5, np.float16(2), np.array(3, "uint8"), [[1, 2.5]], (1, 2), range(3), [], bytearray(2)],
    ids=repr,
)
def test_scalars_and_sequences_are_taken_as_numpy_takes_them(identity, value):
    assert_same(identity(value), np.asarray(value))


@each_path
def test_a_subclass_gives_a_plain_array(identity, tmp_path):
    x = drawn((3, 4), "float32")
    x.tofile(tmp_path / "x")
    assert_same(identity(np.memmap(tmp_path / "x", "float32", "r", shape=(3, 4))), x)
    assert_same(identity(x.view(np.recarray)), x)


@each_path
def test_an_object_with_an_array_method_is_read_in_each_call(identity):
    class Source:
        value = 0.0

        def __array__(self, dtype=None, copy=None):
            return np.array([self.value])

    source = Source()
    for source.value in (1.0, 2.0):
        assert_same(identity(source), [source.value])


def test_a_subclass_of_int_is_a_number():
    assert opsmith.less_than(np.int8([1]), enum.IntEnum("Level", "low high").high)


@each_path
def test_a_masked_array_is_refused_even_after_a_plain_one(identity):
    x = np.zeros(3)
    identity(x)
    with pytest.raises(opsmith.DTypeError, match="masked array"):
        identity(np.ma.array(x, mask=[0, 1, 0]))


@each_path
@pytest.mark.parametrize(
    "value",
    [None, {}, np.zeros(1, object), np.zeros(1, "m8[s]"), np.zeros(1, "V2"), np.zeros(1, "S1")],
    ids=repr,
)
def test_what_holds_no_numbers_is_refused(identity, value):
    identity(np.zeros(1, "bfloat16"))
    with pytest.raises(opsmith.DTypeError):
        identity(value)


@each_path
def test_a_ragged_list_is_refused(identity):
    with pytest.raises(opsmith.ShapeError, match="is not an array"):
        identity([1, [2]])


def test_a_0d_result_is_an_array():
    for result in (opsmith.less_than(1, 2), opsmith.equal_all(1, 1), opsmith.equal(1j, 1j)):
        assert_same(result, True)


def test_to_device_copies_only_what_is_not_there():
    x = np.zeros(3)
    assert opsmith.to_device(x, "cpu") is x
    assert_same(opsmith.to_device(1.5, "cpu"), 1.5)
    with pytest.raises(opsmith.DeviceError, match="to_device: unknown device 'tpu'"):
        opsmith.to_device(x, "tpu")
