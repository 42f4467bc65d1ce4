// The loop of every elementwise kernel. A block takes one tile of Threads * Packs * Width elements.
#pragma once

#include "floats.cuh"
#include "operands.cuh"

// One thread's packs. Neighbouring threads take neighbouring packs, so a warp's accesses coalesce.
template <int Threads, int Packs, int Width, bool Aligned, class Layout>
struct Share {
  using Index = decltype(Layout::size);
  static constexpr int packs = Packs, width = Width, block_elements = Threads * Packs * Width;
  static constexpr bool aligned = Aligned;

  const Layout &layout;
  Index start;

  __device__ __forceinline__ Index element(int pack) const {
    return start + (pack * Threads + threadIdx.x) * Width;
  }
  __device__ __forceinline__ bool is_empty() const { return element(0) >= layout.size; }

  // Only for a share that is not empty, whose first loads then need no branch.
  __device__ __forceinline__ bool has(int pack) const {
    return pack == 0 || element(pack) < layout.size;
  }
};

// Every load is under way before the first result is needed, and is done before the first store.
// Packs past the end are computed from zeros, and dropped.
template <auto Formula, class Share, class... Registers>
__device__ __forceinline__ void compute(const Share &share, Registers... registers) {
#pragma unroll
  for (int pack = 0; pack < Share::packs; ++pack) {
#pragma unroll
    for (int lane = 0; lane < Share::width; ++lane) Formula(registers.argument(pack, lane)...);
  }
  (registers.close(share), ...);
}

template <auto Formula, int Tile, class Share, class Layout, class... Operands>
__device__ __forceinline__ void sweep(const Layout &layout, Operands... operands) {
  const typename Share::Index start = (typename Share::Index)blockIdx.x * Tile;
#pragma unroll 1
  for (int done = 0; done < Tile; done += Share::block_elements) {
    const Share share = {layout, start + done};
    if (share.is_empty()) return;
    compute<Formula>(share, operands.open(share)...);
  }
}

// With several loops, `Width` must divide the innermost one's length.
template <auto Formula, int Threads, int Packs, int Width, class Layout, class... Operands>
__device__ __forceinline__ void for_each(const Layout &layout, Operands... operands) {
  constexpr int tile = Threads * Packs * Width;
  using Packed = Share<Threads, Packs, Width, true, Layout>;
  // For a ragged last tile, or a view that starts part of the way into a pack.
  using Single = Share<Threads, Width == 1 ? Packs : 4, 1, true, Layout>;
  // A misaligned access would cost the process its CUDA context.
  using Bytewise = Share<Threads, 1, 1, false, Layout>;
  static_assert(tile % Single::block_elements == 0);

  if constexpr (Width > 1) {
    const bool whole_packs = layout.size % Width == 0 || blockIdx.x < layout.size / tile;
    if (whole_packs && (operands.template is_aligned<Width>(layout) && ...))
      return sweep<Formula, tile, Packed>(layout, operands...);
  }
  if ((operands.template is_aligned<1>(layout) && ...))
    return sweep<Formula, tile, Single>(layout, operands...);
  sweep<Formula, tile, Bytewise>(layout, operands...);
}
