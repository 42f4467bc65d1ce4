# Right specs, as users would write them. Their generated tests must pass.
defaults:
  inputs: [x]
  dtypes: [int32, float16, float32]

ops:
  - name: cumulative_max
    attrs:
      axis: {type: axis, default: -1}
    infer_meta: same(x)
    backends:
      cpu:
        dtypes: [integer, float32, float64]
        body: return xp.maximum.accumulate(x, axis)
      gpu:
        dtypes: [float32]
        layout: contiguous
        setup: from my_project.scans import running_max   # any importable module
        body: return running_max(x, axis)
    examples:
      - {args: {x: [1, 3, 2]}, out: [1, 3, 3]}
      - {args: {x: [1, 3, 2], axis: 1}, raises: AttrError}

  - name: max
    attrs:
      axis: {type: axes, default: null}
      keepdims: {type: bool, default: false}
    infer_meta: reduced(x, axis, keepdims)
    body: x.max(axis, keepdims=keepdims)
    reference: np.max(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[1, 5], [3, 2]]}, out: 5}
      - {args: {x: [[1, 5], [3, 2]], axis: 0, keepdims: true}, out: [[3, 5]]}

  - name: mean
    dtypes: [float16, float64]
    infer_meta: reduced(x)
    body: x.mean()
    reference: x.sum() / x.size
    examples:
      - {args: {x: [1, 2]}, out: 1.5}

  - name: log
    dtypes: [float32]
    infer_meta: same(x)
    body: xp.log(x)
    reference: np.log(x)
    examples:
      - {args: {x: [1]}, out: [0]}

  - name: matmul
    inputs: [a, b]
    infer_meta: |
      (n, k), (j, m) = a.shape, b.shape
      if k != j:
          raise ShapeError(f"{a.shape} and {b.shape} do not chain")
      return Meta((n, m), a.dtype)
    body: a @ b
    reference: np.einsum("ik,kj", a, b)
    examples:
      - {args: {a: [[1, 2]], b: [[3], [4]]}, out: [[11]]}

  - name: transpose
    outputs: {out: {view_of: x}}
    infer_meta: Meta(x.shape[::-1], x.dtype)
    body: x.T
    reference: np.transpose(x)
    examples:
      - {args: {x: [[1, 2]]}, out: [[1], [2]]}

  - name: reshape
    attrs: {shape: int_array}
    infer_meta: |
      import math

      if math.prod(shape) != x.size:
          raise ShapeError(f"{x.shape} does not fill {shape}")
      return Meta(shape, x.dtype)
    body: x.reshape(shape)
    reference: np.reshape(x, shape)
    examples:
      - {args: {x: [1, 2], shape: [2, 1]}, out: [[1], [2]]}
      - {args: {x: [1, 2], shape: [1, {data: [2], dtype: int8}]}, out: [[1, 2]]}

  - name: rows
    outputs: {rows: {list: true}}
    infer_meta: "[reduced(x, 0)] * x.shape[0]"
    body: list(x)
    examples:
      - {args: {x: [[1], [2]]}, out: [[1], [2]]}

  - name: unique
    infer_meta: Meta((None,), x.dtype)
    body: xp.unique(x)
    reference: np.array(sorted(set(x.flat)))
    examples:
      - {args: {x: [2, 1, 2]}, out: [1, 2]}

  - name: take
    inputs: {x: , indices: {dtype: [int32, int64]}}
    infer_meta: Meta(indices.shape + x.shape[1:], x.dtype)
    body: x[indices]
    reference: np.take(x, indices, 0)
    examples:
      - {args: {x: [5, 6, 7], indices: [2, 0]}, out: [7, 5]}

  - name: top_k
    attrs: {k: {type: int, min: 1}}
    outputs: [values, indices]
    infer_meta: |
      if not x.ndim or k > x.shape[-1]:
          raise ShapeError(f"{x.shape} has no {k} greatest")
      return resized(x, -1, k), same(resized(x, -1, k), "int64")
    body: |
      indices = xp.argsort(-x, kind="stable")[..., :k]
      return xp.take_along_axis(x, indices, -1), indices
    examples:
      - {args: {x: [1, 3, 2], k: 2}, out: [[3, 2], [1, 2]]}

  - name: cholesky
    dtypes: [float32, float64]
    infer_meta: same(x)
    body: xp.linalg.cholesky(x)
    reference: np.linalg.cholesky(x)
    examples:
      - {args: {x: [[4, 2], [2, 2]]}, out: [[2, 0], [1, 1]]}

  - name: one_hot
    inputs: {labels: {dtype: integer}}
    attrs: {classes: int, dtype: {type: dtype, default: float32}}
    infer_meta: Meta((*labels.shape, classes), dtype)
    body: (labels[..., None] == xp.arange(classes)).astype(dtype)
    reference: np.eye(classes)[labels]
    examples:
      - {args: {labels: [1], classes: 2}, out: [[0, 1]]}

  - name: eye
    inputs: []
    attrs:
      n: {type: int, min: 0}
      dtype: {type: dtype, default: float32}
      device: {type: device, default: null}
    infer_meta: Meta((n, n), dtype)
    body: xp.eye(n, dtype=dtype)
    reference: np.identity(n)
    examples:
      - {args: {n: 2}, out: [[1, 0], [0, 1]]}

  - name: upper
    dtypes: [string]
    infer_meta: same(x)
    backends:
      cpu: {body: np.strings.upper(x)}
    reference: np.array([s.upper() for s in x.flat], "T").reshape(x.shape)
    examples:
      - {args: {x: [straße, inf, Raj]}, out: [STRASSE, INF, RAJ]}
