// Runs the stages of one tile, and finds the memory that each of them works on.
#include <cstring>

#include "windows/workspace.h"

namespace jaxpool::windows {
namespace {

using Byte = std::uint8_t;

// Copies a tile's part of a mask, or of the divisors that come from one, to the places that `grid`
// gives, with an element for every item and channel. `ranges` is the part, along each spatial axis.
// The copy is followed by `margin` elements that may be read.
const Byte* broadcast(const Plan& plan, const Box& box, const Positions* ranges, const Array& array,
                      const Grid& grid, const Kernels& kernels, Index margin, Workspace::Use use,
                      Workspace& workspace) {
  const Index* const sizes = &array.shape[1];
  const Index channels = array.shape.back(), size = bytes_of(array.type);
  const Index items_served = quotient(plan.batch, array.shape.front());
  const Index pitch = grid.stride[kWidth];
  Byte* const to = workspace.hold<Byte>(use, (grid.extent() + margin) * size);
  if (grid.elements() == 0) return to;

  // With channels first, many tiles in a row lie under the same part of the mask.
  const Index first = quotient(box.batch.begin, items_served);
  const bool has_one_mask = first == quotient(box.batch.end - 1, items_served);
  const Workspace::Contents contents = {has_one_mask ? first : -1 - box.batch.begin,
                                        grid.items,
                                        box.channels.begin,
                                        box.channels.end,
                                        ranges[0].begin,
                                        ranges[0].end,
                                        ranges[1].begin,
                                        ranges[1].end,
                                        ranges[2].begin,
                                        ranges[2].end,
                                        ranges[0].gap.begin,
                                        ranges[1].gap.begin};
  if (workspace.already_holds(use, contents)) return to;
  // Rows that follow each other on both sides are copied as one.
  Grid rows = grid;
  Index pixels = ranges[kWidth].size();
  if (ranges[kHeight].gap.size() == 0 && pixels == sizes[kWidth] &&
      grid.stride[kHeight] == pixels * pitch) {
    pixels *= rows.size[kHeight];
    rows.size[kHeight] = std::min<Index>(rows.size[kHeight], 1);
  }
  rows.for_each_row([&](Index item, Index d, Index h) {
    const Index plane =
        quotient(box.batch.begin + item, items_served) * sizes[kDepth] + ranges[kDepth][d];
    const Index pixel =
        (plane * sizes[kHeight] + ranges[kHeight][h]) * sizes[kWidth] + ranges[kWidth].begin;
    const Byte* from = static_cast<const Byte*>(array.data) + pixel * channels * size;
    Byte* const row = to + grid.offset(item, d, h) * size;
    if (channels < plan.channels) {
      kernels.repeat_elements(row, from, pixels, size, grid.channels, pitch);
    } else if (grid.channels == channels) {
      std::memcpy(row, from, pixels * channels * size);
    } else {
      for (Index w = 0; w < pixels; ++w) {
        std::memcpy(row + w * pitch * size, from + (w * channels + box.channels.begin) * size,
                    grid.channels * size);
      }
    }
  });
  return to;
}

// A divisor for each element of the tile's windows, from the pooled mask.
Table given_divisors(const Plan& plan, const Box& box, Index margin, const Kernels& kernels,
                     Workspace& workspace) {
  const bool backward = plan.call.backward();
  const Grid grid = (backward ? operand_part(plan, box) : result_part(plan, box)).grid.dense();
  const Byte* table =
      broadcast(plan, box, backward ? box.sources : box.targets, plan.call.pooled_mask, grid,
                kernels, margin, Workspace::kDivisors, workspace);
  return {reinterpret_cast<const float*>(table), ~Index(0)};
}

// A zero point for each element of the tile's results.
Table tabulate_zero_points(const Plan& plan, const Box& box, const Grid& grid,
                           Workspace& workspace) {
  const Array& array = plan.call.operands[1];
  const bool per_item = array.shape[0] > 1, per_channel = array.shape[1] > 1;
  const bool varies = per_channel || (per_item && grid.items > 1);
  const Index item_elements = varies ? grid.elements() / grid.items : kStrands;
  const Index items = varies ? grid.items : 1, period = per_channel ? grid.channels : 1;
  float* const table =
      workspace.hold<float>(Workspace::kZeroPoints, items * item_elements + kStrands);
  for (Index item = 0; item < items; ++item) {
    const Index first = (per_item ? box.batch.begin + item : 0) * array.shape[1] +
                        (per_channel ? box.channels.begin : 0);
    std::copy_n(static_cast<const std::int32_t*>(array.data) + first, period,
                table + item * item_elements);
    repeat_entries(table + item * item_elements, period, item_elements);
  }
  std::fill_n(table + items * item_elements, kStrands, 0);
  return {table, varies ? ~Index(0) : 0};
}

// Where a tile starts in each stream.
void locate(const Plan& plan, const Box& box, std::uintptr_t (&starts)[kStreams]) {
  const Call& call = plan.call;
  const Index operand = operand_part(plan, box).origin, result = result_part(plan, box).origin;
  const auto address = [](const Array& array, Index origin) {
    return reinterpret_cast<std::uintptr_t>(array.data) + origin * bytes_of(array.type);
  };
  starts[kOperandStream] = address(call.operands[0], operand);
  starts[kResultStream] = address(call.results[0], result);
  starts[kWinnerStream] = call.backward() ? address(call.operands.back(), operand)
                                          : address(call.results.back(), result);
}

void read_operands(const Plan& plan, const Box& box, Index overreach, const Kernels& kernels,
                   Workspace& workspace, Arrays& arrays) {
  const Call& call = plan.call;
  const Part part = operand_part(plan, box);
  arrays.source_values =
      readable(call.operands[0], part, overreach, Workspace::kOperandCopy, workspace);
  arrays.source_flip = plan.flip;
  const Array* const mask = call.operand_mask();
  if (call.operation == Operation::kPut) {
    arrays.source_codes =
        readable(call.operands[1], part, overreach, Workspace::kSecondOperandCopy, workspace);
  } else if (plan.masks_pixels) {
    const Index pixels = quotient(part.grid.item_stride, plan.channels);
    const Index item = quotient(box.batch.begin, quotient(plan.batch, mask->shape.front()));
    const Index pixel = quotient(part.origin, plan.channels) - box.batch.begin * pixels;
    arrays.source_mask = static_cast<const Byte*>(mask->data) +
                         (part.grid.elements() > 0 ? item * pixels + pixel : 0);
    arrays.pixels_per_element = UINT64_MAX / plan.channels + 1;
  } else if (mask && mask->shape == call.operands[0].shape) {
    arrays.source_mask = readable(*mask, part, overreach, Workspace::kSecondOperandCopy, workspace);
  } else if (mask) {
    arrays.source_mask = broadcast(plan, box, box.sources, *mask, part.grid, kernels,
                                   kWidestVectorBytes, Workspace::kSecondOperandCopy, workspace);
  }
}

}  // namespace

const Byte* readable(const Array& array, const Part& part, Index overreach, Workspace::Use use,
                     Workspace& workspace) {
  const Index bytes = bytes_of(array.type), extent = part.grid.extent();
  const Byte* const data = static_cast<const Byte*>(array.data);
  if (extent == 0) return data;
  const Byte* const start = data + part.origin * bytes;
  if (part.origin >= overreach && part.origin + extent + overreach <= part.array_elements)
    return start;
  const Index margin = round_up(overreach * bytes, kWidestVectorBytes);
  Byte* const copy = workspace.hold<Byte>(use, extent * bytes + 2 * margin) + margin;
  if (!part.grid.skips()) return static_cast<Byte*>(std::memcpy(copy, start, extent * bytes));
  const Index row = (part.grid.size[kWidth] - 1) * part.grid.stride[kWidth] + part.grid.channels;
  part.grid.for_each_row([&](Index item, Index d, Index h) {
    const Index offset = part.grid.offset(item, d, h) * bytes;
    std::memcpy(copy + offset, start + offset, row * bytes);
  });
  return copy;
}

void pool_tile(const Plan& plan, Index tile, const Kernels& kernels, Workspace& workspace) {
  const Call& call = plan.call;
  const Box box = plan.box(tile);
  const Program& program = workspace.program(plan, box, kernels);
  const Part result = result_part(plan, box);
  const bool finds_winners = call.operation == Operation::kWindowArgmax;

  // Scratch has a margin on both sides, which vectors may reach into.
  const Index margin = round_up(program.overreach + 1, kWidestVectorBytes) * plan.lane_bytes();
  const auto scratch = [&](int use) {
    return workspace.hold<Byte>(use, program.scratch_elements * plan.lane_bytes() + 2 * margin) +
           margin;
  };
  const auto start_of = [&](const Array& array) {
    return static_cast<Byte*>(array.data) + result.origin * bytes_of(array.type);
  };

  Arrays arrays;
  read_operands(plan, box, program.stages[0].overreach, kernels, workspace, arrays);
  locate(plan, plan.box(std::min(tile + 1, plan.tile_count - 1)), arrays.next_tile);
  std::uintptr_t this_tile[kStreams];
  locate(plan, box, this_tile);
  const auto ahead = [&](Stream stream) {
    return Index(arrays.next_tile[stream] - this_tile[stream]);
  };
  if (program.longest_scan > 0) {
    arrays.suffixes = workspace.hold<Byte>(
        Workspace::kSuffixes, program.longest_scan * 2 * kBlock * kernels.vector_bytes);
  }
  if (call.operation == Operation::kQuantizedMean) {
    arrays.quantization = {program.real_counts.table(), program.divisors.table(),
                           tabulate_zero_points(plan, box, result.grid, workspace),
                           program.reciprocal, program.wide_divisor};
  }
  if (finds_winners) arrays.winner_type = call.results[1].type;

  int side = 0;
  for (const Stage& stage : program.stages) {
    if (&stage != &program.stages[0]) {
      arrays.source_values = arrays.target_values;
      arrays.source_codes = stage.reads_codes ? arrays.target_codes : nullptr;
    }

    arrays.source_ahead = &stage == &program.stages[0] ? ahead(kOperandStream) : 0;
    arrays.target_ahead = stage.writes_result ? ahead(kResultStream) : 0;
    if (stage.writes_result) {
      arrays.target_values = start_of(call.results[0]);
      arrays.target_codes = finds_winners ? start_of(call.results[1]) : nullptr;
    } else {
      arrays.target_values = scratch(Workspace::kValues + side);
      arrays.target_codes = plan.has_codes() ? scratch(Workspace::kCodes + side) : nullptr;
      side = 1 - side;
    }

    Finish& finish = arrays.finish = {};
    if (stage.divides) {
      finish.divisors = plan.divisor.follows_mask()
                            ? given_divisors(plan, box, program.table_margin, kernels, workspace)
                            : program.divisors.table();
      finish.reciprocal = program.reciprocal;
      finish.reciprocal_rest = program.reciprocal_rest;
    }
    if (stage.finishes) {
      finish.zero_taps = program.zero_taps.table().values;
      finish.flip = plan.flip;
      finish.zero_without_winner = finds_winners && call.operand_mask();
      finish.byte_winners = finds_winners && stage.writes_result;
      if (const Array* mask = call.result_mask()) {
        finish.mask = broadcast(plan, box, box.targets, *mask, result.grid.dense(), kernels,
                                program.table_margin, Workspace::kResultMask, workspace);
      }
    }
    stage.kernel(stage, arrays);
  }
}

}  // namespace jaxpool::windows
