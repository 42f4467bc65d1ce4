# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  dtypes: [all]
  attrs: &new
    shape: &shape {type: int_array, min: 0}
    dtype: &dtype {type: dtype, default: null, doc: By default float64.}
    device: &device {type: device, default: null}
  infer_meta: Meta(shape, "float64" if dtype is None else dtype)

ops:
  - name: empty
    doc: A new array, with whatever values its memory held.
    outputs: &unset {out: {unset: true}}
    body: xp.empty(shape, meta.dtype)
    reference: np.zeros(shape, dtype)
    examples:
      - {args: {shape: [0, 3]}, out: {data: [], shape: [0, 3]}}
      - {args: {shape: [2, -1]}, raises: AttrError}
    bench: [{shape: [n, n]}]

  - name: zeros
    doc: A new array of zeros.
    body: xp.zeros(shape, meta.dtype)
    reference: np.zeros(shape, dtype)
    examples: [{args: {shape: [1, 2]}, out: [[0.0, 0.0]]}]
    bench: [{shape: [n, n]}]

  - name: ones
    doc: A new array of ones.
    setup: &filled from opsmith_runtime.blocks import filled
    body: filled(xp.empty(shape, meta.dtype), 1)
    reference: np.ones(shape, dtype)
    examples: [{args: {shape: [1, 2]}, out: [[1.0, 1.0]]}]
    bench: [{shape: [n, n]}]

  - name: full
    doc: A new array with one value throughout. An integer dtype must hold the value exactly.
    attrs:
      shape: *shape
      fill_value: number
      dtype: {type: dtype, default: null, doc: By default that of the value.}
      device: *device
    infer_meta: holding(shape, fill_value, result_type(fill_value) if dtype is None else dtype)
    setup: *filled
    body: filled(xp.empty(shape, meta.dtype), fill_value)
    reference: np.full(shape, fill_value, dtype)
    examples:
      - {args: {shape: [2], fill_value: 7}, out: {dtype: int64, data: [7, 7]}}
      - {args: {shape: [2], fill_value: 256, dtype: uint8}, raises: AttrError}
      - {args: {shape: [2], fill_value: 0.5, dtype: int64}, raises: AttrError}
    bench: [{shape: [n, n], fill_value: 7}]

  - name: eye
    doc: A matrix with ones on a diagonal, and zeros elsewhere.
    attrs:
      n_rows: {type: int, min: 0}
      n_cols: {type: int, default: null, min: 0, doc: By default as many as the rows.}
      k: &diagonal {type: int, default: 0, doc: How far above the main diagonal it is.}
      dtype: *dtype
      device: *device
    infer_meta: |
      shape = (n_rows, n_rows if n_cols is None else n_cols)
      return Meta(shape, "float64" if dtype is None else dtype)
    body: |
      out, width = xp.zeros(meta.shape, meta.dtype), meta.shape[1]
      if -n_rows < k < width:
          out[: width - k].reshape(-1)[k if k > 0 else -k * width :: width + 1] = 1
      return out
    reference: np.eye(n_rows, n_cols, k, dtype)
    examples:
      - {args: {n_rows: 2}, out: [[1.0, 0.0], [0.0, 1.0]]}
      - {args: {n_rows: 2, n_cols: 3, k: 2}, out: [[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]}
      - {args: {n_rows: 3, n_cols: 1, k: -1}, out: [[0.0], [1.0], [0.0]]}
    bench: [{n_rows: n}]

  - name: empty_like
    doc: As `empty`, in the shape of `x`.
    <<: &like
      inputs: [x]
      attrs:
        dtype: &own_dtype {type: dtype, default: null, doc: By default that of `x`.}
        device: &own_device {type: device, default: null, doc: By default that of `x`.}
      infer_meta: holding(x.shape, 0, x.dtype if dtype is None else dtype)
      backward: {x: 0.0}
    check_backward: false
    outputs: *unset
    body: xp.empty_like(x, meta.dtype)
    reference: np.zeros_like(x, dtype)
    examples: [{args: {x: [[], []]}, out: [[], []]}]

  - name: zeros_like
    doc: As `zeros`, in the shape of `x`.
    <<: *like
    setup: *filled
    body: filled(xp.empty_like(x, meta.dtype), 0)
    reference: np.zeros_like(x, dtype)
    examples: [{args: {x: [[3, 4]]}, out: [[0, 0]]}]

  - name: ones_like
    doc: As `ones`, in the shape of `x`.
    <<: *like
    setup: *filled
    body: filled(xp.empty_like(x, meta.dtype), 1)
    reference: np.ones_like(x, dtype)
    examples: [{args: {x: [[3, 4]]}, out: [[1, 1]]}]

  - name: full_like
    doc: As `full`, in the shape of `x`.
    inputs: [x]
    attrs: {fill_value: number, dtype: *own_dtype, device: *own_device}
    infer_meta: holding(x.shape, fill_value, x.dtype if dtype is None else dtype)
    setup: *filled
    body: filled(xp.empty_like(x, meta.dtype), fill_value)
    backward: {x: 0.0}
    reference: np.full_like(x, fill_value, dtype)
    examples:
      - {args: {x: [[3, 4]], fill_value: 7}, out: [[7, 7]]}
      - {args: {x: {dtype: int32, data: [3]}, fill_value: .nan}, raises: AttrError}

  - name: astype
    doc: >
      `x` in another dtype. A float that an integer dtype cannot hold saturates, and NaN becomes 0.
      A complex number becomes only a complex one or a bool.
    inputs: [x]
    attrs:
      dtype: dtype
      copy: {type: bool, default: true, doc: "If false, an `x` that has the dtype is the result."}
      device: *own_device
    outputs: {out: {view_of: x}}
    infer_meta: |
      if dtype.kind == "T":
          raise DTypeError("the dtype must be bool or numeric")
      if x.dtype.kind == "c" and dtype.kind not in "bc":
          raise DTypeError(f"{x.dtype} as {dtype} would lose the imaginary part; use real()")
      return same(x, dtype)
    setup: from opsmith_runtime.blocks import copy as converted
    body: converted(x, dtype) if copy or x.dtype != dtype else x
    backward:
      x: dout if dtype.kind in "fV" else 0.0
    reference: x.astype(dtype)
    examples:
      - {args: {x: [1, 2], dtype: complex128}, out: {dtype: complex128, data: [1.0, 2.0]}}
      - {args: {x: [1.5, -2.0], dtype: float64, copy: false}, out: [1.5, -2.0]}
      - {args: {x: [1+2j], dtype: float64}, raises: DTypeError}
    bench: [{x: [n, n], dtype: float64}, {x: [n, n], dtype: int32}]

  - name: tril
    doc: Each matrix, with zeros above a diagonal.
    <<: &triangle
      inputs: [x]
      attrs: {k: *diagonal}
      infer_meta: null
      signature: (m,n)->(m,n)
      compile: large
    formula: out[i, j] = where(j - i <= k, x[i, j], False)
    reference: np.tril(x, k)
    examples:
      - {args: {x: [[1, 2], [3, 4]]}, out: [[1, 0], [3, 4]]}
      - {args: {x: [[1, 2], [3, 4]], k: -1}, out: [[0, 0], [3, 0]]}
    bench: [{x: [n, n]}]

  - name: triu
    doc: Each matrix, with zeros below a diagonal.
    <<: *triangle
    formula: out[i, j] = where(j - i >= k, x[i, j], False)
    reference: np.triu(x, k)
    examples:
      - {args: {x: [[1, 2], [3, 4]]}, out: [[1, 2], [0, 4]]}
      - {args: {x: [1, 2]}, raises: ShapeError}
    bench: [{x: [n, n]}]

  - name: meshgrid
    doc: The coordinates of each point of a grid, from a vector of them for each axis.
    inputs: {arrays: {variadic: true}}
    attrs:
      indexing:
        type: str
        default: xy
        choices: [xy, ij]
        doc: With "xy" the first two axes change places, as in a picture.
    outputs: {grids: {tuple: true}}
    promote: none
    infer_meta: |
      if any(x.ndim != 1 for x in arrays):
          raise ShapeError(f"the arrays must be vectors, not {[x.shape for x in arrays]}")
      shape = [x.shape[0] for x in arrays]
      if indexing == "xy":
          shape[:2] = shape[1::-1]
      return [Meta(shape, x.dtype) for x in arrays]
    setup: |
      from opsmith_runtime.blocks import assign


      def axis_of(at, count, indexing):
          return 1 - at if indexing == "xy" and at < 2 <= count else at
    body: |
      grids, count = [xp.empty(each.shape, each.dtype) for each in meta], len(arrays)
      for at, x in enumerate(arrays):
          assign(grids[at], x[(..., *[None] * (count - 1 - axis_of(at, count, indexing)))])
      return grids
    backward:
      arrays: |
        axes = range(len(arrays))
        others = [[a for a in axes if a != axis_of(at, len(axes), indexing)] for at in axes]
        return list(map(ops.sum, dgrids, others))
    reference: np.meshgrid(*arrays, indexing=indexing)
    examples:
      - {args: {arrays: [[1, 2], [3]]}, out: [[[1, 2]], [[3, 3]]]}
      - {args: {arrays: [[1, 2], [3]], indexing: ij}, out: [[[1], [2]], [[3], [3]]]}
      - {args: {arrays: [[[1]]]}, raises: ShapeError}
    bench: [{arrays: [[n], [n]]}]
