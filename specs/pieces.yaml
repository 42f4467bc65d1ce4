# yaml-language-server: $schema=../generated/docs/spec.schema.json

defaults:
  dtypes: [all]
  backends:
    cpu: {dtypes: [all, string]}

ops:
  - name: split
    doc: Cuts an array along an axis into new, contiguous arrays.
    inputs: [x]
    attrs:
      num_or_sections:
        type: [int, int_array]
        doc: >
          A number of equal pieces, which must divide the axis, or the size of each piece.
          One size may be -1, for the rest.
      axis: {type: axis, default: 0}
    outputs:
      pieces: {list: true}
    infer_meta: |
      size = x.shape[axis]
      if isinstance(num_or_sections, int):
          count = num_or_sections
          if not 0 < count <= 1 << 24:
              raise AttrError(f"num_or_sections must be from 1 to {1 << 24}, not {count}")
          if size % count:
              raise ShapeError(f"axis {axis} of {x.shape} does not divide into {count}")
          return [x if count == 1 else resized(x, axis, size // count)] * count
      sizes = list(num_or_sections)
      if not sizes or min(sizes) < -1 or sizes.count(-1) > 1:
          raise AttrError(f"num_or_sections needs sizes, at most one of them -1: {sizes}")
      rest = size - sum(each for each in sizes if each > 0)
      if rest < 0 or (rest > 0 and -1 not in sizes):
          raise ShapeError(f"sizes {sizes} do not add up to axis {axis} of {x.shape}")
      return [resized(x, axis, rest if each < 0 else each) for each in sizes]
    setup: from opsmith_runtime.blocks import cut
    body: cut(x, axis, meta)
    backward:
      x: ops.concat(dpieces, axis)
    reference: |
      if isinstance(num_or_sections, int):
          return np.split(x, num_or_sections, axis)
      sizes = np.array(num_or_sections)
      sizes[sizes < 0] = x.shape[axis] - sizes[sizes > 0].sum()
      return np.split(x, np.cumsum(sizes)[:-1], axis)
    examples:
      - {args: {x: [1, 2, 3, 4], num_or_sections: 2}, out: [[1, 2], [3, 4]]}
      - args: {x: [[1, 2, 3], [4, 5, 6]], num_or_sections: [2, -1], axis: 1}
        out: [[[1, 2], [4, 5]], [[3], [6]]]
      - {args: {x: [1, 2], num_or_sections: [2, -1]}, out: [[1, 2], []]}
      - {args: {x: [1, 2, 3, 4, 5], num_or_sections: 4}, raises: ShapeError}
      - {args: {x: [1, 2], num_or_sections: 0}, raises: AttrError}

  - name: unstack
    doc: The slices of an array along an axis, as new, contiguous arrays without that axis.
    inputs: [x]
    attrs:
      axis: {type: axis, default: 0}
      num:
        type: int
        default: null
        min: 0
        doc: The size that the axis must have. `infer` needs it if that size is not known.
    outputs:
      slices: {tuple: true}
    infer_meta: |
      size = x.shape[axis]
      if num is None and not known(size):
          raise ShapeError(f"axis {axis} of {x.shape} is not known, so num is needed")
      if num is not None and size != num:
          raise ShapeError(f"num is {num}, but axis {axis} of {x.shape} has size {size}")
      return [reduced(x, axis)] * (size if num is None else num)
    setup: from opsmith_runtime.blocks import cut
    body: cut(x, axis, meta)
    backward:
      x: ops.stack(dslices, axis) if dslices else xp.zeros(x.shape, x.dtype)
    reference: np.unstack(x, axis=axis)
    examples:
      - {args: {x: [[1, 2, 3], [4, 5, 6]]}, out: [[1, 2, 3], [4, 5, 6]]}
      - {args: {x: [[1, 2, 3], [4, 5, 6]], axis: -1, num: 3}, out: [[1, 4], [2, 5], [3, 6]]}
      - {args: {x: [1, 2]}, out: [1, 2]}
      - {args: {x: [1, 2], num: 3}, raises: ShapeError}

  - name: concat
    doc: Joins arrays end to end along an axis. Their other dimensions must be equal.
    inputs:
      xs: {list: true}
    attrs:
      axis: {type: axis, default: 0, nullable: true, doc: With None the arrays are flattened.}
    infer_meta: |
      if axis is None:
          xs, axis = [Meta((x.size,), x.dtype) for x in xs], 0
      whole = agreed(xs, apart_from=axis)
      sizes = [x.shape[axis] for x in xs]
      return resized(whole, axis, sum(sizes[1:], sizes[0]))
    setup: from opsmith_runtime.blocks import join
    body: join([x.reshape(-1) for x in xs], 0, meta) if axis is None else join(xs, axis, meta)
    backward:
      xs: |
        if axis is not None:
            return ops.split(dout, [x.shape[axis] for x in xs], axis)
        pieces = ops.split(dout, [x.size for x in xs])
        return [a.reshape(shape) for a, shape in zip(pieces, [x.shape for x in xs], strict=True)]
    reference: np.concatenate(xs, axis)
    examples:
      - {args: {xs: [[1, 2], [3]]}, out: [1, 2, 3]}
      - {args: {xs: [[[1], [4]], [[2, 3], [5, 6]]], axis: 1}, out: [[1, 2, 3], [4, 5, 6]]}
      - {args: {xs: [[[1, 2]], [3]], axis: null}, out: [1, 2, 3]}
      - {args: {xs: [[[1, 2]], [[3]]]}, raises: ShapeError}
    bench: [{xs: [[n, n], [n, n]]}, {xs: [[n, n], [n, n]], axis: 1}]

  - name: stack
    doc: Joins arrays of one shape along a new axis.
    inputs:
      xs: {list: true}
    attrs:
      axis: {type: axis, default: 0, new_axes: 1, doc: Where the new axis is in the result.}
    infer_meta: |
      each = agreed(xs)
      return Meta((*each.shape[:axis], len(xs), *each.shape[axis:]), each.dtype)
    setup: from opsmith_runtime.blocks import join
    body: join(xs, axis, meta)
    backward:
      xs: ops.unstack(dout, axis)
    reference: np.stack(xs, axis)
    examples:
      - {args: {xs: [[1, 2], [3, 4]]}, out: [[1, 2], [3, 4]]}
      - {args: {xs: [[1, 2], [3, 4]], axis: -1}, out: [[1, 3], [2, 4]]}
      - {args: {xs: [[1, 2], [3]]}, raises: ShapeError}
