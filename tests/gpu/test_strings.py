import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith
from opsmith import DTypeError, FallbackWarning, ShapeError, StringArray, to_device

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cupy")]

WORDS = [["", "Op", "straße"], ["名前", "a\0b", "x" * 300]]


@pytest.mark.parametrize("dtype", ["T", "U"])
def test_strings_go_to_the_gpu_and_back(dtype):
    x = np.array(WORDS, dtype)
    for view in (x, x.T, x[0, 1, ...], x[:0]):
        there = to_device(view, "gpu")
        assert (type(there), there.shape) == (StringArray, view.shape)
        assert to_device(there, "gpu") is there
        assert_same(to_device(there, "cpu"), view.astype("T"))


def test_they_lie_there_as_offsets_and_utf8():
    there = to_device(np.array(["é", "", "ab"]), "gpu")
    assert there.offsets.tolist() == [0, 2, 2, 4]
    assert bytes(there.data.tolist()) == b"\xc3\xa9ab"


def test_what_a_device_cannot_hold_is_refused():
    missing = np.array(["a", None], np.dtypes.StringDType(na_object=None))
    with pytest.raises(DTypeError, match="to_device: a device has no missing strings"):
        to_device(missing, "gpu")
    with pytest.raises(DTypeError, match="no UTF-8 form"):
        to_device(np.array(["\ud800"]), "gpu")


def test_offsets_that_do_not_fit_are_refused(cupy):
    data = cupy.zeros(3, "uint8")
    with pytest.raises(ShapeError, match="need 3 offsets"):
        StringArray(cupy.zeros(2, "int64"), data, (2,))
    with pytest.raises(ShapeError, match="negative size"):
        StringArray(cupy.zeros(2, "int64"), data, (-1, -1))
    with pytest.raises(ShapeError, match="do not rise within the 3 bytes"):
        to_device(StringArray(cupy.array([0, 9]), data, (1,)), "cpu")


@pytest.mark.parametrize("words", [WORDS, [chr(code) * 3 for code in range(1, 128)]])
def test_case_is_pythons(words):
    x = np.array(words, "T")
    for op, method in ((opsmith.strings_lower, str.lower), (opsmith.strings_upper, str.upper)):
        assert to_device(op(to_device(x, "gpu")), "cpu").reshape(-1).tolist() == [
            method(each) for each in x.flat
        ]


def test_out_takes_strings_of_other_lengths():
    x = to_device(np.array(["straße", "a"]), "gpu")
    assert opsmith.strings_upper(x, out=x) is x
    assert to_device(x, "cpu").tolist() == ["STRASSE", "A"]


def test_an_op_with_no_gpu_kernel_for_strings_falls_back():
    x = to_device(np.array(WORDS, "T"), "gpu")
    with pytest.warns(FallbackWarning):
        rows = opsmith.unstack(x)
    assert [to_device(row, "cpu").tolist() for row in rows] == WORDS
