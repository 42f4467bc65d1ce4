# yaml-language-server: $schema=../generated/docs/spec.schema.json

defaults:
  inputs: [x, y]
  attrs:
    axis:
      type: int
      default: -1
      doc: >
        The dimension of the other input at which the one of lower rank starts.
        With -1 their last dimensions line up, as in NumPy.
  align: axis
  dtypes: [bool, integer, floating]
  compile: large

ops:
  - name: less_than
    aliases: [less]
    doc: Whether each `x` is less than its `y`.
    formula: x < y
    reference: np.less(x, y)
    examples:
      - {args: {x: [1, 2, 3], y: 2}, out: [true, false, false]}
      - {args: {x: [[1, 5], [2, 6]], y: [3, 6], axis: 0}, out: [[true, false], [true, false]]}
      - {args: {x: [3, 2], y: [[1, 5], [2, 6]], axis: 0}, out: [[false, true], [false, true]]}
      - {args: {x: [[1, 5]], y: [3], axis: 2}, raises: AttrError}
      - {args: {x: [1, 2], y: [1, 2, 3]}, raises: ShapeError}

  - name: less_equal
    doc: Whether each `x` is at most its `y`.
    formula: x <= y
    reference: np.less_equal(x, y)
    examples:
      - {args: {x: [1, 2, 3], y: 2}, out: [true, true, false]}

  - name: greater_than
    aliases: [greater]
    doc: Whether each `x` is greater than its `y`.
    formula: x > y
    reference: np.greater(x, y)
    examples:
      - {args: {x: [1, 2, 3], y: 2}, out: [false, false, true]}

  - name: greater_equal
    doc: Whether each `x` is at least its `y`.
    formula: x >= y
    reference: np.greater_equal(x, y)
    examples:
      - {args: {x: [1, 2, 3], y: 2}, out: [false, true, true]}

  - name: equal
    doc: Whether each `x` equals its `y`, with no tolerance.
    dtypes: [all]
    formula: x == y
    reference: np.equal(x, y)
    examples:
      - {args: {x: [1, 2, 3], y: 2}, out: [false, true, false]}
      - {args: {x: [1e-20, .inf, .nan], y: [2e-20, .inf, .nan]}, out: [false, true, false]}

  - name: not_equal
    doc: Whether each `x` differs from its `y`, with no tolerance.
    dtypes: [all]
    formula: x != y
    reference: np.not_equal(x, y)
    examples:
      - {args: {x: [1, 2, 3], y: 2}, out: [true, false, true]}

  - name: equal_all
    doc: >
      Whether two arrays have the same shape and equal elements, as a 0-d bool.
      Nothing is broadcast, and NaN equals nothing.
    attrs: {}
    align: null
    compile: always
    dtypes: [all]
    promote: none
    infer_meta: Meta((), "bool")
    setup: |
      from operator import eq

      from opsmith_runtime.blocks import fused

      all_equal = fused("all(x == y)", "x", "y", reduce="all")
      parts_equal = fused("all((a == b) & (c == d))", "a", "b", "c", "d", reduce="all")


      def strings_equal(x, y):
          blocks = np.nditer([x, y], ["external_loop", "buffered", "refs_ok", "zerosize_ok"])
          if x.dtype.kind == y.dtype.kind == "U":
              return all((a == b).all() for a, b in blocks)
          # NumPy's `==` of a StringDType stops at a NUL, and ignores the other side's byte order.
          return all(all(map(eq, a.tolist(), b.tolist())) for a, b in blocks)
    body: |
      if x.shape != y.shape:
          return False
      kinds = x.dtype.kind + y.dtype.kind
      if kinds[0] in "TU":
          return strings_equal(x, y)
      if xp is np and x.size <= 4096 and "V" not in kinds and x.dtype is y.dtype:
          return np.array(not np.count_nonzero(x != y))
      if kinds == "cc":
          return parts_equal(x.real, y.real, x.imag, y.imag)
      if "c" in kinds:
          both, real = (x, y) if kinds[0] == "c" else (y, x)
          return parts_equal(both.real, real, both.imag, 0)
      return all_equal(x, y)
    backends:
      cpu: {dtypes: [all, string]}
    reference: x.shape == y.shape and x.tolist() == y.tolist()
    examples:
      - {args: {x: [[1, 0], [0, 1]], y: [[1, 0], [0, 1]]}, out: true}
      - {args: {x: [[1, 0], [0, 1]], y: [[1, 0], [0, 0]]}, out: false}
      - {args: {x: [1, 1], y: 1}, out: false}
