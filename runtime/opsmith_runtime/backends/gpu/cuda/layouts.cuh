// Where each array's elements lie. `layouts.py` writes these structs.
//
// Elements are numbered in the order of the loops. `Index` is unsigned, and wide enough that every
// number and every byte offset leaves its top bit for a sign.
#pragma once

__device__ __forceinline__ int as_signed(unsigned x) { return x; }
__device__ __forceinline__ long long as_signed(unsigned long long x) { return x; }

__device__ __forceinline__ unsigned high_product(unsigned a, unsigned b) { return __umulhi(a, b); }
__device__ __forceinline__ unsigned long long high_product(unsigned long long a,
                                                           unsigned long long b) {
  return __umul64hi(a, b);
}

// One loop, along which an array moves by `step` bytes: its element's size, or 0.
template <class Index>
struct Contiguous {
  Index size;

  __device__ __forceinline__ Index offset(int, Index element, Index step) const {
    return element * step;
  }
  __device__ __forceinline__ Index stride_bits(int, int) const { return 0; }
};

// A loop's length, with the constants that turn a division by it into a product and a shift.
template <class Index>
struct Length {
  Index value, multiplier, shift;

  __device__ __forceinline__ Index divide(Index n) const {
    return (high_product(n, multiplier) + n) >> shift;
  }
};

// Nested loops, the innermost first. A negative stride wraps.
template <class Index, int Rank, int Arrays>
struct Strided {
  Index size;
  Length<Index> lengths[Rank];
  Index strides[Arrays][Rank];

  __device__ __forceinline__ Index offset(int array, Index element, Index) const {
    Index bytes = 0;
#pragma unroll
    for (int loop = 0; loop < Rank - 1; ++loop) {
      const Index outer = lengths[loop].divide(element);
      bytes += (element - outer * lengths[loop].value) * strides[array][loop];
      element = outer;
    }
    return bytes + element * strides[array][Rank - 1];
  }

  // A power of two divides this only if it divides the array's strides from loop `first` outwards.
  __device__ __forceinline__ Index stride_bits(int array, int first) const {
    Index bits = 0;
#pragma unroll
    for (int loop = first; loop < Rank; ++loop) bits |= strides[array][loop];
    return bits;
  }
};
