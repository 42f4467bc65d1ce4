# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x]
  dtypes: [bool, integer, floating]

ops:
  - name: argmax
    doc: The position of the greatest element. Of equal ones it is the first, and so it is of NaNs.
    <<: &extreme
      attrs:
        axis: {type: axis, default: null, doc: "By default, the position in the flattened array."}
        keepdims: {type: bool, default: false, doc: "Whether the axes stay, with size 1."}
      infer_meta: |
        if (x.size if axis is None else x.shape[axis]) == 0:
            raise ShapeError(f"no elements have no extreme, as for {x.shape}")
        return reduced(x, axis, keepdims, "int64")
      setup: |
        from functools import cache

        from opsmith_runtime.blocks import SMALL_SIZE, fused, widened

        BLOCK = 4096


        @cache
        def kernel(name, axis):
            formula = f"min(where((x == {name}(x)) | isnan(x), at, size))"
            return fused(formula, "x", "at", "size", dtype="int64", reduce=(axis,))


        def position(name, x, axis):
            """With a formula wherever that is quicker than NumPy, or CuPy would be wrong."""
            if xp is not np and x.dtype.kind in "biu":
                return first(name, x, axis)
            if axis is None or x.shape[axis] == x.size:
                return flat_position(name, ops.reshape(x, (-1,)))
            if xp is np and x.strides[axis] == x.itemsize and x.shape[axis] >= 128:
                return first(name, x, axis)
            return searched(name, x, axis)


        def flat_position(name, x):
            """The first block that has the extreme, and then the place within it."""
            if x.size <= BLOCK:
                return first(name, x, 0)
            whole = x.size // BLOCK * BLOCK
            tops = getattr(ops, name)(x[:whole].reshape(-1, BLOCK), 1)
            at = flat_position(name, ops.concat([tops, x[whole:]]))
            start = xp.minimum(at * BLOCK, x.size - BLOCK)
            # A slice would wait for the device.
            block = x[start : start + BLOCK] if xp is np else x[start + xp.arange(BLOCK)]
            return start + first(name, block, 0)


        def searched(name, x, axis):
            # The positions are promoted with `x`, which must stay exact.
            size, kind = x.shape[axis], {"f": "float", "V": "float", "u": "uint"}.get(x.dtype.kind, "int")
            at = xp.arange(size, dtype=f"{kind}{32 if size < 1 << 24 else 64}")
            return kernel(name, axis)(x, at.reshape(-1, *[1] * (x.ndim - axis - 1)), size)


        def first(name, x, axis):
            # CuPy takes any one of several NaNs, and float32 subnormals for zero.
            if xp is not np and x.dtype.kind in "fV":
                return searched(name, x, axis)
            return getattr(widened(x) if x.dtype.kind == "V" else x, f"arg{name}")(axis)


        def extreme(name, x, axis, shape):
            is_small = xp is np and x.size <= SMALL_SIZE
            return xp.asarray((first if is_small else position)(name, x, axis)).reshape(shape)
    body: |
      if xp is np and x.size <= SMALL_SIZE and x.itemsize != 2:
          return x.argmax(axis, keepdims=keepdims)
      return extreme("max", x, axis, meta.shape)
    reference: np.argmax(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[1, 5], [5, 2]]}, out: 1}
      - {args: {x: [[1.0, 5.0], [.nan, 2.0]], axis: 1}, out: [1, 0]}
      - {args: {x: [[1, 5], [5, 2]], axis: 0, keepdims: true}, out: [[1, 0]]}
      - {args: {x: []}, raises: ShapeError}
    bench: [{x: [n, n]}, {x: [n, n], axis: 0}, {x: [n, n], axis: 1}]

  - name: argmin
    doc: The position of the least element. Of equal ones it is the first, and so it is of NaNs.
    <<: *extreme
    body: |
      if xp is np and x.size <= SMALL_SIZE and x.itemsize != 2:
          return x.argmin(axis, keepdims=keepdims)
      return extreme("min", x, axis, meta.shape)
    reference: np.argmin(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[3, 1], [1, 2]]}, out: 1}
      - {args: {x: [[3, 1], [1, 2]], axis: 1}, out: [1, 0]}
    bench: [{x: [n, n]}, {x: [n, n], axis: 0}, {x: [n, n], axis: 1}]

  - name: nonzero
    doc: The positions of the elements other than 0, in C order, as a vector for each axis.
    outputs: {positions: {tuple: true}}
    dtypes: [all]
    infer_meta: |
      if not x.ndim:
          raise ShapeError("x needs at least one dimension")
      return [Meta((None,), "int64")] * x.ndim
    setup: from opsmith_runtime.blocks import SMALL_SIZE, copy
    body: |
      if xp is np and x.size <= SMALL_SIZE:
          return list(map(np.ndarray.copy, x.nonzero()))
      (flat,) = (x if x.dtype.kind == "b" else copy(x, "bool")).reshape(-1).nonzero()
      positions = []
      for size in x.shape[:0:-1]:
          flat, before = flat // max(size, 1), flat
          positions.append(before - flat * size)
      return [flat, *reversed(positions)]
    reference: np.nonzero(x)
    examples:
      - {args: {x: [[0, 3], [4, 5]]}, out: [[0, 1, 1], [1, 0, 1]]}
      - {args: {x: 1}, raises: ShapeError}

  - name: searchsorted
    doc: Where each of `x2` would go in the rising vector `x1`, to keep it in order.
    inputs:
      x1: {draw: "np.sort(x1) if sorter is None else x1"}
      x2: {}
      sorter: {optional: true, dtype: integer, draw: np.argsort(x1), doc: "The indices that sort `x1`, if it is not sorted."}
    attrs:
      side: {type: str, default: left, choices: [left, right], doc: On which side of equal elements.}
    infer_meta: |
      if x1.ndim != 1:
          raise ShapeError(f"x1 must be a vector, not of shape {x1.shape}")
      if sorter is not None:
          agreed([x1, sorter])
      return same(x2, "int64")
    promote: none
    setup: from opsmith_runtime.blocks import comparable, gather
    body: |
      if sorter is not None:
          x1 = gather(x1, sorter, 0)
      if xp is np and x1.dtype is x2.dtype and x1.itemsize != 2:
          return x1.searchsorted(x2, side)
      if x1.dtype.kind + x2.dtype.kind not in ("iu", "ui"):
          return comparable(x1, x2).searchsorted(comparable(x2, x1), side)
      # Their common dtype may be float64, which would round large integers.
      wide, beyond = ("int64", x1.size) if x1.dtype.kind == "i" else ("uint64", 0)
      places = x1.astype(wide, copy=False).searchsorted(x2.astype(wide), side)
      return xp.where(x2.astype("int64", copy=False) < 0, beyond, places)
    reference: np.searchsorted(x1, x2, side, sorter)
    examples:
      - {args: {x1: [1, 2, 2, 4], x2: [[2, 3], [0, 5]]}, out: [[1, 3], [0, 4]]}
      - {args: {x1: [4, 2, 1], x2: 2, side: right, sorter: [2, 1, 0]}, out: 2}
      - {args: {x1: {dtype: uint8, data: [0, 255]}, x2: [-1, 255, 300]}, out: [0, 1, 2]}
    bench: [{x1: [n], x2: [n, n]}]

  - name: sort
    doc: Each row along an axis in order. NaN counts as the greatest.
    attrs: &sorting
      axis: {type: axis, default: -1}
      descending: {type: bool, default: false}
      stable: {type: bool, default: true, doc: Whether equal elements must keep their order.}
    infer_meta: same(x)
    setup: |
      from opsmith_runtime.blocks import copy, widened


      def rising(x, axis, stable):
          out = x.copy("K" if xp is np else "C")  # CuPy sorts no other order in place.
          # For narrow integers, NumPy's stable sort is a radix sort.
          if xp is not np or (stable and x.size <= 256) or (x.itemsize <= 2 and x.shape[axis] > 256):
              out.sort(axis, "stable")
              return out
          out.sort(axis)
          # Only by the signs of zeros can a stable sort be told from this far quicker one.
          if stable and x.dtype.kind == "f" and not out.all():
              before, after = np.moveaxis(x, axis, -1), np.moveaxis(out, axis, -1)
              after[after == 0] = before[before == 0]
          return out
    body: |
      if not x.size:  # CuPy 14.0 cannot sort an empty axis.
          return xp.empty(x.shape, x.dtype)
      keys = widened(x) if x.itemsize == 2 else x
      if descending:
          out = copy(xp.flip(rising(xp.flip(keys, axis), axis, stable), axis))
      else:
          out = rising(keys, axis, stable)
      return out if keys is x else copy(out, x.dtype)
    backward:
      x: |
        places = ops.argsort(ops.argsort(x, axis, descending), axis)
        # They are in range, and checking that would wait for the device.
        return (ops if xp is np else xp).take_along_axis(dout, places, axis)
    reference: |
      out = np.sort(x, axis, stable=stable)
      return np.flip(out, axis) if descending else out
    examples:
      - {args: {x: [[3, 1, 2], [0, 5, 4]]}, out: [[1, 2, 3], [0, 4, 5]]}
      - {args: {x: [1.0, .nan, 2.0], descending: true}, out: [.nan, 2.0, 1.0]}

  - name: argsort
    doc: The indices that put each row along an axis in order, as `sort` does.
    attrs: *sorting
    infer_meta: same(x, "int64")
    setup: from opsmith_runtime.blocks import widened
    body: |
      if not x.size:
          return xp.empty(x.shape, "int64")
      keys, kind = widened(x) if x.dtype.kind == "V" else x, "stable" if stable else None
      if not descending:
          return keys.argsort(axis, kind)
      return x.shape[axis] - 1 - xp.flip(xp.flip(keys, axis).argsort(axis, kind), axis)
    reference: |
      if not stable and np.unique(x).size < x.size:
          raise ValueError("equal elements may come in any order")
      if descending:
          return np.lexsort((-x.astype("float64"), x == x), axis)
      return np.argsort(x, axis, stable=True)
    examples:
      - {args: {x: [[3, 1, 2], [5, 5, 4]]}, out: [[1, 2, 0], [2, 0, 1]]}
      - {args: {x: [1, 2, 1], descending: true}, out: [1, 0, 2]}
