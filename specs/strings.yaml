# yaml-language-server: $schema=../generated/docs/spec.schema.json

defaults:
  inputs: [x]
  dtypes: [string]
  infer_meta: same(x)

ops:
  - name: strings_empty
    doc: An array of empty strings.
    inputs: []
    attrs:
      shape: {type: int_array, min: 0}
      device: {type: device, default: null}
    infer_meta: Meta(shape, "string")
    backends: &empty
      cpu:
        body: xp.empty(meta.shape, meta.dtype)
      gpu:
        body: |
          offsets = xp.zeros(meta.size + 1, "int64")
          return ops.StringArray(offsets, xp.empty(0, "uint8"), meta.shape)
    reference: np.full(shape, "")
    examples:
      - {args: {shape: [1, 2]}, out: [["", ""]]}
      - {args: {shape: [-1]}, raises: AttrError}

  - name: strings_empty_like
    doc: An array of empty strings, in the shape of another array of strings.
    promote: none
    backends: *empty
    reference: np.full(x.shape, "")
    examples:
      - {args: {x: [[a, b]]}, out: [["", ""]]}

  - name: strings_lower
    doc: Python's `str.lower` of each string, for all of Unicode. A length may change.
    promote: none
    backends:
      cpu:
        setup: &on_the_cpu from opsmith_runtime.backends.cpu.strings import recased
        body: recased(x, str.lower)
      gpu:
        setup: &on_the_gpu |
          from opsmith_runtime.blocks import fused

          is_ascii = fused("all(byte < 128)", "byte", reduce="all")
          shifted = fused("where(byte - first < 26, byte ^ 32, byte)", "byte", "first")


          def recased(x, first, on_the_cpu):
              """Only ASCII keeps its offsets, so the host has to know whether that is all."""
              if is_ascii(x.data):
                  return ops.StringArray(x.offsets.copy(), shifted(x.data, ord(first)), x.shape)
              return ops.to_device(on_the_cpu(ops.to_device(x, "cpu")), "gpu")
        body: recased(x, "A", ops.strings_lower)
    reference: np.array([each.lower() for each in x.flat], "T").reshape(x.shape)
    examples:
      - {args: {x: [Hello, ΟΔΟΣ]}, out: [hello, οδος]}
      - {args: {x: "@AZ[az"}, out: "@az[az"}

  - name: strings_upper
    doc: Python's `str.upper` of each string, for all of Unicode. A length may change.
    promote: none
    backends:
      cpu:
        setup: *on_the_cpu
        body: recased(x, str.upper)
      gpu:
        setup: *on_the_gpu
        body: recased(x, "a", ops.strings_upper)
    reference: np.array([each.upper() for each in x.flat], "T").reshape(x.shape)
    examples:
      - {args: {x: [Hello, straße]}, out: [HELLO, STRASSE]}
      - {args: {x: "AZ`az{"}, out: "AZ`AZ{"}
