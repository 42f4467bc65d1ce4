defaults:
  dtypes: [string]

ops:
  - name: strings_empty
    doc: An array of empty strings.
    attrs:
      shape: {type: int_array, min: 0}
      device: {type: device, default: null}
    infer_meta: Meta(shape, "string")
    backends:
      cpu:
        body: xp.empty(shape, meta.dtype)
    reference: np.full(shape, "")
    examples:
      - {args: {shape: [1, 2]}, out: [["", ""]]}
      - {args: {shape: [-1]}, raises: AttrError}

  - name: strings_empty_like
    doc: An array of empty strings, in the shape of another array of strings.
    inputs: [x]
    infer_meta: same(x)
    backends:
      cpu:
        body: xp.empty(x.shape, meta.dtype)
    reference: np.full(x.shape, "")
    examples:
      - {args: {x: [[a, b]]}, out: [["", ""]]}
