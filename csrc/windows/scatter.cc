// Method::kScatter: moves single elements between windows and the cells that they name.
//
// One loop serves three operations. A *decoder* turns a window's winner or index into the place of
// a cell, and the operation says what happens there. Windows are taken in row-major order, so the
// results do not depend on how the arrays are cut into tiles.
#include <cstring>

#include "windows/workspace.h"

namespace jaxpool::windows {
namespace {

constexpr Index kNowhere = -1;

// Calls `move(element, place)` for each element of a row of `pixels` windows, in order or in
// reverse. `decoder(pixel)` gives the function from a name to a place for one of those windows.
template <bool kReverse, class Name, class Decoder, class Move>
inline __attribute__((always_inline)) void walk(const Name* names, Index pixels, Index pitch,
                                                Index channels, Decoder decoder, Move move) {
  const auto visit = [&](Index count) __attribute__((always_inline)) {
    for (Index i = 0; i < pixels; ++i) {
      const Index pixel = kReverse ? pixels - 1 - i : i;
      const auto place_of = decoder(pixel);
      for (Index c = 0, element = pixel * pitch; c < count; ++c, ++element) {
        const Index place = place_of(names[element]);
        if (__builtin_expect(place != kNowhere, 1)) move(element, place + c);
      }
    }
  };
  // The first is a copy of the loop that is compiled for one channel.
  channels == 1 ? visit(1) : visit(channels);
}

void clear(const Grid& grid, void* data, Index bytes) {
  Stage runs;
  list_copies(grid, grid, runs);
  for (const Job& job : runs.jobs)
    std::memset(static_cast<char*>(data) + job.target * bytes, 0, job.run * bytes);
}

// The taps of a window along one axis that lie in the tile: `count` of them from `first` on. Tap 0
// would be at `offset`.
struct Reach {
  Index offset;
  std::uint32_t first;
  std::uint32_t count;

