# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x]
  dtypes: [all]
  setup: |
    from opsmith_runtime.blocks import copy, widened


    def runs(x, with_order=False, kind=None):
        """The distinct values, a mark where each starts among the sorted ones, and their order."""
        if not x.size:  # CuPy 14.0 cannot sort an empty axis.
            return xp.empty(0, x.dtype), xp.empty(0, "bool"), xp.empty(0, "int64")
        keys = widened(x).reshape(-1)
        if keys.itemsize <= 2 and keys.size > 256:
            kind = "stable"  # For these, NumPy's is a radix sort.
        order = keys.argsort(kind=kind) if with_order else None
        ordered = keys[order] if with_order else xp.sort(keys, kind=kind)
        starts = xp.ones(keys.size, "bool")
        # CuPy's own comparison takes float32 subnormals for zero.
        starts[1:] = (np if xp is np else ops).not_equal(ordered[1:], ordered[:-1])
        values = ordered[starts]
        return values if values.dtype == x.dtype else copy(values, x.dtype), starts, order


    def lengths(starts):
        (first,) = starts.nonzero()
        counts = starts.size - first
        counts[:-1] = first[1:] - first[:-1]
        return counts


    def inverse(starts, order, shape):
        places = xp.empty(shape, "int64")
        places.reshape(-1)[order] = starts.cumsum(dtype="int64") - 1
        return places

ops:
  - name: unique_values
    doc: The distinct elements, in order. Each NaN is distinct, and 0.0 is the same as -0.0.
    infer_meta: Meta((None,), x.dtype)
    body: runs(x)[0]
    reference: np.unique(x, equal_nan=False)
    examples:
      - {args: {x: [[3, 1], [3, 2]]}, out: [1, 2, 3]}
      - {args: {x: [.nan, 1.0, .nan]}, out: [1.0, .nan, .nan]}

  - name: unique_counts
    doc: As `unique_values`, with how often each occurs.
    outputs: [values, counts]
    infer_meta: Meta((None,), x.dtype), Meta((None,), "int64")
    body: |
      values, starts, _ = runs(x)
      return values, lengths(starts)
    reference: np.unique_counts(x)
    examples:
      - {args: {x: [[3, 1], [3, 2]]}, out: {values: [1, 2, 3], counts: [1, 1, 2]}}

  - name: unique_inverse
    doc: As `unique_values`, with the position among them of each element of `x`.
    outputs: [values, inverse_indices]
    infer_meta: Meta((None,), x.dtype), same(x, "int64")
    body: |
      values, starts, order = runs(x, True)
      return values, inverse(starts, order, x.shape)
    reference: np.unique_inverse(x)
    examples:
      - {args: {x: [[3, 1], [3, 2]]}, out: {values: [1, 2, 3], inverse_indices: [[2, 0], [2, 1]]}}

  - name: unique_all
    doc: The results of the other three, and where each value first occurs in the flattened `x`.
    outputs: [values, indices, inverse_indices, counts]
    infer_meta: |
      each = Meta((None,), "int64")
      return same(each, x.dtype), each, same(x, "int64"), each
    body: |
      values, starts, order = runs(x, True, "stable")
      return values, order[starts], inverse(starts, order, x.shape), lengths(starts)
    reference: np.unique_all(x)
    examples:
      - args: {x: [[3, 1], [3, 2]]}
        out: [[1, 2, 3], [1, 3, 0], [[2, 0], [2, 1]], [1, 1, 2]]

  - name: isin
    doc: Whether each of `x1` is among the elements of `x2`.
    inputs: [x1, x2]
    attrs:
      invert: {type: bool, default: false, doc: "If true, whether it is not."}
    promote: none
    infer_meta: same(x1, "bool")
    setup: from opsmith_runtime.blocks import comparable
    body: |
      if xp is np and x1.dtype is x2.dtype and x1.itemsize != 2:
          return np.isin(x1, x2, invert=invert)
      if x1.dtype.kind + x2.dtype.kind not in ("iu", "ui"):
          x1, x2 = comparable(x1, x2), comparable(x2, x1)
          if xp is not np and x2.dtype.kind == "c":
              # CuPy sorts `1 + nanj` last, but its search takes it to be less than 2.
              x2 = xp.where(xp.isnan(x2), complex("nan+nanj"), x2)
          return xp.isin(x1, x2, invert=invert)
      # As float64, which may be their common dtype, large integers would be rounded.
      bits = x1.astype("int64", copy=False)
      return (xp.isin(bits, x2.astype("int64", copy=False)) & (bits >= 0)) != invert
    reference: np.isin(x1, x2, invert=invert)
    examples:
      - {args: {x1: [[1, 2], [3, 4]], x2: [4, 1, 7]}, out: [[true, false], [false, true]]}
      - {args: {x1: [1, 2], x2: 2, invert: true}, out: [true, false]}
    bench: [{x1: [n, n], x2: [n]}]
