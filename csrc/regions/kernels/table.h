// The vector kernels for one list of cells, and the transposition for channels first.
#pragma once

#include "regions/kernels/segments.h"
#include "simd/vectors.h"

namespace jaxpool::regions::JAXPOOL_ISA {
namespace {

// A block is kVectors vectors of channels that stay in registers while a list is walked. Only a
// block of one vector may have fewer channels than lanes.
template <int kVectors, bool kWhole>
struct Block {
  static constexpr int kCount = kVectors;
  Index first;
  Index lanes;

  // The lanes past the block's may hold anything that lies before `end`.
  template <class T>
  JAXPOOL_INLINE Floats get(const T* row, int v, const T* end) const {
    if constexpr (kWhole) return load<float>(row + first + v * kLanes);
    return load_before<float>(row + first, end);
  }

  template <class T, class V>
  JAXPOOL_INLINE void set(T* row, int v, V value) const {
    store(row + first + v * kLanes, value, kWhole ? kLanes : lanes);
  }
};

// Runs `Kernel::run` on blocks that cover all channels, the widest first.
template <class Kernel>
void in_blocks(const Rows& rows, const List& list, Index row) {
  // The widest vectors come with twice as many registers.
  constexpr int kWidest = kVectorBytes == kWidestVectorBytes ? 8 : 4;
  Index c = 0;
  if constexpr (!kIsRareSet) {
    for (; c + kWidest * kLanes <= rows.channels; c += kWidest * kLanes) {
      Kernel::run(Block<kWidest, true>{c, kLanes}, rows, list, row);
    }
  }
  for (; c < rows.channels; c += kLanes) {
    Kernel::run(Block<1, false>{c, std::min<Index>(rows.channels - c, kLanes)}, rows, list, row);
  }
}

template <class T>
struct Sum {
  template <class B>
  static JAXPOOL_INLINE void run(B block, const Rows& rows, const List& list, Index row) {
    Floats total[B::kCount] = {};
    for (Index line = 0; line < list.lines.size; ++line) {
      const auto part = along(block, rows, rows.origin + list.lines.at[line], list.along);
      JAXPOOL_UNROLL
      for (int v = 0; v < B::kCount; ++v) total[v] += list.lines.weights[line] * part.sums[v];
    }
    JAXPOOL_UNROLL
    for (int v = 0; v < B::kCount; ++v) block.set(rows.y + row * rows.channels, v, total[v]);
  }

 private:
  template <class B>
  struct Part {
    Floats sums[B::kCount] = {};
  };

  template <class B>
  static JAXPOOL_INLINE Part<B> along(B block, const Rows& rows, Index start, const Cells& cells) {
    // A longer line is added up in halves, which keeps its rounding error small.
    constexpr Index kLongest = 128;
    Part<B> part;
    if (__builtin_expect(cells.size > kLongest, 0)) {
      Part<B> halves[2];
      in_halves(block, rows, start, cells, halves);
      JAXPOOL_UNROLL
      for (int v = 0; v < B::kCount; ++v) part.sums[v] = halves[0].sums[v] + halves[1].sums[v];
      return part;
    }
    const T *x = static_cast<const T*>(rows.x), *end = x + rows.x_rows * rows.channels;
    for (Index i = 0; i < cells.size; ++i) {
      const T* cell = x + (start + cells.at[i]) * rows.channels;
      const float weight = cells.weights ? cells.weights[i] : 1;
      JAXPOOL_UNROLL
      for (int v = 0; v < B::kCount; ++v) part.sums[v] += weight * block.get(cell, v, end);
    }
    return part;
  }

