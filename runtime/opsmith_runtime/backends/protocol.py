"""What the dispatcher needs of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opsmith_runtime.backends import scaled_scans
from opsmith_runtime.errors import DeviceError, ShapeError
from opsmith_runtime.formula.graph import Index, Program
from opsmith_runtime.formula.layouts import Layout
from opsmith_runtime.formula.lowering import is_complex
from opsmith_runtime.meta import Meta
from opsmith_runtime.quiet import in_range, quiet
from opsmith_runtime.strides import Dimension
from opsmith_runtime.strings import StringArray

Array: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]

_RUNNING_DTYPES = {"f": np.dtype("float64"), "V": np.dtype("float64"), "c": np.dtype("complex128")}


class Elementwise(NamedTuple):
    """A program and the layout that it is to run on.

    `strides` has an entry for each input and then each output, in bytes, along `shape`, with 0
    where it is broadcast. It is None for a scalar that comes as a 0-d NumPy array on any device.
    """

    program: Program
    shape: tuple[int, ...]
    strides: Sequence[tuple[int, ...] | None]


class Rowwise(NamedTuple):
    """A program that makes passes over each of some rows: one of `formula.staging`'s stages.

    A node with indices varies along the row; a reduction consumes the whole row. `rows` and `along`
    are loops, outermost first and at least one of each, with every operand's stride in bytes. A
    row may be empty. An input that is `by_value` comes as a 0-d NumPy array on any device.

    Each output's role says what it has a value for:

    - "element": each position in each row. It may replace an input, so it is written last.
    - "row": each row.
    - "column": each position, summed over rows. The array is float64, has `groups` dense rows, and
      is wholly written: the backend may share out the rows among the groups in any fixed way.

    With a `total`, the first of `rows` counts segments of a longer row, and the first of `along`
    ends early, or is empty, where `segment * its size + position` would reach `total`.
    """

    program: Program
    roles: tuple[str, ...]
    by_value: tuple[bool, ...]
    rows: Sequence[Dimension]
    along: Sequence[Dimension]
    total: int | None
    groups: int
    # Whether no output can be an input, so that one may serve as scratch until it is written.
    apart: bool = False


class Nested(NamedTuple):
    """A program each of whose output elements is computed by itself: one of `formula.nests`.

    It reads with `load` and `fetch`, and may loop and reduce inside. All outputs have just the
    `parallel` indices, none of which is empty. `layouts` has each input's and each output's, and no
    output overlaps an input. A reduction with a `segment` is over any fixed share of its terms.
    """

    program: Program
    parallel: tuple[Index, ...]
    extents: Mapping[Index, int]
    layouts: Sequence[Layout]


class Backend(ABC):
    """A kind of device. Its arrays have NumPy's `shape`, `ndim`, `size`, `dtype`, `strides` and
    `flags.c_contiguous`, and for the generated tests `.T` and slices. `xp` is what its bodies get.
    """

    name: str
    array_type: Any
    # Every body is given it, so a backend with no library has one that is empty.
    xp: ModuleType = ModuleType("xp")
    # Up to this many elements, a formula with `compile: large` runs in its plain form.
    small_size = -1
    # Whether it has `prepare_rows`. If not, reductions come as nests.
    has_rows = False
    # Whether its kernels take complex operands, with the primitives `real`, `imag` and `_complex`.
    has_complex = False
    # Whether `from_host` takes strings.
    has_strings = False

    def holds(self, value: Any) -> bool:
        """Whether it is one of this backend's arrays: an `array_type`, or strings made of such."""
        return isinstance(value.data if type(value) is StringArray else value, self.array_type)

    def device_of(self, array: Array) -> Hashable:
        """Which of this backend's devices an array lies on."""
        return None

    def device_number(self, device: Any) -> Hashable:
        """As `device_of`, for the library's own object for a device. None for anything else."""
        return None

    def scope(self, run: Function, device: Hashable, output_bytes: int) -> Function:
        """`run`, made to allocate and launch on `device`. None is the current one."""
        return run

    @abstractmethod
    def allocator(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]
    ) -> Callable[[], Array]:
        """A function that makes an uninitialised array. The strides are dense and positive."""

    @abstractmethod
    def from_host(self, array: np.ndarray[Any, Any]) -> Array: ...

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray[Any, Any]: ...

    @abstractmethod
    def address(self, array: Array) -> int:
        """Where the element at index 0 lies, in bytes. Any int serves, if buffers stay apart."""

    def runs(self, program: Program, device: Hashable) -> bool:
        """Whether it can run a formula. If not, the call falls back to the CPU."""
        has_nests = type(self).prepare_nest is not Backend.prepare_nest
        return not is_complex(program) and (has_nests or program.subscripts is None)

    def pack(self, program: Program, values: Sequence[np.generic]) -> Any:
        """The values of a program's params, in the form in which its launches take them."""
        return values

    @abstractmethod
    def prepare(self, job: Elementwise) -> Function:
        """A function of the packed params, the inputs and the outputs, which runs the job.

        An output is either the very elements of an input, or apart from all the others.
        """

    def prepare_rows(self, job: Rowwise) -> Function:
        """As `prepare`."""
        raise NotImplementedError

    def prepare_nest(self, job: Nested) -> Function:
        """As `prepare`."""
        raise DeviceError(f"the {self.name} backend cannot run an indexed formula")

    def prepare_sort(self, keys: int, bins: int) -> Function:
        """A function of None and three dense int64 arrays, for a `Grouping`: from its keys, it
        writes their stable order, and the `bins + 1` starts. Where keys of -1 go does not matter.
        """
        raise DeviceError(f"the {self.name} backend cannot run the gradient of a gather")

    def segments(self, rows: int, length: int, across: bool) -> int:
        """Into how many segments to cut each row of a reduction, to have work for the device.

        `across` says that neighbours in memory belong to different rows.
        """
        return 1

    def groups(self, rows: int, length: int, across: bool) -> int:
        """The `groups` in which a job of this size sums columns, or 0 to leave that to another."""
        return 0

    def shortcut(
        self, job: Elementwise, params: Any, arguments: Sequence[Any], miss: Function, least: int
    ) -> Function:
        """A faster way in for calls like this one, of `least` elements or more.

        It hands any other call to `miss`.
        `arguments` are the op's, short of `out`; the arrays among them are the job's inputs.
        """
        return miss

    def counting(self, size: int) -> Array:
        """The int64s from 0 up."""
        return self.from_host(np.arange(size))

    def span(self, array: Array) -> tuple[int, int]:
        """The addresses between which an array that is not empty lies."""
        reaches = [step * (size - 1) for step, size in zip(array.strides, array.shape, strict=True)]
        first = self.address(array)
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return first + low, first + high + array.dtype.itemsize

    def may_overlap(self, a: Array, b: Array) -> bool:
        if not (a.size and b.size):
            return False
        (a_start, a_end), (b_start, b_end) = self.span(a), self.span(b)
        return a_start < b_end and b_start < a_end

    def copy(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """A new C-contiguous array."""
        if array.dtype.kind == "U":  # NumPy's conversion to StringDType ignores the byte order.
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return array.astype(dtype, order="C")

    def assign(self, destination: Array, source: Array) -> None:
        destination[...] = source

    def cut(self, x: Array, axis: int, pieces: Sequence[Meta]) -> list[Array]:
        """See `blocks.cut`."""
        return [self.copy(part, part.dtype) for part in parts(x, axis, pieces)]

    def join(self, xs: Sequence[Array], axis: int, whole: Meta) -> Array:
        """See `blocks.join`."""
        if xs[0].ndim < len(whole.shape):
            widen = (slice(None),) * axis + (None,)
            xs = [x[widen] for x in xs]
        return self.xp.concatenate(xs, axis)

    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        """See `blocks.gather`."""
        check_indices(indices, x.shape[axis])
        return x.take(indices.astype("int64", copy=False), axis)

    def gather_along(self, x: Array, indices: Array, axis: int) -> Array:
        """See `blocks.gather_along`."""
        check_indices(indices, x.shape[axis])
        return self.xp.take_along_axis(x, indices.astype("int64", copy=False), axis)

    def scan(self, name: str, x: Array, axis: int, has_initial: bool) -> Array:
        """See `blocks.scan`."""
        dtype, call = x.dtype, quiet().run
        wide = _RUNNING_DTYPES.get(dtype.kind, dtype)
        running = self._running(name, x, axis, wide)
        if wide is not dtype:
            running = call(running.astype, dtype) if self.xp is np else self.copy(running, dtype)
        if not has_initial:
            return running
        result, rest = started(self.xp, name, x, axis)
        rest[...] = running
        return result

    def _running(self, name: str, x: Array, axis: int, wide: np.dtype[Any]) -> Array:
        plain = x.cumsum if name == "sum" else x.cumprod
        if self.xp is np:
            try:
                return in_range().run(plain, axis, wide)
            except FloatingPointError:
                pass
        elif wide.kind not in "fc" or not x.size:
            return plain(axis, wide)
        elif name == "sum" and x.dtype != wide:  # A narrower dtype's sums are far from overflow.
            return self.copy(x, wide).cumsum(axis)
        scaled = scaled_scans.running_sum if name == "sum" else scaled_scans.running_product
        return quiet().run(scaled, self.xp, self.copy(x, wide), axis)


def started(xp: ModuleType, name: str, x: Array, axis: int) -> tuple[Array, Array]:
    """A new array, longer than `x` by a first slice of 0 or 1, and the view of the rest of it."""
    lead = (slice(None),) * axis
    result = xp.empty((*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :]), x.dtype)
    result[(*lead, slice(1))] = int(name == "prod")
    return result, result[(*lead, slice(1, None))]


def check_indices(indices: Array, size: int) -> None:
    """Refuse an index that is not from `-size` to `size - 1`. It waits for a device."""
    for index in (int(indices.max()), int(indices.min())) if indices.size else ():
        if not -size <= index < size:
            raise ShapeError(f"the index {index} is out of range for a size of {size}")


def parts(whole: Array, axis: int, pieces: Sequence[Any]) -> list[Array]:
    """The views of `whole` that have the shapes of `pieces`, one after another along an axis."""
    lead = (slice(None),) * axis
    if pieces and len(pieces[0].shape) < whole.ndim:
        return [whole[(*lead, index, ...)] for index in range(len(pieces))]
    views, start = [], 0
    for piece in pieces:
        stop = start + piece.shape[axis]
        views.append(whole[(*lead, slice(start, stop))] if axis else whole[start:stop])
        start = stop
    return views
