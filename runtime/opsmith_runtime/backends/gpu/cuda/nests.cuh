// What the kernel of a nest needs beside its own statements.
#pragma once

#include "floats.cuh"

template <int Count>
struct Words {
  long long values[Count];

  __device__ __forceinline__ long long operator[](int at) const { return values[at]; }
};

// A misaligned access would cost the process its CUDA context, so those go byte by byte.
template <class T, bool Aligned>
__device__ __forceinline__ T load(const char *address) {
  if constexpr (Aligned) return *(const T *)address;
  T value;
  for (int at = 0; at < (int)sizeof(T); ++at) ((char *)&value)[at] = address[at];
  return value;
}

template <class T, bool Aligned>
__device__ __forceinline__ void store(char *address, T value) {
  if constexpr (Aligned) {
    *(T *)address = value;
  } else {
    for (int at = 0; at < (int)sizeof(T); ++at) address[at] = ((const char *)&value)[at];
  }
}
