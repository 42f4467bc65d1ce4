// What a formula's C needs and NVRTC lacks: two constants, complex operands, and half floats.
#pragma once

#include "ptx.cuh"

#ifndef INFINITY
#define INFINITY __uint_as_float(0x7f800000u)
#endif
#ifndef NAN
#define NAN __uint_as_float(0x7fc00000u)
#endif

// Only operands are complex: a formula computes on the parts.
template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;

  Complex() = default;
  __device__ __forceinline__ Complex(T re, T im = 0) : re(re), im(im) {}
};

template <class T>
__device__ __forceinline__ Complex<T> joined(T re, T im) {
  return {re, im};
}

__device__ __forceinline__ float float32_from_bfloat16(unsigned short bits) {
  return __uint_as_float((unsigned)bits << 16);
}

#ifndef HAS_BFLOAT16_CONVERSION
__device__ __forceinline__ unsigned short bfloat16_from_float32(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#endif

// Rounding to an odd float32 first makes the second rounding act as the only one.
__device__ __forceinline__ unsigned short bfloat16_from_float64(double value) {
  const float nearest = (float)value;
  const unsigned truncated = __float_as_uint(nearest) - (fabs((double)nearest) > fabs(value));
  return bfloat16_from_float32(__uint_as_float(truncated | ((double)nearest != value)));
}
