// The loops of every kernel that reduces. A team of threads takes a row, a chunk at a time.
//
// A kernel describes itself in a `Loop`:
//   Team          who shares a row: a thread, part of a warp, or several warps. Where neighbours in
//                 memory are different rows, the teams are interleaved so that loads coalesce.
//   packs, width  a thread's share of a chunk is `packs` times `width` neighbours: its slots.
//   held          a row is one chunk, which is read once and stays in registers for every pass.
//   contiguous    a row is one loop, along which each array is dense or still.
//   ragged        a row may end part of the way into a pack.
//   cut, grain    see `Cut` and `Grain`.
#pragma once

#include "accumulators.cuh"
#include "floats.cuh"
#include "row_operands.cuh"
#include "teams.cuh"

// Which of the loops along a row is cut into segments. The outermost loop over rows counts them.
enum class Cut { none, outermost, innermost };

// `row_loops.py` writes this struct.
template <class Index, int RowRank, int AlongRank, int Arrays>
struct RowLayout {
  Strided<Index, RowRank, Arrays> rows;
  Strided<Index, AlongRank, Arrays> along;
  Length<Index> rows_per_segment;
  // The cut loop's steps in one segment, the positions in a step, and its steps in all segments.
  Index segment_steps, step_length, total_steps;
  Index groups;
};

template <class Loop>
struct Row {
  using Layout = typename Loop::Layout;
  using Index = decltype(Layout::groups);
  static constexpr unsigned pack_distance = Loop::Team::size * Loop::width;

  const Layout &layout;
  Index number;
  // A team with no row still runs, as on an empty one, since the others wait for it.
  bool exists;
  Index length, steps;

  __device__ __forceinline__ Row(const Layout &layout, Index number, bool exists)
      : layout(layout), number(number), exists(exists), length(layout.along.size), steps(0) {
    if constexpr (Loop::cut != Cut::none) {
      const Index done = layout.rows_per_segment.divide(number) * layout.segment_steps;
      const Index left = done < layout.total_steps ? layout.total_steps - done : 0;
      steps = left < layout.segment_steps ? left : layout.segment_steps;
      if (Loop::cut == Cut::outermost) length = steps * layout.step_length;
    }
    if (!exists) length = 0;
  }

  __device__ __forceinline__ auto offset(int array) const {
    return as_signed(layout.rows.offset(array, number, 0));
  }

  // Neighbouring members take neighbouring packs.
  struct Chunk {
    const Row &row;
    Index first;

    __device__ __forceinline__ bool has(int pack, int lane) const {
      const Index position = first + pack * pack_distance + (Loop::ragged ? lane : 0);
      if (position >= row.length) return false;
      if (Loop::cut != Cut::innermost) return true;
      const Length<Index> &cut = row.layout.along.lengths[0];
      return position - cut.divide(position) * cut.value < row.steps;
    }

    __device__ __forceinline__ auto offset(int array, int pack, int lane, Index step) const {
      const Index position = first + pack * pack_distance + lane;
      return as_signed(Loop::contiguous ? position * step
                                        : row.layout.along.offset(array, position, step));
    }
  };

  __device__ __forceinline__ Chunk chunk(Index start) const {
    return {*this, start + Loop::Team::member() * Loop::width};
  }

  // Calls `functor(slot)` for each of this thread's positions. `users` are all that it touches.
  template <class Functor, class... Users>
  __device__ __forceinline__ void pass(Functor functor, Users &...users) const {
    Index start = 0;
#pragma unroll 1
    do {
      const Chunk current = chunk(start);
      (users.open(current), ...);
#pragma unroll
      for (int slot = 0; slot < Loop::packs * Loop::width; ++slot)
        if (current.has(slot / Loop::width, slot % Loop::width)) functor(slot);
      (users.close(current), ...);
      start += Loop::packs * pack_distance;
    } while (!Loop::held && start < length);
  }
};

// A team takes one row or, where there are `columns` to sum, one group: every `groups`-th row.
template <class Loop, class Functor, class... Columns>
__device__ __forceinline__ void for_each_row(const typename Loop::Layout &layout, Functor functor,
                                             Columns &...columns) {
  using Index = typename Row<Loop>::Index;
  const Index team = (Index)blockIdx.x * Loop::Team::per_block + Loop::Team::number();
  const Index rows = layout.rows.size;
  if constexpr (sizeof...(Columns) == 0) {
    functor(Row<Loop>(layout, team, team < rows));
  } else {
    // As many terms as NumPy's pairwise sum adds one after another.
    constexpr int block_rows = 16;
    const Row<Loop> group(layout, team, team < layout.groups);
    Index done = 0;
#pragma unroll 1
    do {
      const bool is_first = done == 0;
#pragma unroll 1
      for (int row = 0; row < block_rows && done < rows; ++row, done += layout.groups)
        functor(Row<Loop>(layout, done + team, group.exists && done + team < rows));
      (columns.flush(group, is_first), ...);
    } while (done < rows);
  }
}
