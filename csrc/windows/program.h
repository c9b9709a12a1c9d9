// A *program* is the list of stages that takes a tile through the passes of a plan.
//
// Its offsets count from the start of the tile, so it serves every tile of the same shape. Most
// calls have only a few shapes: at each end of an axis, and in between.
#pragma once

#include <array>

#include "windows/grid.h"

namespace jaxpool::windows {

// Two tiles with equal shapes can run the same program.
struct TileShape {
  TileShape(const Plan& plan, const Box& box);
  bool operator==(const TileShape& other) const {
    return items == other.items && channels == other.channels && axes == other.axes;
  }

  Index items;
  Index channels;
  std::array<std::array<Index, 5>, kRank> axes;
};

// The floats behind a `Table`, with room to read a whole vector at any of them.
struct OwnedTable {
  std::vector<float> values;
  bool varies = false;

  static OwnedTable uniform(float value) { return {std::vector<float>(kStrands, value), false}; }
  Table table() const { return {values.empty() ? nullptr : values.data(), varies ? ~Index(0) : 0}; }
};

struct Program {
  // `others` are earlier programs of the same plan, with which this one may share its shuffles.
  Program(const Plan& plan, const Box& box, const Kernels& kernels,
          const std::vector<Program>& others);

  std::size_t bytes() const;

  TileShape shape;
  std::vector<Stage> stages;
  // The most elements that a stage stores in scratch, and that one reads outside its runs.
  Index scratch_elements = 0;
  Index overreach = 0;
  Index longest_scan = 0;
  // How far past the tile's last result a table may be read.
  Index table_margin = kWidestVectorBytes;

  // As in `Finish` and `Quantization`.
  OwnedTable zero_taps;
  OwnedTable divisors;
  OwnedTable real_counts;
  float reciprocal = 1;
  float reciprocal_rest = 0;
  Index wide_divisor = 0;
};

// In tables.cc. The first sets the last five fields of a program, and the second gives
// `Finish::zero_taps`.
void tabulate_divisors(const Plan& plan, const Box& box, Program& program);
OwnedTable tabulate_zero_taps(const Plan& plan, const Box& box, Index margin);

// In prefetches.cc: shares out among the jobs of a program the fetching of the next tile.
void schedule_prefetches(const Plan& plan, const Box& box, const Kernels& kernels,
                         Program& program);

// Repeats the first `period` entries of a table until it has `size`.
void repeat_entries(float* table, Index period, Index size);

}  // namespace jaxpool::windows
