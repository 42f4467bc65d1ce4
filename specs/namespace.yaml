# yaml-language-server: $schema=../generated/docs/spec.schema.json
exports:
  opsmith_runtime.array_api: [
    __array_api_version__, __array_namespace_info__,
    e, inf, nan, newaxis, pi,
    bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64,
    float16, float32, float64, complex64, complex128,
    asarray, from_dlpack, broadcast_shapes, can_cast, finfo, iinfo, isdtype, result_type,
  ]