  template <class B>
  static JAXPOOL_NOINLINE void in_halves(B block, const Rows& rows, Index start, const Cells& cells,
                                         Part<B>* halves) {
    const auto [at, weights, size] = cells;
    const Index half = size / 2;
    halves[0] = along(block, rows, start, {at, weights, half});
    halves[1] =
        along(block, rows, start, {at + half, weights ? weights + half : weights, size - half});
  }
};

struct Spread {
  template <class B>
  static JAXPOOL_INLINE void run(B block, const Rows& rows, const List& list, Index row) {
    const auto [lines, along] = list;
    const Index channels = rows.channels, origin = rows.origin;
    const float* y = rows.y + row * channels;
    float* x = static_cast<float*>(rows.x);
    for (Index line = 0; line < lines.size; ++line) {
      Floats value[B::kCount];
      JAXPOOL_UNROLL
      for (int v = 0; v < B::kCount; ++v) {
        value[v] = lines.weights[line] * block.get(y, v, y + channels);
      }
      const Index start = origin + lines.at[line];
      for (Index i = 0; i < along.size; ++i) {
        float* cell = x + (start + along.at[i]) * channels;
        const float weight = along.weights[i];
        JAXPOOL_UNROLL
        for (int v = 0; v < B::kCount; ++v) {
          block.set(cell, v, block.get(cell, v, cell + channels) + weight * value[v]);
        }
      }
    }
  }
};

// The last NaN wins, or else the first of the largest values.
template <class T, bool kWinners>
struct Max {
  template <class B>
  static JAXPOOL_INLINE void run(B block, const Rows& rows, const List& list, Index row) {
    const auto [lines, along] = list;
    const Index channels = rows.channels;
    const T *x = static_cast<const T*>(rows.x), *end = x + rows.x_rows * channels;
    const bool filled = lines.size > 0 && along.size > 0;
    Floats best[B::kCount];
    Floats winner[B::kCount];  // The bits are those of integers.
    JAXPOOL_UNROLL
    for (int v = 0; v < B::kCount; ++v) {
      best[v] = splat(filled ? -std::numeric_limits<float>::infinity() : 0);
      winner[v] = Floats(splat(filled ? lines.at[0] + along.at[0] : -1));
    }
    for (Index line = 0; line < lines.size; ++line) {
      for (Index i = 0; i < along.size; ++i) {
        const std::int32_t position = lines.at[line] + along.at[i];
        const T* cell = x + (rows.origin + position) * channels;
        JAXPOOL_UNROLL
        for (int v = 0; v < B::kCount; ++v) {
          const Floats value = block.get(cell, v, end);
          if constexpr (kWinners) {
            winner[v] = value > best[v] ? Floats(splat(position)) : winner[v];
            winner[v] = value != value ? Floats(splat(position)) : winner[v];
          }
          // `larger` keeps a NaN that is already there.
          best[v] = value != value ? value : larger(value, best[v]);
        }
      }
    }
    JAXPOOL_UNROLL
    for (int v = 0; v < B::kCount; ++v) {
      block.set(rows.y + row * channels, v, best[v]);
      if constexpr (kWinners) block.set(rows.winners + row * channels, v, Ints(winner[v]));
    }
  }
};

template <class T>
void transpose_matrix(Matrix from, Matrix to, Index height, Index width) {
  const T* source = static_cast<const T*>(from.data) + from.offset;
  float* target = static_cast<float*>(to.data) + to.offset;
  for (Index top = 0; top < height; top += kLanes) {
    for (Index left = 0; left < width; left += kLanes) {
      const Index high = std::min<Index>(kLanes, height - top);
      const Index wide = std::min<Index>(kLanes, width - left);
      Floats square[kLanes];
      JAXPOOL_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        const T* row = source + (top + std::min<Index>(i, high - 1)) * from.stride + left;
        square[i] = load_before<float>(row, row + wide);
      }
      transpose<float>(square);
      JAXPOOL_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < wide) store(target + (left + i) * to.stride + top, square[i], high);
      }
    }
  }
}

// There is no default, so the compiler points here when an operation is added.
template <class T>
auto list_kernel(const Call& call) {
  switch (call.operation) {
    case Operation::kBoxSpread:
      return &in_blocks<Spread>;
    case Operation::kBoxSum:
      return &in_blocks<Sum<T>>;
    case Operation::kBoxMax:
      return call.results.size() > 1 ? &in_blocks<Max<T, true>> : &in_blocks<Max<T, false>>;
    case Operation::kPut:
    case Operation::kSegmentSum:
    case Operation::kSegmentMax:
    case Operation::kSegmentMin:
    case Operation::kSegmentMoments:
      break;
  }
  no_such_kernel();
}

template <class T>
Loops loops_reading(const Call& call) {
  return {call.channels_last ? list_kernel<T>(call) : list_kernel<float>(call), transpose_matrix<T>,
          transpose_matrix<float>};
}

Loops loops_for(const Call& call) {
  if (call.x().type == Type::kFloat32) return loops_reading<float>(call);
  if (call.x().type == Type::kBfloat16) return loops_reading<Bfloat16>(call);
  if (call.x().type == Type::kFloat16) return loops_reading<Float16>(call);
  no_such_kernel();
}

}  // namespace

const Kernels kKernels = {loops_for, members_for};

}  // namespace jaxpool::regions::JAXPOOL_ISA
