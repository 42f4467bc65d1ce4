# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x]
  attrs:
    axis: {type: axis, default: null, doc: It may be left out only for a vector.}
    dtype: {type: dtype, default: null, doc: As for `sum`.}
    include_initial: {type: bool, default: false, doc: Whether it starts with the result for no elements.}
  dtypes: [all]
  infer_meta: |
    if axis is None and x.ndim != 1:
        raise AttrError(f"axis is needed for shape {x.shape}")
    if dtype is None:
        dtype = {"b": "int64", "i": "int64", "u": "uint64"}.get(x.dtype.kind, x.dtype)
    elif dtype.kind in "bT" or x.dtype.kind == "c" != dtype.kind:
        raise DTypeError(f"{x.dtype} cannot be accumulated as {dtype}")
    return same(resized(x, axis or 0, x.shape[axis or 0] + 1) if include_initial else x, dtype)
  setup: |
    from functools import cache

    from opsmith_runtime.blocks import fused, scan
    from opsmith_runtime.product_gradients import running_product_gradient


    def from_the_end(terms, axis):
        return xp.flip(ops.cumulative_sum(xp.flip(terms, axis), axis), axis)


    def without_initial(array, axis, include_initial):
        return array[(*[slice(None)] * axis, slice(int(include_initial), None))]


    @cache
    def range_check(axis):
        # An underflow matters only where dividing by `x`, or multiplying by `d`, magnifies it.
        underflows = "any(d != 0 and minimum(abs(p), abs(p * d)) < 1e-300)"
        magnifies = "any((x != 0 and abs(x) < 1e-6) or abs(d) > 1e6)"
        formula = f"any(not isfinite(dx)) or ({underflows} and {magnifies})"
        return fused(formula, "x", "d", "p", "dx", reduce=(axis,), compile="large")


    def by_division(x, d, axis):
        """The gradient of a running product, and the rows in which it may have left the range."""
        # Past a row's first zero all slopes are 0, and at it the slope is as if it were 1.
        is_zero = x == 0
        zeros = ops.cumulative_sum(is_zero, axis)
        is_before, is_first = zeros == 0, is_zero & (zeros == 1)
        mended = ops.where(is_first, 1.0, x)
        products = ops.cumulative_prod(mended, axis)
        terms = ops.multiply(d, products)
        before = ops.divide(from_the_end(ops.where(is_before, terms, 0.0), axis), mended)
        dx = ops.where(is_before, before, ops.where(is_first, from_the_end(terms, axis), 0.0))
        return dx, range_check(axis)(x, d, products, dx)


    def product_gradient(x, d, axis):
        dx, rows = by_division(x, d, axis)
        x, d, target = (xp.moveaxis(each, axis, -1) for each in (x, d, dx))
        if xp is not np and xp.cuda.get_current_stream().is_capturing():
            # A graph cannot pick out rows, so it takes both routes for all.
            xp.copyto(target, running_product_gradient(xp, x.T, d.T).T, where=rows[..., None])
        elif rows.any():
            target[rows] = running_product_gradient(xp, x[rows].T, d[rows].T).T
        return dx

ops:
  - name: cumulative_sum
    doc: The sum of the elements so far, along an axis. Floats are added in float64.
    body: scan("sum", x, axis or 0, meta)
    backward:
      x: |
        if out.dtype.kind not in "fV":
            return 0.0
        return from_the_end(without_initial(dout, axis or 0, include_initial), axis or 0)
    reference: np.cumulative_sum(x, axis=axis, dtype=dtype, include_initial=include_initial)
    examples:
      - {args: {x: [[1, 2, 3], [4, 5, 6]], axis: 1}, out: [[1, 3, 6], [4, 9, 15]]}
      - {args: {x: [1, 2, 3], include_initial: true}, out: [0, 1, 3, 6]}
      - {args: {x: [[1]]}, raises: AttrError}
    bench: [{x: [n, n], axis: 0}, {x: [n, n], axis: 1}]

  - name: cumulative_prod
    doc: >
      The product of the elements so far, along an axis. Floats are multiplied in float64, and a
      product that is out of range does not spoil those after it.
    inputs: {x: {domain: [-1.5, 2]}}
    body: scan("prod", x, axis or 0, meta)
    backward:
      x: |
        if out.dtype.kind not in "fV" or not x.size:
            return 0.0
        axis, x = axis or 0, ops.astype(x, "float64", False)
        d = ops.astype(without_initial(dout, axis, include_initial), "float64", False)
        return product_gradient(x, d, axis)
    reference: np.cumulative_prod(x, axis=axis, dtype=dtype, include_initial=include_initial)
    examples:
      - {args: {x: [[1, 2, 3], [4, 5, 6]], axis: 1}, out: [[1, 2, 6], [4, 20, 120]]}
      - {args: {x: [2, 3], include_initial: true}, out: [1, 2, 6]}
    bench: [{x: [n, n], axis: 0}, {x: [n, n], axis: 1}]

  - name: diff
    doc: Each element less the one before it along an axis, `n` times over.
    inputs:
      x: {}
      prepend: {optional: true, doc: Joined before `x` first.}
      append: {optional: true, doc: Joined after it.}
    attrs:
      axis: {type: axis, default: -1}
      n: {type: int, default: 1, min: 0}
    dtypes: [numeric]
    infer_meta: |
      parts = [each for each in (x, prepend, append) if each is not None]
      whole = agreed(parts, apart_from=axis)
      if len(parts) == 1 and not n:
          return whole
      return resized(whole, axis, max(sum(each.shape[axis] for each in parts) - n, 0))
    setup: |
      from functools import cache


      @cache
      def neighbours(axis):
          lead = (slice(None),) * axis
          return (*lead, slice(1, None)), (*lead, slice(-1))


      def gradient(which, dout, axis, n, *parts):
          sizes = [0 if each is None else each.shape[axis] for each in parts]
          if sum(sizes) <= n:
              return 0.0
          edge = xp.zeros((*dout.shape[:axis], 1, *dout.shape[axis + 1 :]), dout.dtype)
          for _ in range(n):
              dout = ops.negative(ops.diff(dout, edge, edge, axis))
          return ops.split(dout, sizes, axis)[which]
    body: |
      if prepend is not None or append is not None:
          x = ops.concat([each for each in (prepend, x, append) if each is not None], axis)
      if not meta.shape[axis]:
          return xp.empty(meta.shape, meta.dtype)
      later, earlier = neighbours(axis)
      for _ in range(n):
          x = ops.subtract(x[later], x[earlier])
      return x
    backward:
      prepend: gradient(0, dout, axis, n, prepend, x, append)
      x: gradient(1, dout, axis, n, prepend, x, append)
      append: gradient(2, dout, axis, n, prepend, x, append)
    reference: |
      ends = {"prepend": prepend, "append": append}
      return np.diff(x, n, axis, **{name: end for name, end in ends.items() if end is not None})
    examples:
      - {args: {x: [[1, 4, 9], [0, 2, 2]]}, out: [[3, 5], [2, 0]]}
      - {args: {x: [1, 4, 9], prepend: [0], append: [16, 25], n: 2}, out: [2, 2, 2, 2]}
