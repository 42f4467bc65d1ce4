// The kinds of operand, and how each brings a thread's share into registers and back.
//
// An output may be an input too, so no pointer is `__restrict__` and no load is a read-only one.
#pragma once

#include "layouts.cuh"

// Neighbouring elements that move in one instruction.
template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  T lanes[Width];
};

template <bool Aligned, class P>
__device__ __forceinline__ void load(P &pack, const char *address) {
  if constexpr (Aligned)
    pack = *reinterpret_cast<const P *>(address);
  else
    memcpy(&pack, address, sizeof(P));
}

template <bool Aligned, class P>
__device__ __forceinline__ void store(char *address, const P &pack) {
  if constexpr (Aligned)
    *reinterpret_cast<P *>(address) = pack;
  else
    memcpy(address, &pack, sizeof(P));
}

// A number that is passed by value.
template <class T>
struct Value {
  T value;

  template <int Width, class Layout>
  __device__ __forceinline__ bool is_aligned(const Layout &) const { return true; }
  template <class Share>
  __device__ __forceinline__ Value open(const Share &) const { return *this; }
  __device__ __forceinline__ T argument(int, int) const { return value; }
  template <class Share>
  __device__ __forceinline__ void close(const Share &) const {}
};

// An array, and its number in the layout. One that `Repeats` is still in the innermost loop.
template <class T, bool Repeats>
struct Array {
  char *origin;
  int number;

  template <int Width, class Layout>
  __device__ __forceinline__ bool is_aligned(const Layout &layout) const {
    // Packs lie end to end along the innermost loop, whose stride then says nothing.
    const auto strides = layout.stride_bits(number, Width > 1 ? 1 : 0);
    return ((unsigned long long)origin | strides) % (sizeof(T) * (Repeats ? 1 : Width)) == 0;
  }

  template <class Share>
  __device__ __forceinline__ char *address(const Share &share, int pack) const {
    const int step = Repeats ? 0 : sizeof(T);
    return origin + as_signed(share.layout.offset(number, share.element(pack), step));
  }
};

template <class T, bool Repeats = false>
struct Input : Array<T, Repeats> {
  template <class Share>
  struct Registers {
    Pack<T, Repeats ? 1 : Share::width> packs[Share::packs];

    __device__ __forceinline__ T argument(int pack, int lane) const {
      return packs[pack].lanes[Repeats ? 0 : lane];
    }
    __device__ __forceinline__ void close(const Share &) const {}
  };

  template <class Share>
  __device__ __forceinline__ Registers<Share> open(const Share &share) const {
    Registers<Share> registers = {};
#pragma unroll
    for (int pack = 0; pack < Share::packs; ++pack)
      if (share.has(pack)) load<Share::aligned>(registers.packs[pack], this->address(share, pack));
    return registers;
  }
};

template <class T>
struct Output : Array<T, false> {
  template <class Share>
  struct Registers {
    Array<T, false> array;
    Pack<T, Share::width> packs[Share::packs];

    __device__ __forceinline__ T *argument(int pack, int lane) { return &packs[pack].lanes[lane]; }
    __device__ __forceinline__ void close(const Share &share) const {
#pragma unroll
      for (int pack = 0; pack < Share::packs; ++pack)
        if (share.has(pack)) store<Share::aligned>(array.address(share, pack), packs[pack]);
    }
  };

  template <class Share>
  __device__ __forceinline__ Registers<Share> open(const Share &) const { return {*this, {}}; }
};
