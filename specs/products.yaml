# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x1, x2]
  dtypes: [numeric]

ops:
  - name: matmul
    doc: >
      The matrix product. Leading dimensions broadcast. A vector is taken as a row on the left and
      as a column on the right. Half floats are multiplied in float32.
    infer_meta: |
      if not x1.ndim or not x2.ndim or x1.shape[-1] != x2.shape[-min(x2.ndim, 2)]:
          raise ShapeError(f"shapes {x1.shape} and {x2.shape} cannot be multiplied")
      leading = broadcast(*(Meta(x.shape[:-2], x.dtype) for x in (x1, x2))).shape
      return Meta((*leading, *x1.shape[-2:-1], *x2.shape[-1:][: x2.ndim - 1]), x1.dtype)
    setup: |
      from opsmith_runtime.blocks import copy, widened


      def product(a, b):
          if xp is np or not a.size == b.size == a.shape[-1] > 0:
              return a @ b
          # For a single sum, CuPy has a kernel of its own, which flushes float32 subnormals.
          rank = max(a.ndim, b.ndim) - (1 in (a.ndim, b.ndim))
          a = ops.conj(a) if a.dtype.kind == "c" else a
          return ops.vecdot(a.reshape(-1), b.reshape(-1)).reshape((1,) * rank)


      def as_matrices(x1, x2, dout):
          if x2.ndim == 1:
              x2, dout = x2[:, None], dout[..., None]
          if x1.ndim == 1:
              x1, dout = x1[None], dout[..., None, :]
          return map(widened, (x1, x2, dout))
    body: |
      if x1.itemsize != 2:
          return x1 @ x2 if xp is np else product(x1, x2)
      return copy(product(widened(x1), widened(x2)), x1.dtype)
    backward:
      x1: |
        _, b, d = as_matrices(x1, x2, dout)
        return product(d, b.mT) if x1.ndim > 1 else product(d, b.mT)[..., 0, :]
      x2: |
        a, _, d = as_matrices(x1, x2, dout)
        if x2.ndim <= 2 < a.ndim and a.size and d.size:
            # One product, in place of one for each matrix and then their sum.
            a, d = a.reshape(-1, a.shape[-1]), d.reshape(-1, d.shape[-1])
        return product(a.mT, d) if x2.ndim > 1 else product(a.mT, d)[..., 0]
    reference: np.matmul(x1, x2)
    examples:
      - {args: {x1: [[1, 2], [3, 4]], x2: [[0, 1], [1, 1]]}, out: [[2, 3], [4, 7]]}
      - {args: {x1: [[[1, 2]], [[3, 4]]], x2: [1, 1]}, out: [[3], [7]]}
      - {args: {x1: [1, 2], x2: [[[1], [1]], [[2], [0]]]}, out: [[3], [2]]}
      - {args: {x1: [1, 2], x2: [3, 4]}, out: 11}
      - {args: {x1: [[1, 2]], x2: [[1, 2]]}, raises: ShapeError}
    bench: [{x1: [n, n], x2: [n, n]}]

  - name: tensordot
    doc: Sums products over pairs of axes. The result has the other axes of `x1`, then those of `x2`.
    attrs:
      axes:
        type: [int, int_arrays]
        default: 2
        doc: >
          A list of axes for each input. A number stands for that many of the last of `x1`, and of
          the first of `x2`.
    infer_meta: |
      if isinstance(axes, int):
          if not 0 <= axes <= min(x1.ndim, x2.ndim):
              raise AxisError(f"axes {axes} is out of range for {x1.shape} and {x2.shape}")
          axes = (range(x1.ndim - axes, x1.ndim), range(axes))
      if len(axes) != 2 or len(axes[0]) != len(axes[1]):
          raise AttrError(f"axes must be two lists of one length, not {axes}")
      left, right = checked_axes(axes[0], x1.ndim, "axes"), checked_axes(axes[1], x2.ndim, "axes")
      if any(x1.shape[a] != x2.shape[b] for a, b in zip(left, right, strict=True)):
          raise ShapeError(f"axes {left} of {x1.shape} do not match {right} of {x2.shape}")
      return Meta(reduced(x1, left).shape + reduced(x2, right).shape, x1.dtype)
    setup: |
      from opsmith_runtime.blocks import copy, widened


      def paired_and_free(axes, *arrays):
          if isinstance(axes, int):
              axes = (range(-axes, 0), range(axes))
          for own, x in zip(axes, arrays, strict=True):
              paired = [axis % x.ndim for axis in own]
              yield paired, [axis for axis in range(x.ndim) if axis not in paired]


      def contracted(a, b, axes):
          if xp is np:
              return np.tensordot(a, b, axes)
          # CuPy's own kernels for these two cases flush float32 subnormals.
          (a_paired, a_free), (b_paired, b_free) = paired_and_free(axes, a, b)
          if not a_paired:
              return ops.multiply(a[(..., *[None] * b.ndim)], b)
          if {a.shape[at] for at in a_free} | {b.shape[at] for at in b_free} <= {1}:
              a, b = a.transpose(a_paired + a_free), b.transpose(b_paired + b_free)
              return ops.matmul(a.reshape(-1), b.reshape(-1)).reshape([1] * len(a_free + b_free))
          return xp.tensordot(a, b, axes)


      def gradient(dout, places, own, other, of_other):
          """`places` are those of the other input's free axes in the result."""
          axes = (tuple(places), tuple(of_other[1]))
          product = contracted(widened(dout), widened(other), axes)
          order = own[1] + [own[0][at] for at in np.argsort(of_other[0])]
          return product.transpose(np.argsort(order).tolist())
    body: |
      if x1.itemsize != 2:
          return contracted(x1, x2, axes)
      return copy(contracted(widened(x1), widened(x2), axes), x1.dtype)
    backward:
      x1: |
        a, b = paired_and_free(axes, x1, x2)
        return gradient(dout, range(len(a[1]), dout.ndim), a, x2, b)
      x2: |
        a, b = paired_and_free(axes, x1, x2)
        return gradient(dout, range(len(a[1])), b, x1, a)
    reference: np.tensordot(x1, x2, axes)
    examples:
      - {args: {x1: [[1, 2], [3, 4]], x2: [[0, 1], [1, 1]], axes: 1}, out: [[2, 3], [4, 7]]}
      - {args: {x1: [[1, 2], [3, 4]], x2: [[1, 0], [0, 1]]}, out: 5}
      - {args: {x1: [[[1], [2]]], x2: [[[1, 2]], [[3, 4]]], axes: [[2, 1], [1, 0]]}, out: [[7, 10]]}
      - {args: {x1: [1, 2], x2: [1, 2, 3], axes: 1}, raises: ShapeError}
    bench: [{x1: [n, n], x2: [n, n], axes: 1}]

  - name: vecdot
    doc: The dot products along an axis, of the conjugate of `x1` with `x2`. The other axes broadcast.
    attrs:
      axis: {type: int, default: -1, doc: "Negative, if the inputs differ in rank."}
    infer_meta: |
      if axis >= 0 and x1.ndim != x2.ndim:
          raise AttrError(f"axis {axis} must count from the end, for {x1.shape} and {x2.shape}")
      checked_axes(axis, min(x1.ndim, x2.ndim))
      if x1.shape[axis] != x2.shape[axis]:
          raise ShapeError(f"shapes {x1.shape} and {x2.shape} differ along axis {axis}")
      return broadcast(reduced(x1, axis), reduced(x2, axis))
    setup: |
      from functools import cache

      from opsmith_runtime.blocks import SMALL_SIZE, fused


      @cache
      def kernel(axis, dtype):
          return fused("sum(conj(a) * b)", "a", "b", dtype=dtype, reduce=(axis,), compile="large")
    body: |
      kind = x1.dtype.kind
      if xp is np and (kind == "c" or (kind != "V" and x1.size + x2.size <= SMALL_SIZE)):
          return np.vecdot(x1, x2) if axis == -1 else np.vecdot(x1, x2, axis=axis)
      return kernel(axis, x1.dtype)(x1, x2)
    backward:
      x1: ops.multiply(ops.expand_dims(dout, axis), x2)
      x2: ops.multiply(ops.expand_dims(dout, axis), x1)
    reference: np.vecdot(x1, x2, axis=axis)
    examples:
      - {args: {x1: [[1, 2], [3, 4]], x2: [1, 2]}, out: [5, 11]}
      - {args: {x1: [[1, 2], [3, 4]], x2: [[1], [2]], axis: -2}, out: [7, 10]}
      - {args: {x1: [1, 2], x2: [1]}, raises: ShapeError}
    bench: [{x1: [n, n], x2: [n, n]}]
