// The arrays of a row kernel. `Number` is an array's place in the layout.
//
// A pass opens each before it computes a chunk and closes it afterwards, so all of a chunk's loads
// come before its stores, and an output may be an input too.
#pragma once

#include "operands.cuh"

// The largest unit in which every array is aligned. It has no bearing on the order of a sum.
enum class Grain { packs, elements, bytes };

// An array with one value for each row.
template <class Loop, class T, int Number>
struct RowValue {
  static constexpr bool aligned = Loop::grain != Grain::bytes;
  char *origin;

  template <class Row>
  __device__ __forceinline__ T read(const Row &row) const {
    T value = {};
    if (row.exists) load<aligned>(value, origin + row.offset(Number));
    return value;
  }
  template <class Row>
  __device__ __forceinline__ void write(const Row &row, T value) const {
    if (row.exists && Loop::Team::member() == 0) store<aligned>(origin + row.offset(Number), value);
  }
};

// Calls `move(registers, address)` on a chunk's packs, or else on their lanes.
template <class Loop, int Number, int Step, class Chunk, class T, int Width, class Move>
__device__ __forceinline__ void transfer(const Chunk &chunk, char *origin,
                                         Pack<T, Width> (&packs)[Loop::packs], Move move) {
  origin += chunk.row.offset(Number);
#pragma unroll
  for (int pack = 0; pack < Loop::packs; ++pack) {
    if (Loop::grain == Grain::packs && chunk.has(pack, Width - 1)) {
      move(packs[pack], origin + chunk.offset(Number, pack, 0, Step));
    } else if constexpr (Loop::grain != Grain::packs || Loop::ragged) {
#pragma unroll
      for (int lane = 0; lane < Width; ++lane)
        if (chunk.has(pack, lane))
          move(packs[pack].lanes[lane], origin + chunk.offset(Number, pack, 0, Step) + lane * Step);
    }
  }
}

// One that `Repeats` is still in the innermost loop.
template <class Loop, class T, int Number, bool Repeats = false>
struct ElementInput {
  char *origin;
  Pack<T, Repeats ? 1 : Loop::width> packs[Loop::packs];

  template <class Row>
  __device__ __forceinline__ void hold(const Row &row) { fetch(row.chunk(0)); }
  template <class Chunk>
  __device__ __forceinline__ void open(const Chunk &chunk) {
    if constexpr (!Loop::held) fetch(chunk);
  }
  __device__ __forceinline__ T operator[](int slot) const {
    return packs[slot / Loop::width].lanes[Repeats ? 0 : slot % Loop::width];
  }
  template <class Chunk>
  __device__ __forceinline__ void close(const Chunk &) {}

  template <class Chunk>
  __device__ __forceinline__ void fetch(const Chunk &chunk) {
    // Otherwise the last chunk's values would stay live, in case this one is short.
#pragma unroll
    for (int pack = 0; pack < Loop::packs; ++pack) packs[pack] = {};
    transfer<Loop, Number, Repeats ? 0 : sizeof(T)>(chunk, origin, packs, [](auto &to, char *from) {
      load<Loop::grain != Grain::bytes>(to, from);
    });
  }
};

template <class Loop, class T, int Number>
struct ElementOutput {
  char *origin;
  Pack<T, Loop::width> packs[Loop::packs];

  template <class Chunk>
  __device__ __forceinline__ void open(const Chunk &) {
#pragma unroll
    for (int pack = 0; pack < Loop::packs; ++pack) packs[pack] = {};
  }
  __device__ __forceinline__ void put(int slot, T value) {
    packs[slot / Loop::width].lanes[slot % Loop::width] = value;
  }
  template <class Chunk>
  __device__ __forceinline__ void close(const Chunk &chunk) {
    transfer<Loop, Number, sizeof(T)>(chunk, origin, packs, [](const auto &from, char *to) {
      store<Loop::grain != Grain::bytes>(to, from);
    });
  }
};

// Sums down the columns of a few held rows in `T`, and then adds them to its group's float64 row.
// Each element of that row belongs to one thread.
template <class Loop, class T, int Number>
struct ColumnOutput {
  static_assert(Loop::held);
  char *origin;
  T block[Loop::packs * Loop::width];

  template <class Chunk>
  __device__ __forceinline__ void open(const Chunk &) {}
  __device__ __forceinline__ void put(int slot, T term) { block[slot] += term; }
  template <class Chunk>
  __device__ __forceinline__ void close(const Chunk &) {}

  template <class Row>
  __device__ __forceinline__ void flush(const Row &group, bool is_first) {
    const auto chunk = group.chunk(0);
    char *const start = origin + sizeof(double) * group.number * group.length;
#pragma unroll
    for (int slot = 0; slot < Loop::packs * Loop::width; ++slot) {
      const int pack = slot / Loop::width, lane = slot % Loop::width;
      if (chunk.has(pack, lane)) {
        double &total = *(double *)(start + chunk.offset(Number, pack, lane, sizeof(double)));
        total = is_first ? block[slot] : total + block[slot];
      }
      block[slot] = 0;
    }
  }
};
