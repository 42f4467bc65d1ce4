# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x]
  dtypes: [all]

ops:
  - name: roll
    doc: Shifts the elements along some axes. Those that leave at one end come in at the other.
    attrs:
      shift: {type: int_array, doc: "How far toward the end: one number, or one for each axis."}
      axis: {type: int_array, default: null, doc: By default the array is taken as flat.}
    infer_meta: |
      for each in axis or ():
          checked_axes(each, x.ndim)
      if len(shift) not in (1, 1 if axis is None else len(axis)):
          raise AttrError(f"shift {shift} does not match axis {axis}")
      return same(x)
    setup: |
      from functools import lru_cache
      from itertools import product

      from opsmith_runtime.blocks import assign


      @lru_cache(maxsize=1024)
      def moves(shape, shift, axis):
          """For each block of the result, where it lies and where it comes from."""
          totals, choices = [0] * len(shape), []
          for at, each in enumerate(axis):
              totals[each] += shift[at % len(shift)]
          for size, total in zip(shape, totals, strict=True):
              by = total % max(size, 1)
              wrapping = [(slice(by), slice(-by, None))] if by else []
              choices.append([(slice(by, None), slice(size - by)), *wrapping])
          return [
              [(*(pair[side] for pair in pairs), ...) for side in (0, 1)] for pairs in product(*choices)
          ]
    body: |
      if axis is None:
          x, axis = ops.reshape(x, (-1,)) if not x.flags.c_contiguous else x.reshape(-1), (0,)
      out = xp.empty_like(x)
      for target, source in moves(x.shape, shift, axis):
          assign(out[target], x[source])
      return out if out.ndim == len(meta.shape) else out.reshape(meta.shape)
    backward:
      x: ops.roll(dout, tuple(-each for each in shift), axis)
    reference: np.roll(x, shift, axis)
    examples:
      - {args: {x: [[1, 2, 3], [4, 5, 6]], shift: 1, axis: 1}, out: [[3, 1, 2], [6, 4, 5]]}
      - {args: {x: [[1, 2, 3], [4, 5, 6]], shift: -2}, out: [[3, 4, 5], [6, 1, 2]]}
      - {args: {x: [[1, 2, 3], [4, 5, 6]], shift: [1, 5], axis: [0, 1]}, out: [[5, 6, 4], [2, 3, 1]]}
      - {args: {x: [1, 2], shift: 1, axis: 1}, raises: AxisError}
    bench: [{x: [n, n], shift: 3}, {x: [n, n], shift: 3, axis: 1}]

  - name: tile
    doc: Copies of the whole of `x`, side by side along each axis.
    attrs:
      repetitions: {type: int_array, min: 0, doc: How many along each of the last axes.}
    infer_meta: |
      rank = max(x.ndim, len(repetitions))
      sizes, counts = (((1,) * rank + each)[len(each) :] for each in (x.shape, repetitions))
      return Meta([n if c == 1 else c and n * c for n, c in zip(sizes, counts, strict=True)], x.dtype)
    setup: |
      from functools import lru_cache

      from opsmith_runtime.blocks import assign


      @lru_cache(maxsize=1024)
      def unfolded(shape, whole):
          """The shapes of the result and of `x`, with the copies along axes of their own."""
          sizes = (1,) * (len(whole) - len(shape)) + shape
          pairs = [p for n, all_of in zip(sizes, whole, strict=True) for p in ((all_of // n, 1), (n, n))]
          return [tuple(pair[side] for pair in pairs if pair[0] > 1) for side in (0, 1)]
    body: |
      out = xp.empty(meta.shape, x.dtype)
      if out.size:
          target, source = unfolded(x.shape, meta.shape)
          assign(out.reshape(target), x.reshape(source))
      return out
    backward:
      x: |
        if not out.size:
            return 0.0
        target, source = unfolded(x.shape, meta.shape)
        copies = [at for at, size in enumerate(source) if size == 1]
        return ops.sum(dout.reshape(target), copies).reshape(x.shape)
    reference: np.tile(x, repetitions)
    examples:
      - {args: {x: [[1, 2]], repetitions: [2, 2]}, out: [[1, 2, 1, 2], [1, 2, 1, 2]]}
      - {args: {x: [1, 2], repetitions: [2, 1]}, out: [[1, 2], [1, 2]]}
    bench: [{x: [n, n], repetitions: [2, 2]}]

  - name: repeat
    doc: Each slice along an axis, several times over.
    inputs:
      x: {}
      repeats: {dtype: integer, number: true, doc: "One count, or a vector with one for each slice."}
    attrs:
      axis: {type: axis, default: null, doc: By default the array is flattened.}
    infer_meta: |
      x, axis = (Meta((x.size,), x.dtype), 0) if axis is None else (x, checked_axes(axis, x.ndim)[0])
      size = x.shape[axis]
      if isinstance(repeats, int):
          if repeats < 0 or isinstance(repeats, bool):
              raise AttrError(f"repeats must be an integer of at least 0, not {repeats}")
          return resized(x, axis, size if repeats == 1 else repeats and size * repeats)
      if repeats.ndim > 1 or (repeats.size != 1 and repeats.size != size):
          raise ShapeError(f"repeats has shape {repeats.shape}, for an axis of size {size}")
      return resized(x, axis, None)
    setup: |
      import sys

      from opsmith_runtime.blocks import assign, gather, scattered


      def sources(repeats, size, total=None):
          """For each slice of the result, the one that it repeats. Without their total, it waits."""
          if xp is np:
              return np.arange(size).repeat(np.asarray(repeats, "int64"))
          if type(repeats) is int:
              return xp.arange(size * repeats) // max(repeats, 1)
          ends = xp.broadcast_to(repeats.astype("int64"), (size,)).cumsum()
          if total is None:
              total = int(ends[-1]) if size else 0
          return ends.searchsorted(xp.arange(total), "right")
    body: |
      if axis is None:
          x, axis = x.reshape(-1), 0
      if type(repeats) is not int:
          least, most = (int(repeats.min()), int(repeats.max())) if repeats.size else (0, 0)
          if least < 0 or most * max(x.nbytes, x.shape[axis]) > sys.maxsize:
              raise AttrError(f"repeats has a count of {least if least < 0 else most}")
          if xp is np:
              return x.repeat(repeats.astype("int64", copy=False), axis)
          return gather(x, sources(repeats, x.shape[axis]), axis)
      if xp is np and (x.nbytes * repeats < 1 << 20 or x.ndim == 64):
          return x.repeat(int(repeats), axis)
      out = xp.empty(meta.shape, x.dtype)
      spread = x[(*[slice(None)] * (axis + 1), None)]
      assign(out.reshape((*x.shape[: axis + 1], repeats, *x.shape[axis + 1 :])), spread)
      return out
    backward:
      x: |
        shape, along = ((x.size,), 0) if axis is None else (x.shape, axis)
        at = (*[slice(None)] * along, sources(repeats, shape[along], dout.shape[along]))
        return scattered(dout, at, shape).reshape(x.shape)
    reference: np.repeat(x, repeats, axis)
    examples:
      - {args: {x: [[1, 2], [3, 4]], repeats: 2, axis: 1}, out: [[1, 1, 2, 2], [3, 3, 4, 4]]}
      - {args: {x: [[1, 2], [3, 4]], repeats: [0, 1, 2, 1]}, out: [2, 3, 3, 4]}
      - {args: {x: [1, 2], repeats: [1, -1]}, raises: AttrError}
      - {args: {x: [1, 2], repeats: [1, 1, 1]}, raises: ShapeError}
    bench: [{x: [n, n], repeats: 2, axis: 0}, {x: [n, n], repeats: 2, axis: 1}]

  - name: take
    doc: The slices along an axis that have some indices. A negative one counts from the end.
    inputs: {x: {}, indices: {dtype: integer}}
    attrs:
      axis: {type: int, default: null, doc: An axis of `x`. It may be left out only for a vector.}
    infer_meta: |
      if axis is None and x.ndim != 1:
          raise AttrError(f"axis is needed for shape {x.shape}")
      (axis,) = checked_axes(axis or 0, x.ndim)
      return Meta((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)
    setup: from opsmith_runtime.blocks import gather, scattered
    body: gather(x, indices, axis or 0)
    backward:
      x: scattered(dout, (*[slice(None)] * ((axis or 0) % x.ndim), indices), x.shape)
    reference: np.take(x, indices, axis)
    examples:
      - {args: {x: [[1, 2], [3, 4]], indices: [1, 1, 0], axis: 0}, out: [[3, 4], [3, 4], [1, 2]]}
      - {args: {x: [1, 2, 3], indices: [-1, 0]}, out: [3, 1]}
      - {args: {x: [1, 2, 3], indices: [3]}, raises: ShapeError}
    bench: [{x: [n, n], indices: [n], axis: 0}, {x: [n, n], indices: [n], axis: 1}]

  - name: take_along_axis
    doc: From each row along an axis, the elements at its own indices. The other axes broadcast.
    inputs: {x: {}, indices: {dtype: integer}}
    attrs:
      axis: {type: axis, default: -1}
    infer_meta: |
      if x.ndim != indices.ndim:
          raise ShapeError(f"shapes {x.shape} and {indices.shape} differ in rank")
      rows = broadcast(resized(x, axis, 1), resized(indices, axis, 1), dtype=x.dtype)
      return resized(rows, axis, indices.shape[axis])
    setup: from opsmith_runtime.blocks import gather_along, scattered
    body: gather_along(x, indices, axis)
    backward:
      x: |
        at = [xp.arange(n).reshape((n, *[1] * (x.ndim - 1 - a))) for a, n in enumerate(x.shape)]
        return scattered(dout, (*at[:axis], indices, *at[axis + 1 :]), x.shape)
    reference: np.take_along_axis(x, indices, axis)
    examples:
      - {args: {x: [[1, 2], [3, 4]], indices: [[1, 1], [0, -1]]}, out: [[2, 2], [3, 4]]}
      - {args: {x: [[1, 2], [3, 4]], indices: [[1]], axis: 0}, out: [[3, 4]]}
      - {args: {x: [1, 2], indices: [-3]}, raises: ShapeError}
    bench: [{x: [n, n], indices: [n, n]}]
