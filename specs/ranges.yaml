# yaml-language-server: $schema=../generated/docs/spec.schema.json

- name: arange
  aliases: [range]
  doc: |
    Evenly spaced values from `start` up to, but not including, `stop`.

    There are `ceil((stop - start) / step)` of them, or none if the step leads away from `stop`.
    Integers are exact. A float is `start + i * step` in float64, rounded once, so the last one
    can round to `stop`. A bound is a number, or an array of one element on any device.
  attrs:
    start: {type: scalar, doc: "The first value. Without `stop`, the end of a range from 0."}
    stop: {type: scalar, default: null}
    step: {type: scalar, default: 1}
    dtype:
      type: dtype
      default: null
      doc: By default int64 if all three are integers, and else their promoted float dtype.
    device: {type: device, default: null, doc: By default that of the bounds.}
  dtypes: [integer, floating]
  infer_meta: |
    import math
    import sys

    bounds = (0, start, step) if stop is None else (start, stop, step)
    inexact = [each for each in bounds if result_type(each).kind not in "biu"]
    if dtype is None:
        dtype = result_type(*inexact) if inexact else np.dtype("int64")
    first, end, step = (v.item() if hasattr(v, "item") else v for v in bounds)
    shown = f"start {first}, stop {end} and step {step}"
    if not all(abs(each) <= sys.float_info.max for each in (first, end, step)) or step == 0:
        raise AttrError(f"{shown} must be finite, and the step not 0")
    starts = first < end if step > 0 else first > end
    if starts and abs(end - first) > sys.float_info.max:
        raise AttrError(f"{shown} span more than a float64 holds")
    if dtype.kind in "iu":
        if first % 1 or step % 1:
            raise AttrError(f"{shown} do not give whole numbers, as {dtype} needs")
        first, step = int(first), int(step)
        end = math.ceil(end) if step > 0 else math.floor(end)
    if all(isinstance(each, int) for each in (first, end, step)):
        count = -((first - end) // step)
    else:
        count = max(1, math.ceil(min((end - first) / step, 2.0**64))) if starts else 0
    if count > 0 and dtype.kind in "iu":
        limits, last = np.iinfo(dtype), first + (count - 1) * step
        if min(first, last) < limits.min or max(first, last) > limits.max:
            raise AttrError(f"{shown} give values that do not fit {dtype}")
    return Meta((max(count, 0),), dtype)
  setup: |
    from functools import cache

    from opsmith_runtime.blocks import fused

    WIDTH = 4096


    @cache
    def kernel(formula, dtype):
        return fused(formula, "row", "column", "start", "step", dtype=dtype)


    def ramp(formula, start, step, index_dtype, scale, meta):
        """The values as rows of WIDTH, so that no array of all the indices is needed."""
        out = xp.empty(meta.shape, meta.dtype)
        fill, whole = kernel(formula, meta.dtype), out.size - out.size % WIDTH
        columns = xp.arange(min(WIDTH, out.size), dtype=index_dtype) * scale
        rows = xp.arange(0, whole + 1, WIDTH, dtype=index_dtype)[:, None] * scale
        if whole:
            fill(rows[:-1], columns, start, step, out=out[:whole].reshape(-1, WIDTH))
        if whole < out.size:
            fill(rows[-1], columns[: out.size - whole], start, step, out=out[whole:])
        return out
  body: |
    start, (count,) = 0 if stop is None else start, meta.shape
    small = xp is np and count < 65536
    if meta.dtype.kind in "iu":
        start, step = int(start), int(step)
        if small:
            return np.arange(start, start + count * step, step, meta.dtype)
        # Modulo 2**64, a negative step needs no sign, and the result's dtype takes the low bits.
        return ramp("start + row + column", start % 2**64, 0, "uint64", step % 2**64, meta)
    start, step = float(start), float(step)
    if small and meta.dtype.itemsize > 2 and abs(start) + abs(step) * count < 1e38:
        return (np.arange(count, dtype="float64") * step + start).astype(meta.dtype)
    return ramp("start + (row + column) * step", start, step, "float64", 1, meta)
  reference: |
    values = []
    first, end = (0, start) if stop is None else (start, stop)
    while (first + len(values) * step - end) * step < 0:
        values.append(first + len(values) * step)
    return np.array(values)
  examples:
    - {args: {start: 4}, out: {dtype: int64, data: [0, 1, 2, 3]}}
    - {args: {start: 10, stop: 0, step: -4}, out: [10, 6, 2]}
    - {args: {start: 0.5, stop: 1.25, step: 0.25}, out: [0.5, 0.75, 1.0]}
    - {args: {start: 0, stop: 1.5, dtype: int64}, out: [0, 1]}
    - {args: {start: 3, stop: 0}, out: []}
    - {args: {start: 0, stop: 2, step: 0.5, dtype: int64}, raises: AttrError}
    - {args: {start: 0, stop: 2, step: 0}, raises: AttrError}
  bench: [{start: n}, {start: 1048576}]

- name: linspace
  doc: "`num` evenly spaced values from `start` to `stop`, computed in float64 and rounded once."
  attrs:
    start: number
    stop: number
    num: {type: int, min: 0}
    dtype: {type: dtype, default: null, doc: "By default float64, or complex128 if a bound is complex."}
    device: {type: device, default: null, doc: By default that of the bounds.}
    endpoint: {type: bool, default: true, doc: "Whether `stop` is the last value, or the one after."}
  dtypes: [floating, complex]
  infer_meta: |
    for bound in (start, stop):
        holding((), bound, "complex128")
    is_complex = result_type(start, stop).kind == "c"
    if is_complex and dtype is not None and dtype.kind != "c":
        raise DTypeError(f"start {start} and stop {stop} are not real, as {dtype} needs")
    return Meta((num,), ("complex128" if is_complex else "float64") if dtype is None else dtype)
  setup: |
    from functools import cache

    from opsmith_runtime.blocks import SMALL_SIZE, fused


    @cache
    def ramp(dtype):
        formula = "where(at == last, stop, (start + at * step) * scale)"
        names = ("at", "last", "stop", "start", "step", "scale")
        return fused(formula, *names, dtype=dtype, compile="large")


    def line(start, stop, num, steps, dtype):
        if xp is np and 1 < num <= SMALL_SIZE and dtype.kind == "f" and abs(start) + abs(stop) < 6e4:
            values = np.arange(float(num)) * ((stop - start) / steps) + start
            values[steps:] = stop
            return values.astype(dtype, copy=False)
        if np.isinf(start) or np.isinf(stop):
            values = xp.full(num, start + stop, dtype)
            values[steps:] = stop
            values[:1] = start
            return values
        # Halved, the bounds are never further apart than a float64 holds.
        scale = 2.0 if abs(stop - start) == np.inf else 1.0
        step = (stop / scale - start / scale) / steps if num > 1 else 0.0
        at = ops.arange(num, dtype="float64", device="cpu" if xp is np else "gpu")
        return ramp(dtype)(at, float(steps or -1), stop, start / scale, step, scale)
  body: |
    steps = num - 1 if endpoint else num
    if meta.dtype.kind != "c":
        return line(float(start), float(stop), num, steps, meta.dtype)
    start, stop, out = complex(start), complex(stop), xp.empty(num, meta.dtype)
    out.real[...] = line(start.real, stop.real, num, steps, out.real.dtype)
    out.imag[...] = line(start.imag, stop.imag, num, steps, out.real.dtype)
    return out
  reference: np.linspace(start, stop, num, endpoint)
  examples:
    - {args: {start: 0, stop: 1, num: 5}, out: [0.0, 0.25, 0.5, 0.75, 1.0]}
    - {args: {start: 0, stop: 2, num: 4, endpoint: false}, out: [0.0, 0.5, 1.0, 1.5]}
    - {args: {start: 3, stop: 4, num: 1}, out: [3.0]}
    - {args: {start: 0, stop: 1, num: -1}, raises: AttrError}
  bench: [{start: 0, stop: 1, num: n}, {start: 0, stop: 1, num: 1048576}]
