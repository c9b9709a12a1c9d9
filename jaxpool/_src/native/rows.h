// Small windows over pixels of few channels, in one pass with the vectors along the rows.
//
// A block is the same vector of several rows of the result, so even short rows keep the processor
// busy. Every tap is visited: a row of padding is a spare row of empty values, and padding within a
// row is read from whatever lies there and masked.
#pragma once

#include "passes.h"

namespace jaxpool::JAXPOOL_ISA {

// Every other lane of `a` and `b`, within each 16 bytes.
struct Evens {
  static constexpr int from(int lane) { return lane / 4 * 4 + lane % 2 * 2 + lane / 2 % 2 * kLanes; }
};

// Loads every kStride-th element. Their order is whatever takes the fewest shuffles.
template <int kStride, class E, class T>
JAXPOOL_INLINE Floats load_strided(const T* from) {
  if constexpr (kStride == 1) {
    return Floats(load<E>(from));
  } else {
    return shuffle<Evens>(load_strided<kStride / 2, E>(from),
                          load_strided<kStride / 2, E>(from + kStride / 2 * kLanes),
                          std::make_integer_sequence<int, kLanes>());
  }
}

// Puts the lanes of load_strided in order.
template <int kStride>
struct InOrder {
  static constexpr int from(int lane) {
    constexpr int kHalves = kLanes / 4, kTogether = 4 / kStride;
    return lane / kTogether % kHalves * 4 + lane / (kTogether * kHalves) * kTogether +
           lane % kTogether;
  }
};

// Finds the rows of the operand, such that `width` elements of each can be read.
template <class Op, class T>
class RowFinder {
 public:
  RowFinder(const Operand<Op, T>& operand, Index width, Workspace& workspace)
      : data_(operand.data), size_(operand.end - operand.data), width_(width) {
    spare_ = workspace.hold<T>(Workspace::kSpareRows, 5 * width + kLanes);
    for (Index i = 0; i < width; i += kLanes) store(spare_ + i, Op::empty().part[0], kLanes);
  }

  const T* padding() const { return spare_; }

  // Rows that reach outside the operand are read from a copy of that end of it.
  JAXPOOL_INLINE const T* at(Index offset) {
    if (__builtin_expect(offset >= 0 && offset + width_ <= size_, 1)) return data_ + offset;
    return from_copy(offset);
  }

 private:
  JAXPOOL_NOINLINE const T* from_copy(Index offset) {
    if (offset <= -width_ || offset >= size_) return padding();
    const int side = offset >= 0;
    const Index begin = side * size_ - width_;
    T* copy = spare_ + (1 + 2 * side) * width_;
    if (!std::exchange(copied_[side], true)) {
      const Index first = std::max<Index>(begin, 0), last = std::min(begin + 2 * width_, size_);
      std::memcpy(copy + (first - begin), data_ + first, (last - first) * sizeof(T));
    }
    return copy + (offset - begin);
  }