  bool holds(std::uint32_t tap) const { return tap - first < count; }
};

// A winner, taken apart into its tap along each axis, and its distance from tap 0.
struct Digits {
  Index offset;
  std::uint32_t tap[kRank];
};

// Adds each of the tile's `values` to the element of `sums` that its winner names.
template <class Winner>
void add_at_winners(const Plan& plan, const Box& box, const float* values, const Grid& value_grid,
                    float* sums, const Grid& grid, Workspace& workspace) {
  const Axis* axes = plan.call.axes;
  std::vector<Reach> reaches[kRank];
  for (int a = 0; a < kRank; ++a) {
    reaches[a].reserve(box.sources[a].size());
    for (Index window = box.sources[a].begin; window < box.sources[a].end; ++window) {
      const Taps taps = axes[a].window(window, box.targets[a]);
      const Index start = taps.first - taps.skipped * axes[a].dilation - box.targets[a].begin;
      reaches[a].push_back(
          {start * grid.stride[a], std::uint32_t(taps.skipped), std::uint32_t(taps.count)});
    }
  }

  const Part part = operand_part(plan, box);
  const auto add_all = [&](auto digits_of) {
    part.grid.for_each_row([&](Index item, Index d, Index h) {
      const Winner* winners = static_cast<const Winner*>(plan.call.operands[1].data) + part.origin +
                              part.grid.offset(item, d, h);
      const Reach deep = reaches[kDepth][d], tall = reaches[kHeight][h];
      const Reach* const widths = reaches[kWidth].data();
      const Index row = item * grid.item_stride + deep.offset + tall.offset;
      const auto decoder = [=](Index w) {
        return [=, wide = widths[w]](Winner winner) {
          const Digits digits = digits_of(winner);
          const bool inside = deep.holds(digits.tap[kDepth]) && tall.holds(digits.tap[kHeight]) &&
                              wide.holds(digits.tap[kWidth]);
          return inside ? row + wide.offset + digits.offset : kNowhere;
        };
      };
      const float* const given = values + value_grid.offset(item, d, h);
      walk<false>(winners, part.grid.size[kWidth], plan.channels, grid.channels, decoder,
                  [=](Index element, Index place) { sums[place] += given[element]; });
    });
  };

  const auto take_apart = [&](std::uint32_t winner) {
    Digits digits = {};
    if (winner >= plan.call.cells()) return Digits{0, {UINT32_MAX, 0, 0}};
    for (int a = kRank - 1; a >= 0; --a) {
      digits.tap[a] = winner % std::uint32_t(axes[a].kernel);
      winner /= std::uint32_t(axes[a].kernel);
      digits.offset += digits.tap[a] * axes[a].dilation * grid.stride[a];
    }
    return digits;
  };
  // Looking winners up is faster than dividing, if there are more of them than taps.
  const Index cells = plan.call.cells();
  if (part.grid.elements() < 2 * cells) return add_all(take_apart);
  Digits* const table = workspace.hold<Digits>(Workspace::kDigits, cells + 1);
  for (Index tap = 0; tap <= cells; ++tap) table[tap] = take_apart(std::uint32_t(tap));
  add_all([=](Winner winner) { return table[std::min<Index>(std::uint32_t(winner), cells)]; });
}

void put(const Plan& plan, const Box& box, const Kernels& kernels, Workspace& workspace) {
  const Call& call = plan.call;
  const Part operand = operand_part(plan, box), result = result_part(plan, box);
  const Type type = call.operands[0].type;
  const Index lanes = kernels.vector_bytes / sizeof(float);
  const char* const given = static_cast<const char*>(call.operands[0].data);
  char* const target = static_cast<char*>(call.results[0].data) + result.origin * bytes_of(type);

  // Sums of 16-bit floats are made in scratch, in float32, and are rounded once.
  const bool is_narrow = type != Type::kFloat32;
  const Grid grid = is_narrow ? result.grid.dense() : result.grid;
  float* const sums = is_narrow
                          ? workspace.hold<float>(Workspace::kValues, grid.elements() + kStrands)
                          : reinterpret_cast<float*>(target);
  clear(grid, sums, sizeof(float));
  if (operand.grid.elements() > 0) {
    const float* values = reinterpret_cast<const float*>(given + operand.origin * bytes_of(type));
    Grid value_grid = operand.grid;
    if (is_narrow) {
      // The pixels stay as far apart as those of the winners.
      value_grid.channels = plan.channels;
      value_grid = value_grid.dense();
      value_grid.channels = operand.grid.channels;
      Stage stage;
      list_copies(operand.grid, value_grid, stage);
      cut_into_strips(stage, lanes);
      Arrays arrays;
      arrays.source_values =
          readable(call.operands[0], operand, kStrands, Workspace::kOperandCopy, workspace);
      arrays.target_values = workspace.hold<float>(Workspace::kValues + 1, value_grid.extent());
      kernels.direct(Reduction::kSum, Input::kOperand, type)(stage, arrays);
      values = static_cast<const float*>(arrays.target_values);
    }
    const Type winners = call.operands[1].type;
    const auto add = winners == Type::kUint8    ? add_at_winners<std::uint8_t>
                     : winners == Type::kUint16 ? add_at_winners<std::uint16_t>
                                                : add_at_winners<std::int32_t>;
    add(plan, box, values, value_grid, sums, grid, workspace);
  }
  if (is_narrow) {
    Stage stage;
    list_copies(grid, result.grid, stage);
    cut_into_strips(stage, lanes);
    Arrays arrays;
    arrays.source_values = sums;
    arrays.target_values = target;
    kernels.convert(Reduction::kSum, type)(stage, arrays);
  }
}

// The planes of one item, for the channels of a tile. T stands for any dtype of its size.
template <class T>
struct Planes {
  Index cells, windows, pitch, channels;
  const std::int32_t* indices;
  const T* operand;
  T* result;

