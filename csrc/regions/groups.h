// Sorts boxes by their image, and shares a call's work among threads.
#pragma once

#include "regions/lists.h"

namespace jaxpool::regions {

// For each example and each id from 0 to `count - 1`, the positions that hold that id, in ascending
// order. Other ids are left out.
class Groups {
 public:
  // `ids` is int32, of shape (examples, positions).
  Groups(const Array& ids, Index count, const Threads& threads)
      : count_(count),
        positions_(ids.shape[1]),
        starts_(ids.shape[0] * (count + 2)),
        members_(ids.shape[0] * positions_) {
    share_tasks(threads, useful_threads(32.0 * members_.size()), ids.shape[0], [&](Index example) {
      sort(example, static_cast<const std::int32_t*>(ids.data) + example * positions_);
    });
  }

  Cells members(Index example, Index id) const {
    const std::int32_t* start = starts_.data() + example * (count_ + 2) + id;
    return {members_.data() + example * positions_ + start[0], nullptr, start[1] - start[0]};
  }

 private:
  // A counting sort. The counts lie two places on, so that after summing, the entry one place on is
  // a group's start. Filling the group moves that entry to its end, which starts the next group.
  void sort(Index example, const std::int32_t* ids) {
    std::int32_t* starts = starts_.data() + example * (count_ + 2);
    std::int32_t* members = members_.data() + example * positions_;
    for (Index i = 0; i < positions_; ++i) {
      if (const Index id = ids[i]; 0 <= id && id < count_) ++starts[id + 2];
    }
    std::partial_sum(starts, starts + count_ + 2, starts);
    for (Index i = 0; i < positions_; ++i) {
      if (const Index id = ids[i]; 0 <= id && id < count_) members[starts[id + 1]++] = i;
    }
  }

  Index count_;
  Index positions_;
  std::vector<std::int32_t> starts_;
  std::vector<std::int32_t> members_;
};

// The size of a call's data, for `useful_threads`.
inline double data_bytes(const Call& call) {
  return sizeof(float) * double(call.x().elements() + call.y().elements());
}

// Calls `task` on consecutive ranges that cover 0 to `count`, several for each thread.
template <class Task>
void share_ranges(const Call& call, const Threads& threads, Index count, const Task& task) {
  constexpr Index kRangesPerThread = 32;
  const Index useful = useful_threads(data_bytes(call));
  const Index length =
      ceil_div(count, kRangesPerThread * std::clamp<Index>(threads.count, 1, useful));
  share_tasks(threads, useful, ceil_div(count, length),
              [&](Index i) { task(Range{i * length, std::min((i + 1) * length, count)}); });
}

}  // namespace jaxpool::regions
