// The threads that share a row, and how they combine their values, always in the same order.
#pragma once

// A value of any type, from the lane that `exchange` takes each of its words from.
template <class T, class Exchange>
__device__ __forceinline__ T shuffled(T value, Exchange exchange) {
  constexpr int count = (sizeof(T) + 3) / 4;
  unsigned words[count] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int word = 0; word < count; ++word) words[word] = exchange(words[word]);
  memcpy(&value, words, sizeof(T));
  return value;
}

// `Size` threads that lie `Spacing` apart: those in between belong to the teams of the next rows.
// All three numbers are powers of two. The whole block must make each call that waits.
template <int Threads, int Size, int Spacing>
struct Team {
  static constexpr unsigned size = Size, per_block = Threads / Size, span = Size * Spacing;
  static_assert(Spacing <= 32 && Threads % span == 0);

  static __device__ __forceinline__ unsigned member() { return threadIdx.x / Spacing % Size; }
  static __device__ __forceinline__ unsigned number() {
    return threadIdx.x / span * Spacing + threadIdx.x % Spacing;
  }

  static __device__ __forceinline__ void synchronise() {
    if constexpr (span > 32)
      __syncthreads();
    else if constexpr (Size > 1)
      __syncwarp();
  }

  // For what is the same throughout a team: whether it holds for any team that this one's calls
  // wait for, so that all of them can skip those calls together.
  static __device__ __forceinline__ bool any_nearby(bool own) {
    if constexpr (Size == 1 || per_block == 1) {
      return own;
    } else {
      own = __any_sync(~0u, own);
      if constexpr (span > 32) {
        __shared__ bool of_warp[Threads / 32];
        if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = own;
        __syncthreads();
#pragma unroll
        for (unsigned warp = 0; warp < Threads / 32; ++warp) own |= of_warp[warp];
        __syncthreads();
      }
      return own;
    }
  }

  // Gives every member the same bits.
  template <class Partial>
  static __device__ __forceinline__ Partial combined(Partial own) {
    constexpr unsigned lanes = span > 32 ? 32 / Spacing : Size, warps = span / 32;
    own = among_lanes<lanes>(own);
    if constexpr (warps > 1) {
      __shared__ Partial of_warp[Threads / 32][Spacing];
      const unsigned column = threadIdx.x % Spacing;
      if (threadIdx.x % 32 < Spacing) of_warp[threadIdx.x / 32][column] = own;
      __syncthreads();
      constexpr unsigned readers = lanes < warps ? lanes : warps;
      const unsigned first = threadIdx.x / span * warps + member() % readers;
      own = of_warp[first][column];
#pragma unroll
      for (unsigned warp = readers; warp < warps; warp += readers)
        own.merge(of_warp[first + warp][column]);
      // The next call writes to the same memory.
      __syncthreads();
      own = among_lanes<readers>(own);
    }
    return own;
  }

 private:
  template <unsigned Lanes, class Partial>
  static __device__ __forceinline__ Partial among_lanes(Partial own) {
    if constexpr (Lanes > 1) {
#pragma unroll
      for (unsigned bit = Spacing; bit < Lanes * Spacing; bit *= 2)
        own.merge(shuffled(own, [=](unsigned word) { return __shfl_xor_sync(~0u, word, bit); }));
      // Lanes met their operands in different orders, which matters to the greater of 0 and -0.
      const unsigned first = threadIdx.x % 32 & ~((Lanes - 1) * Spacing);
      own = shuffled(own, [=](unsigned word) { return __shfl_sync(~0u, word, first); });
    }
    return own;
  }
};
