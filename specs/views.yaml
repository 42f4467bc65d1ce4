# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x]
  outputs: {out: {view_of: x}}
  dtypes: [all]
  backward: {x: dout.reshape(x.shape)}

ops:
  - name: reshape
    doc: The elements of `x`, in C order, in another shape. It is a view wherever one is possible.
    attrs:
      shape: {type: int_array, min: -1, doc: "One size may be -1, for the rest."}
      copy: {type: bool, default: null, doc: "If true it is never a view, and if false always."}
    infer_meta: |
      import math
      mismatch = ShapeError(f"shape {x.shape} cannot become {shape}")
      size = math.prod(n for n in shape if n != -1)
      if -1 not in shape:
          if x.size != size:
              raise mismatch
          return Meta(shape, x.dtype)
      if shape.count(-1) > 1:
          raise AttrError(f"shape {shape} has more than one -1")
      if not size or x.size % size:
          raise mismatch
      vague = [n for n in x.shape if not known(n)]
      survives = len(vague) == 1 and math.prod(filter(known, x.shape)) == size
      rest = vague[0] if survives else x.size // size
      return Meta([rest if n == -1 else n for n in shape], x.dtype)
    setup: |
      from opsmith_runtime.blocks import copy as packed


      def has_view(x, shape):
          if xp is not np:  # NumPy answers for it, and without a copy reads no element.
              x = np.lib.stride_tricks.as_strided(np.empty(0, x.dtype), x.shape, x.strides)
          try:
              x.reshape(shape, copy=False)
          except ValueError:
              return False
          return True
    body: |
      if not copy and x.flags.c_contiguous:
          return x.reshape(meta.shape)
      if copy is None and x.nbytes < 1 << 20:
          return x.reshape(meta.shape)
      if not copy and has_view(x, meta.shape):
          return x.reshape(meta.shape)
      if copy is False:
          raise AttrError(f"copy is False, but strides {x.strides} have no view of shape {shape}")
      return packed(x).reshape(meta.shape)
    reference: np.reshape(x, shape, copy=copy)
    examples:
      - {args: {x: [[1, 2], [3, 4]], shape: [-1]}, out: [1, 2, 3, 4]}
      - {args: {x: [[1, 2], [3, 4]], shape: [1, 4], copy: true}, out: [[1, 2, 3, 4]]}
      - {args: {x: [1, 2, 3], shape: [2, -1]}, raises: ShapeError}
    bench: [{x: [n, n], shape: [-1]}]

  - name: expand_dims
    doc: A view with further axes, of size 1.
    attrs:
      axis: {type: int_array, default: 0, doc: Where they are in the result.}
    infer_meta: |
      rank = x.ndim + len(axis)
      axes, sizes = checked_axes(axis, rank), iter(x.shape)
      return Meta([1 if at in axes else next(sizes) for at in range(rank)], x.dtype)
    body: x.reshape(meta.shape)
    reference: np.expand_dims(x, axis)
    examples:
      - {args: {x: [1, 2], axis: [0, -1]}, out: [[[1], [2]]]}
      - {args: {x: [1, 2], axis: 2}, raises: AxisError}
    bench: [{x: [n, n], axis: 1}]

  - name: squeeze
    doc: A view without some axes, which must have size 1.
    attrs: {axis: axes}
    infer_meta: |
      if any(x.shape[at] != 1 for at in axis):
          raise ShapeError(f"not all of the axes {axis} of {x.shape} have size 1")
      return reduced(x, axis)
    body: x.squeeze(axis)
    reference: np.squeeze(x, axis)
    examples:
      - {args: {x: [[1], [2]], axis: -1}, out: [1, 2]}
      - {args: {x: [[1], [2]], axis: 0}, raises: ShapeError}
    bench: [{x: [n, 1, n], axis: 1}]

  - name: permute_dims
    doc: A view with the axes in another order.
    attrs:
      axes: {type: axes, doc: "For each axis of the result, the axis of `x`."}
      copy: {type: bool, default: false, doc: "If true, the result is new and C-contiguous."}
    infer_meta: |
      if len(axes) != x.ndim:
          raise AttrError(f"axes {axes} must name each of {x.ndim} dimension(s)")
      return Meta([x.shape[at] for at in axes], x.dtype)
    setup: from opsmith_runtime.blocks import copy as packed
    body: packed(x.transpose(axes)) if copy else x.transpose(axes)
    backward:
      x: dout.transpose(np.argsort(axes).tolist())
    reference: np.permute_dims(x, axes).copy() if copy else np.permute_dims(x, axes)
    examples:
      - {args: {x: [[[1, 2, 3]], [[4, 5, 6]]], axes: [1, 2, 0]}, out: [[[1, 4], [2, 5], [3, 6]]]}
      - {args: {x: [[1, 2]], axes: [1, 0], copy: true}, out: [[1], [2]]}
      - {args: {x: [[1, 2]], axes: [1]}, raises: AttrError}
    bench: [{x: [n, n], axes: [1, 0]}, {x: [n, n], axes: [1, 0], copy: true}]

  - name: matrix_transpose
    doc: A view in which the last two axes have changed places.
    signature: (m,n)->(n,m)
    body: x.mT
    backward: {x: dout.mT}
    reference: np.matrix_transpose(x)
    examples:
      - {args: {x: [[1, 2, 3], [4, 5, 6]]}, out: [[1, 4], [2, 5], [3, 6]]}
      - {args: {x: [1, 2]}, raises: ShapeError}
    bench: [{x: [n, n]}]

  - name: moveaxis
    doc: A view with some axes in other places. The rest keep their order.
    attrs: {source: axes, destination: axes}
    infer_meta: |
      if len(source) != len(destination):
          raise AttrError(f"source {source} and destination {destination} differ in length")
      moved = dict(zip(destination, source, strict=True))
      rest = (at for at in range(x.ndim) if at not in source)
      order = [moved[at] if at in moved else next(rest) for at in range(x.ndim)]
      return Meta([x.shape[at] for at in order], x.dtype)
    setup: |
      from functools import lru_cache


      @lru_cache(maxsize=1024)
      def order(rank, source, destination):
          axes = [at for at in range(rank) if at not in source]
          for place, at in sorted(zip(destination, source, strict=True)):
              axes.insert(place, at)
          return axes
    body: x.transpose(order(x.ndim, source, destination))
    backward:
      x: dout.transpose(order(x.ndim, destination, source))
    reference: np.moveaxis(x, source, destination)
    examples:
      - {args: {x: [[[1, 2]], [[3, 4]]], source: 0, destination: -1}, out: [[[1, 3], [2, 4]]]}
    bench: [{x: [n, n], source: 0, destination: 1}]

  - name: flip
    doc: A view with the elements in reverse order along some axes.
    attrs:
      axis: {type: axes, default: null, doc: By default all.}
    infer_meta: same(x)
    setup: |
      from functools import lru_cache


      @lru_cache(maxsize=1024)
      def reversal(rank, axis):
          steps = [-1 if axis is None or at in axis else 1 for at in range(rank)]
          return (*(slice(None, None, step) for step in steps), ...)
    body: x[reversal(x.ndim, axis)]
    backward:
      x: dout[reversal(x.ndim, axis)]
    reference: np.flip(x, axis)
    examples:
      - {args: {x: [[1, 2], [3, 4]]}, out: [[4, 3], [2, 1]]}
      - {args: {x: [[1, 2], [3, 4]], axis: 0}, out: [[3, 4], [1, 2]]}

  - name: broadcast_to
    doc: A view in which `x` repeats to fill a shape. On the CPU it is read-only.
    attrs:
      shape: {type: int_array, min: 0}
    infer_meta: |
      pairs = zip(x.shape[::-1], shape[::-1], strict=False)
      if x.ndim > len(shape) or any(known(own) and own not in (1, size) for own, size in pairs):
          raise ShapeError(f"shape {x.shape} does not broadcast to {shape}")
      return Meta(shape, x.dtype)
    body: xp.broadcast_to(x, shape)
    backward: {x: dout}
    reference: np.broadcast_to(x, shape)
    examples:
      - {args: {x: [1, 2], shape: [2, 2]}, out: [[1, 2], [1, 2]]}
      - {args: {x: [1, 2], shape: [2, 1]}, raises: ShapeError}
    bench: [{x: [n], shape: [n, n]}]

  - name: broadcast_arrays
    doc: Views of some arrays in the shape to which they broadcast. Each keeps its dtype.
    inputs: {arrays: {variadic: true}}
    outputs: {views: {tuple: true, view_of: arrays}}
    promote: none
    infer_meta: "[broadcast(*arrays, dtype=x.dtype) for x in arrays]"
    body: |
      return [x if x.shape == meta[0].shape else xp.broadcast_to(x, meta[0].shape) for x in arrays]
    backward: {arrays: dviews}
    reference: np.broadcast_arrays(*arrays)
    examples:
      - {args: {arrays: [[1, 2], [[3], [4]]]}, out: [[[1, 2], [1, 2]], [[3, 3], [4, 4]]]}
      - {args: {arrays: [[1, 2], [1, 2, 3]]}, raises: ShapeError}
    bench: [{arrays: [[n, n], [n]]}]
