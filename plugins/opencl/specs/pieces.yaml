# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  layout: contiguous
  setup: from opsmith_opencl.copies import split

ops:
  - extends: opsmith.split
    backends:
      opencl:
        dtypes: [all]
        body: split(x, axis, [piece.shape for piece in meta], [piece.shape[axis] for piece in meta])

  - extends: opsmith.unstack
    backends:
      opencl:
        dtypes: [float16, float32, int32, int64]
        body: split(x, axis, [piece.shape for piece in meta], [1] * len(meta))
