// Copies between an array and all of its pieces. `piece_loops.py` writes the layout and the table.
//
// Threads run over the whole in C order, so they share the work evenly whatever the pieces' sizes.
#pragma once

#include "operands.cuh"

using Word = unsigned long long;

// A table that comes among the kernel's parameters.
template <int Words>
struct Table {
  Word words[Words];

  __device__ __forceinline__ Word operator[](Word at) const { return words[at]; }
};

// The table holds each piece's address, then where each starts in the cut loop, then their strides.
template <class Index, int Rank>
struct PieceLayout {
  Strided<Index, Rank, 1> whole;
  // Of every piece in the cut loop, and the table then has no starts. It is 0 if they differ.
  Length<Index> length;
  // `strides_step` is 0 if one set of strides serves every piece.
  Index cut_loop, count, strides_at, strides_step, joins;
};

template <class Index>
struct Place {
  Index piece, start;
};

template <class Index, int Rank, class Words>
__device__ __forceinline__ Place<Index> place_of(Index position,
                                                 const PieceLayout<Index, Rank> &layout,
                                                 const Words &table) {
  if (layout.length.value) {
    const Index piece = layout.length.divide(position);
    return {piece, piece * layout.length.value};
  }
  // Every thread takes the same number of steps, so a warp stays together.
  Index piece = 0;
  for (Index left = layout.count; left > 1; left -= left / 2)
    if ((Index)table[layout.count + piece + left / 2] <= position) piece += left / 2;
  return {piece, (Index)table[layout.count + piece]};
}

struct Move {
  char *from, *to;
};

template <class Index, int Rank, class Words>
__device__ __forceinline__ Move move_of(Index unit, char *whole,
                                        const PieceLayout<Index, Rank> &layout,
                                        const Words &table) {
  Index positions[Rank], along = 0;
#pragma unroll
  for (int loop = 0; loop < Rank; ++loop) {
    const Index outer = loop < Rank - 1 ? layout.whole.lengths[loop].divide(unit) : 0;
    const Index position = unit - outer * layout.whole.lengths[loop].value;
    positions[loop] = position;
    // Reading `positions` here would index it at run time, which moves it out of registers.
    if (loop == layout.cut_loop) along = position;
    unit = outer;
  }
  const Place<Index> place = place_of(along, layout, table);
  const Index strides = layout.strides_at + place.piece * layout.strides_step;
  Index in_whole = 0, in_piece = 0;
#pragma unroll
  for (int loop = 0; loop < Rank; ++loop) {
    const Index start = loop == layout.cut_loop ? place.start : 0;
    in_whole += positions[loop] * layout.whole.strides[0][loop];
    in_piece += (positions[loop] - start) * (Index)table[strides + loop];
  }
  char *const big = whole + as_signed(in_whole);
  char *const small = reinterpret_cast<char *>(table[place.piece]) + as_signed(in_piece);
  return layout.joins ? Move{small, big} : Move{big, small};
}

// A thread moves `Units` of `Unit`, and all its loads are under way before its first store.
template <class Unit, int Threads, int Units, class Index, int Rank, class Words>
__device__ __forceinline__ void exchange(char *whole, const PieceLayout<Index, Rank> &layout,
                                         const Words &table) {
  const Index first = (Index)blockIdx.x * (Threads * Units) + threadIdx.x;
  Unit values[Units] = {};
  char *targets[Units] = {};
#pragma unroll
  for (int turn = 0; turn < Units; ++turn) {
    if (first + turn * Threads >= layout.whole.size) continue;
    const Move move = move_of<Index>(first + turn * Threads, whole, layout, table);
    load<true>(values[turn], move.from);
    targets[turn] = move.to;
  }
#pragma unroll
  for (int turn = 0; turn < Units; ++turn)
    if (first + turn * Threads < layout.whole.size) store<true>(targets[turn], values[turn]);
}
