"""An array of strings on a device."""

import math
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.errors import DTypeError, ShapeError
from opsmith_runtime.strides import dense_strides

Host = np.ndarray[Any, Any]


class StringArray:
    """String number `i`, in C order, is `data[offsets[i] : offsets[i + 1]]`, in UTF-8.

    `offsets` is int64 and `data` uint8, both in the device's memory. `to_device` makes one.
    """

    __slots__ = ("data", "offsets", "shape")

    dtype = dtypes.named("string")
    flags = SimpleNamespace(c_contiguous=True)
    base = None

    def __init__(self, offsets: Any, data: Any, shape: tuple[int, ...]) -> None:
        self.offsets, self.data, self.shape = offsets, data, tuple(shape)
        if (offsets.dtype, data.dtype) != (np.int64, np.uint8):
            raise DTypeError(
                f"offsets are int64 and data uint8, not {offsets.dtype} and {data.dtype}"
            )
        if any(size < 0 for size in self.shape):
            raise ShapeError(f"shape {self.shape} has a negative size")
        if offsets.shape != (self.size + 1,) or data.ndim != 1:
            raise ShapeError(
                f"strings of shape {self.shape} need {self.size + 1} offsets and flat data,"
                f" not shapes {offsets.shape} and {data.shape}"
            )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of the same array on the host."""
        return dense_strides(self.shape, self.dtype.itemsize)

    def copy(self) -> "StringArray":
        return StringArray(self.offsets.copy(), self.data.copy(), self.shape)

    def reshape(self, shape: tuple[int, ...]) -> "StringArray":
        return StringArray(self.offsets, self.data, shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Host:
        raise TypeError('a StringArray lies on a device; use to_device(x, "cpu")')

    def __repr__(self) -> str:
        return f"StringArray(shape={self.shape}, {self.data.size} bytes)"


def encode(strings: Host) -> tuple[Host, Host]:
    """The offsets and the data for a NumPy array of strings, of either kind."""
    try:
        encoded = list(map(str.encode, strings.reshape(-1).tolist()))
    except TypeError:
        raise DTypeError("a device has no missing strings; replace them first") from None
    except UnicodeEncodeError as error:
        raise DTypeError(f"a string has no UTF-8 form: {error}") from None
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return offsets, np.frombuffer(b"".join(encoded), np.uint8)


def decode(offsets: Host, data: Host, shape: tuple[int, ...]) -> Host:
    if offsets[0] < 0 or offsets[-1] > data.size or np.any(np.diff(offsets) < 0):
        raise ShapeError(f"the offsets do not rise within the {data.size} bytes of data")
    content = data.tobytes()
    try:
        strings = [content[start:stop].decode() for start, stop in pairwise(offsets.tolist())]
    except UnicodeDecodeError as error:
        raise DTypeError(f"a string is not UTF-8: {error}") from None
    return np.array(strings, StringArray.dtype).reshape(shape)