  Planes(const Plan& plan, const Box& box, Index item) {
    const Call& call = plan.call;
    cells = call.axes[kWidth].size;
    windows = call.axes[kWidth].out;
    pitch = plan.channels;
    channels = box.channels.size();
    const Index first_cell = item * cells * pitch + box.channels.begin;
    const Index first_window = item * windows * pitch + box.channels.begin;
    indices = static_cast<const std::int32_t*>(call.operands[1].data) + first_window;
    operand = static_cast<const T*>(call.operands[0].data) +
              (call.backward() ? first_window : first_cell);
    result = static_cast<T*>(call.results[0].data) + (call.backward() ? first_cell : first_window);
  }

  // Zeroes the pixels of the result from `begin` up to `end`.
  __attribute__((noinline)) void clear(Index begin, Index end) const {
    if (channels == pitch) {
      std::memset(result + begin * pitch, 0, (end - begin) * pitch * sizeof(T));
    } else {
      for (Index i = begin; i < end; ++i) std::memset(result + i * pitch, 0, channels * sizeof(T));
    }
  }
};

// The result is zeroed only just ahead of the largest index so far. Indices that come from pooling
// rise steadily, so their cells are then still in the cache.
template <class T>
void place(const Planes<T> planes) {
  constexpr Index kAheadBytes = 8 << 10;
  const Index ahead = std::max<Index>(kAheadBytes / (planes.channels * sizeof(T)), 1);
  const Index cells = planes.cells, pitch = planes.pitch;
  Index cleared = 0;
  const auto place_of = [&](std::int32_t signed_index) __attribute__((always_inline)) {
    const Index index = std::uint32_t(signed_index);
    if (__builtin_expect(index >= cleared, 0)) {
      if (index >= cells) return kNowhere;
      const Index end = std::min(index + ahead, cells);
      planes.clear(cleared, end);
      cleared = end;
    }
    return index * pitch;
  };
  const T* const values = planes.operand;
  T* const result = planes.result;
  walk<false>(
      planes.indices, planes.windows, pitch, planes.channels, [&](Index) { return place_of; },
      [=](Index element, Index place) { result[place] = values[element]; });
  planes.clear(cleared, cells);
}

// Of several windows with one index only the last reads the cell, so this walks in reverse and
// marks the cells that are taken.
template <class T>
void place_transpose(const Planes<T> planes, Workspace& workspace) {
  const Index cells = planes.cells, pitch = planes.pitch, channels = planes.channels;
  const Index extent = (cells - 1) * pitch + channels;
  bool* const taken = workspace.hold<bool>(Workspace::kValues, extent);
  std::memset(taken, 0, extent);
  planes.clear(0, planes.windows);
  const auto place_of = [=](std::int32_t index) {
    return std::uint32_t(index) < cells ? std::uint32_t(index) * pitch : kNowhere;
  };
  const T* const values = planes.operand;
  T* const result = planes.result;
  walk<true>(
      planes.indices, planes.windows, pitch, channels, [=](Index) { return place_of; },
      [=](Index element, Index place) {
        if (!taken[place]) result[element] = values[place];
        taken[place] = true;
      });
}

template <class T>
void move_at_indices(const Plan& plan, const Box& box, Workspace& workspace) {
  for (Index item = box.batch.begin; item < box.batch.end; ++item) {
    const Planes<T> planes(plan, box, item);
    plan.call.operation == Operation::kPlace ? place(planes) : place_transpose(planes, workspace);
  }
}

}  // namespace

void scatter_tile(const Plan& plan, Index tile, const Kernels& kernels, Workspace& workspace) {
  const Box box = plan.box(tile);
  const Operation operation = plan.call.operation;
  if (operation == Operation::kPut) return put(plan, box, kernels, workspace);
  if (operation != Operation::kPlace && operation != Operation::kPlaceTranspose) no_such_kernel();
  const Index bytes = bytes_of(plan.call.operands[0].type);
  if (bytes == 1) return move_at_indices<std::uint8_t>(plan, box, workspace);
  if (bytes == 2) return move_at_indices<std::uint16_t>(plan, box, workspace);
  move_at_indices<std::uint32_t>(plan, box, workspace);
}

}  // namespace jaxpool::windows