  const T* data_;
  Index size_;
  Index width_;
  T* spare_;
  bool copied_[2] = {};
};

// The taps of a block of windows. Positions are in elements, from the start of a row.
template <class T>
struct RowBlock {
  const T* rows[kMostFusedTaps][kBlock];
  std::uint32_t first_codes[kBlock];  // Of each window's first real row, or negative.
  int row_count;
  int taps;  // In each row.
  Index pitch;
  Index start;   // Where `rows` point.
  Index length;  // Of a row.
  Index ahead;   // How many bytes ahead to prefetch.
};

template <class Op, int kStride, class T>
JAXPOOL_INLINE Block<Op, kBlock> fold_rows(const RowBlock<T>& block, Index element) {
  using Element = typename Op::Element;
  static constexpr std::int32_t kPositions[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                                  11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                                  22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
  const Index offset = element * kStride;
  // A tap is real if its position, relative to these lanes, is in [low, low + length).
  const Index low = std::clamp<Index>(-block.start - offset, 0, kMostRowReach);
  const Index high = std::clamp<Index>(block.length - block.start - offset, low, kMostRowReach);
  const Words first = Words(load_strided<kStride, std::int32_t>(kPositions)) - std::uint32_t(low);
  const Words length = splat(std::uint32_t(high - low));
  const Floats empty = Floats(Op::empty().part[0]);

  auto total = Block<Op, kBlock>::empty();
  if constexpr (Op::kParts == 2) {
    // The first real tap wins until it is beaten, even if it is -inf.
    Floats column = Op::empty().part[1];
    for (int tap = block.taps - 1; tap >= 0; --tap) {
      const Ints real = first + std::uint32_t(tap * block.pitch) < length;
      column = select(real, Floats(splat<std::int32_t>(tap)), column);
    }
    JAXPOOL_UNROLL
    for (int r = 0; r < kBlock; ++r) {
      const Words sign = (Words(column) | block.first_codes[r]) & 0x80000000u;
      total.states[r].part[1] = Floats((Words(column) + block.first_codes[r]) | sign);
    }
  }

  Words code = {};
  for (int row = 0; row < block.row_count; ++row) {
    const T* from[kBlock];
    JAXPOOL_UNROLL
    for (int r = 0; r < kBlock; ++r) {
      from[r] = block.rows[row][r];
      prefetch(from[r] + offset, block.ahead);
      if (kStride * kLanes * sizeof(T) > kLineBytes) prefetch(from[r] + offset, block.ahead + kLineBytes);
    }
    Words position = first;
    const Words pitch = splat(std::uint32_t(block.pitch));
    Index at = offset;
    int left = block.taps;
    do {
      const Ints real = position < length;
      JAXPOOL_UNROLL
      for (int r = 0; r < kBlock; ++r) {
        const Floats value = select(real, load_strided<kStride, Element>(from[r] + at), empty);
        typename Op::State state = {{Vector<Element>(value)}};
        if constexpr (Op::kParts == 2) state.part[1] = Floats(code);
        total.states[r] = Op::combine(total.states[r], state);
      }
      position += pitch;
      code += 1;
      at += block.pitch;
    } while (--left > 0);
  }

  JAXPOOL_UNROLL
  for (int r = 0; r < kBlock; ++r) {
    JAXPOOL_UNROLL
    for (int p = 0; p < Op::kParts; ++p) {
      auto& part = total.states[r].part[p];
      part = shuffle<InOrder<kStride>>(part, part, std::make_integer_sequence<int, kLanes>());
    }
  }
  return total;
}

template <class Op, class T, class Sink>
JAXPOOL_NOINLINE void pool_last_rows(const Tile& tile, const Operand<Op, T> source, const Sink sink) {
  const Plan& plan = tile.plan;
  const Pass& pass = tile.passes[plan.step_count - 1];
  const Line planes = pass.lines[1], lines = pass.lines[2];
  const Index depth = planes.table ? plan.call.axes[0].kernel : 1;
  const Index height = lines.table ? plan.call.axes[1].kernel : 1;
  const Axis& width = plan.call.axes[kWidth];
  const Index run = pass.target.run;
  const Index stride = width.stride;

  RowBlock<T> block;
  block.row_count = int(depth * height);
  block.taps = int(width.kernel);
  block.pitch = width.dilation * plan.channels;
  // Going backward at stride 1 is going forward with the padding mirrored.
  const Index low = plan.call.backward() ? width.span() - 1 - width.low : width.low;
  block.start = (tile.box.targets[kWidth].begin * stride - low) * plan.channels;
  block.length = plan.mappings[kWidth].sources() * plan.channels;
  const Index advance = kBlock * plan.call.axes[1].stride * block.length * Index(sizeof(T));
  block.ahead = std::clamp<Index>(advance, 2 << 10, 64 << 10);

  const Index readable = std::max<Index>(run, kLanes) * stride + (block.taps - 1) * block.pitch;
  RowFinder<Op, T> finder(source, readable, tile.workspace);
  Layout layout = source.layout;
  layout.origin += block.start - tile.box.sources[kWidth].begin * plan.channels;

  const Shape shape = pass.target;
  Position position;
  for (Index left = pass.target.runs(); left > 0; left -= kBlock) {
    const int count = int(std::min<Index>(left, kBlock));
    typename Sink::Run runs[kBlock];
    for (int row = 0; row < block.row_count; ++row) {
      JAXPOOL_UNROLL
      for (int r = 0; r < kBlock; ++r) block.rows[row][r] = finder.padding();
    }
    std::fill_n(block.first_codes, kBlock, std::uint32_t(INT32_MIN));
    for (int r = 0; r < count; ++r, position.advance(shape)) {
      runs[r] = sink.run(position, sink.layout.offset(position));
      const Taps deep = planes.taps(position.at[1]), tall = lines.taps(position.at[2]);
      if (deep.count == 0 || tall.count == 0) continue;
      const Index first_row = deep.skipped * height + tall.skipped;
      const Index corner = layout.offset({position.batch, {0, deep.first, tall.first}});
      block.first_codes[r] = std::uint32_t(first_row * block.taps);
      for (Index d = 0; d < deep.count; ++d) {
        Index offset = corner + d * planes.step * layout.stride[1];
        for (Index h = 0; h < tall.count; ++h, offset += lines.step * layout.stride[2]) {
          block.rows[first_row + d * height + h][r] = finder.at(offset);
        }
      }
    }

    for (Index next = 0; next < run; next += kLanes) {
      const Index element = pulled_in<Op>(next, run);
      const Block<Op, kBlock> total = stride == 1   ? fold_rows<Op, 1>(block, element)
                                      : stride == 2 ? fold_rows<Op, 2>(block, element)
                                                    : fold_rows<Op, 4>(block, element);
      JAXPOOL_UNROLL
      for (int r = 0; r < kBlock; ++r) {
        if (r < count) runs[r].store(element, total.states[r], std::min<Index>(run, kLanes));
      }
    }
  }
}

template <class Op, class T, class Sink>
void pool_rows(const Tile& tile, const Operand<Op, T>& operand, const Sink& sink) {
  if constexpr (Op::kParts == 1) {
    if (tile.plan.step_count == 2) {
      const Pass& first = tile.passes[0];
      const auto held = Scratch<Op>::hold(tile.workspace, Workspace::kStages, first.target);
      pool_directly<Op>(first, operand, held, tile.workspace);
      using Held = Operand<Op, typename Op::Element>;
      return pool_last_rows(tile, Held{held.data, held.data + held.part_stride, held.layout}, sink);
    }
  }
  pool_last_rows(tile, operand, sink);
}

}  // namespace jaxpool::JAXPOOL_ISA
