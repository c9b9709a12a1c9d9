// Where the elements of a tile lie in an array, and the jobs that lead from one array to the next.
#pragma once

#include "windows/plan.h"

namespace jaxpool::windows {

// A box of elements, whose channels are neighbours in memory. Strides count elements.
struct Grid {
  Index items = 1;
  Index size[kRank] = {1, 1, 1};
  Index channels = 1;
  Index item_stride = 0;
  Index stride[kRank] = {};
  bool keeps_pixels_apart = false;  // Whether no run that is read here may span two pixels.
  // Along each axis, the positions that the box leaves out, counted from its start. The width has
  // none.
  Range skipped[kRank] = {};

  // The same box with no gaps in it.
  Grid dense() const;

  Index rows() const { return items * size[kDepth] * size[kHeight]; }
  Index row_length() const { return size[kWidth] * channels; }
  Index elements() const { return rows() * row_length(); }
  // The distance from the first element to just past the last.
  Index extent() const;
  // The distance between neighbouring rows if that is the same for all, and otherwise 0.
  Index row_pitch() const;

  bool skips() const { return skipped[kDepth].size() + skipped[kHeight].size() > 0; }
  Index offset_along(int a, Index i) const {
    return (i + (i >= skipped[a].begin ? skipped[a].size() : 0)) * stride[a];
  }
  Index offset(Index item, Index d, Index h) const {
    return item * item_stride + offset_along(kDepth, d) + offset_along(kHeight, h);
  }

  // Calls `visit(item, d, h)` for each row in order.
  template <class Visit>
  void for_each_row(Visit visit) const {
    for (Index item = 0; item < items; ++item) {
      for (Index d = 0; d < size[kDepth]; ++d) {
        for (Index h = 0; h < size[kHeight]; ++h) visit(item, d, h);
      }
    }
  }
};

// A tile's part of the operand or the result: its grid, and the offset of its first element.
struct Part {
  Grid grid;
  Index origin = 0;
  Index array_elements = 0;
};
Part operand_part(const Plan& plan, const Box& box);
Part result_part(const Plan& plan, const Box& box);

// The taps of each target along one axis of a tile. Without `taps`, the axis is left as it is.
struct Line {
  const Taps* taps = nullptr;
  Index step = 1;                  // From one source of a target to the next, in cells.
  std::uint32_t tap_code = 0;      // What one tap along this axis adds to a winner.
  std::uint32_t step_code = 0;     // What one `step` adds to it.
  const Copies* copies = nullptr;  // For each target, if the padding copies cells.
};

// Fills in the jobs and steps of a stage of Method::kDirect. At most two neighbouring axes may have
// a line, and with none the jobs are those of a copy. Jobs whose runs continue each other are
// joined, so the inside of a row with stride 1 is one long run. `dense` is the tile without gaps.
void list_jobs(const Grid& source, const Grid& target, const Grid& dense,
               const Line (&lines)[kRank], Stage& stage);

// Turns the jobs of a stage into strips, for vectors of `lanes` elements, and tabulates their taps.
void cut_into_strips(Stage& stage, Index lanes);

// Fills in the jobs of a copy.
void list_copies(const Grid& source, const Grid& target, Stage& stage);

// Lists one job for each row, or for each group of up to `group` rows that follow each other.
std::vector<Job> list_rows(const Grid& source, const Grid& target, Index group);

}  // namespace jaxpool::windows
