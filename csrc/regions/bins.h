// Turns the table of a box into a list of cells for each of its bins.
#pragma once

#include <cmath>

#include "regions/lists.h"

namespace jaxpool::regions {

// A row of the table for roi_align. This mirrors `sample_table` and `neighbours` of
// geometry/boxes.py.
struct Samples {
  float origin, length, number, first, count;
};

// The limit of `sampling_ratio`.
constexpr Index kMostSamples = 1024;

// Storage for `Cells`.
struct CellBuffer {
  std::vector<std::int32_t> at;
  std::vector<float> weights;
  Index size = 0;

  void reserve(Index count) {
    if (count <= Index(at.size())) return;
    at.resize(2 * count);
    weights.resize(2 * count);
  }

  // There must be room.
  void push(Index position, float weight) {
    at[size] = position;
    weights[size++] = weight;
  }

  Cells part(Index begin, Index end) const {
    return {at.data() + begin, weights.data() + begin, end - begin};
  }
};

// Lists the bins of one box at a time. It holds scratch, so each task has its own. Boxes are
// numbered through all examples.
class Bins {
 public:
  explicit Bins(const Call& call)
      : call_(call),
        sizes_(call.spatial(call.x())),
        outs_(call.spatial(call.y())),
        rows_(call.operands[1].shape[2]),
        starts_(rows_ + 1),
        lines_(sizes_.size()) {
    lines_[0].reserve(1);
  }

  // A range along the first axis that holds all cells of `box`, and perhaps a few more.
  Range reach(Index box) const {
    double low = sizes_[0], high = 0;
    for (Index row = box * rows_; row < box * rows_ + outs_[0]; ++row) {
      if (call_.operation == Operation::kBoxMax) {
        low = std::min<double>(low, range(row)[0]);
        high = std::max<double>(high, range(row)[1]);
      } else {
        const Samples bin = samples(row);
        const double one = position(bin, 0), other = position(bin, count(bin, 0) - 1);
        low = std::min(std::min(low, one - 1), other - 1);
        high = std::max(std::max(high, one + 3), other + 3);
      }
    }
    return {Index(std::max(low, 0.0)), Index(std::min<double>(high, sizes_[0]))};
  }

  // Calls `visit(list, bin)` for each bin of `box` in `image`. A list holds only the cells whose
  // position along the first axis is in `band`.
  template <class Visit>
  void each(Index box, Index image, Range band, const Visit& visit) {
    along_.size = 0;
    Index row = 0;
    for (std::size_t axis = 0; axis < sizes_.size(); ++axis) {
      const Range wanted = axis == 0 ? band : Range{0, sizes_[axis]};
      for (Index i = 0; i < outs_[axis]; ++i, ++row) {
        if (call_.operation == Operation::kBoxMax) {
          add_range(range(box * rows_ + row), wanted);
        } else {
          add_samples(samples(box * rows_ + row), axis, wanted);
        }
        starts_[row + 1] = along_.size;
      }
    }
    lines_[0].size = 0;
    lines_[0].push(image * sizes_[0], 1);
    combine(0, 0, 0, visit);
  }

 private:
  const std::int32_t* range(Index row) const {
    return static_cast<const std::int32_t*>(call_.operands[1].data) + 2 * row;
  }

  Samples samples(Index row) const {
    return static_cast<const Samples*>(call_.operands[1].data)[row];
  }

  Index count(const Samples& bin, std::size_t axis) const {
    return bin.count >= 1 ? std::min<double>(bin.count, 2 * sizes_[axis] + kMostSamples) : 0;
  }

  static float offset(const Samples& bin, Index step) { return bin.first + float(step) + 0.5f; }

  static float position(const Samples& bin, Index step) {
    return bin.origin + offset(bin, step) * bin.length / bin.number;
  }

  void add_range(const std::int32_t* range, Range wanted) {
    const Index begin = std::max<Index>(range[0], wanted.begin);
    const Index end = std::min<Index>(range[1], wanted.end);
    along_.reserve(along_.size + end - begin);
    for (Index cell = begin; cell < end; ++cell) along_.push(cell, 1);
  }

  void add_samples(const Samples& bin, std::size_t axis, Range wanted) {
    const Index steps = count(bin, axis), size = sizes_[axis], first = along_.size;
    // The samples are taken in the order of their positions, which an inverted box reverses.
    const auto step = [&](Index s) { return bin.length < 0 ? steps - 1 - s : s; };
    // A cell whose share is 0 is left out, so that a NaN in it has no effect.
    const auto add = [&](Index cell, float share) {
      if (cell < wanted.begin || cell >= wanted.end || share == 0) return;
      for (Index i = std::max(first, along_.size - 2); i < along_.size; ++i) {
        if (along_.at[i] == cell) return void(along_.weights[i] += share);
      }
      along_.reserve(along_.size + 1);
      along_.push(cell, share);
    };

    // A binary search skips the samples before the wanted cells.
    const float lowest = wanted.begin - 1, highest = wanted.end;
    Index s = 0;
    for (Index end = position(bin, step(0)) >= lowest ? 0 : steps; s < end;) {
      const Index middle = (s + end) / 2;
      position(bin, step(middle)) >= lowest ? end = middle : s = middle + 1;
    }
    for (; s < steps; ++s) {
      const float at = position(bin, step(s));
      if (!(at <= highest)) break;
      const float inside = std::clamp<float>(at, 0, float(size) - 1);
      const Index below = std::min<Index>(inside, size - 1);
      if (call_.slopes[axis] == kNoSlope) {
        const float fraction = inside - float(Index(inside));
        add(below, 1 - fraction);
        add(below + 1, fraction);
      } else if (0 <= at && at < float(size) - 1) {
        const float speed = call_.slopes[axis] == kByLength ? offset(bin, step(s)) / bin.number : 1;
        add(below, -speed);
        add(below + 1, speed);
      }
    }
    for (Index i = first; i < along_.size; ++i) along_.weights[i] /= bin.number;
  }

  // `lines_[axis]` holds the cells of the axes before `axis`. This joins them with those of each
  // bin along it, and so on to the last axis.
  template <class Visit>
  void combine(std::size_t axis, Index first_row, Index bin, const Visit& visit) {
    const Cells lines = lines_[axis].part(0, lines_[axis].size);
    for (Index i = 0; i < outs_[axis]; ++i) {
      const Cells along = along_.part(starts_[first_row + i], starts_[first_row + i + 1]);
      // A bin without cells still has a result, but no gradient to give.
      if (along.size == 0 && call_.backward()) continue;
      if (axis + 1 == sizes_.size()) {
        visit(List{lines, along}, bin * outs_[axis] + i);
        continue;
      }
      CellBuffer& joined = lines_[axis + 1];
      joined.size = 0;
      joined.reserve(lines.size * along.size);
      for (Index line = 0; line < lines.size; ++line) {
        for (Index j = 0; j < along.size; ++j) {
          joined.push((lines.at[line] + along.at[j]) * sizes_[axis + 1],
                      lines.weights[line] * along.weights[j]);
        }
      }
      combine(axis + 1, first_row + outs_[axis], bin * outs_[axis] + i, visit);
    }
  }

  const Call& call_;
  const std::vector<Index> sizes_, outs_;
  const Index rows_;
  CellBuffer along_;           // The cells of each row of the table, along its own axis.
  std::vector<Index> starts_;  // Where each row's cells start.
  std::vector<CellBuffer> lines_;
};

}  // namespace jaxpool::regions
