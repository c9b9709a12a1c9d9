// Each task takes a range of an example's segments, and meets their cells in order.
#include <limits>

#include "regions/groups.h"

namespace jaxpool::regions {
namespace {

void pool_range(const Call& call, AddMembers add, Index example, Range range) {
  const Index cells = call.x().shape[1], channels = call.x().shape[2];
  const Index count = range.end - range.begin, size = count * channels;
  const Index offset = (example * call.y().shape[1] + range.begin) * channels;
  const auto* ids = static_cast<const std::int32_t*>(call.operands[1].data) + example * cells;
  float* y = static_cast<float*>(call.y().data) + offset;
  const bool sums = call.operation == Operation::kSegmentSum;
  // In float64, the rounding error of a sum does not show at any length that int32 can count.
  std::vector<double> totals(sums ? size : 0);
  std::vector<std::int32_t> firsts(sums ? 0 : count, INT32_MAX);
  Running running{channels, sums ? totals.data() : nullptr, y, nullptr};
  if (!sums) std::fill_n(y, size, -std::numeric_limits<float>::infinity());
  if (call.results.size() > 1) {
    running.winners = static_cast<std::int32_t*>(call.results[1].data) + offset;
    std::fill_n(running.winners, size, -1);
  }

  Members members;
  members.origin = example * cells;
  for (Index first = 0; first < cells; first += Members::kMost) {
    Index kept = 0;
    // A branch on the id would often be mispredicted.
    for (Index i = first, end = std::min(first + Members::kMost, cells); i < end; ++i) {
      const std::uint32_t row = std::uint32_t(ids[i]) - std::uint32_t(range.begin);
      members.cells[kept] = std::int32_t(i);
      members.rows[kept] = std::int32_t(row);
      kept += row < std::uint32_t(count);
    }
    members.size = kept;
    add(call.x(), members, running);
    for (Index i = 0; i < kept && !sums; ++i) {
      firsts[members.rows[i]] = std::min(firsts[members.rows[i]], members.cells[i]);
    }
  }

  std::copy(totals.begin(), totals.end(), y);
  for (Index row = 0; row < Index(firsts.size()); ++row) {
    if (firsts[row] == INT32_MAX) {
      std::fill_n(y + row * channels, channels, 0.f);
    } else if (std::int32_t* winners = running.winners) {
      std::replace(winners + row * channels, winners + (row + 1) * channels, -1, firsts[row]);
    }
  }
}

}  // namespace

void run_segments(const Call& call, const Threads& threads) {
  const Index examples = call.x().shape[0], segments = call.y().shape[1];
  const AddMembers add = chosen_kernels().members_for(call);
  // Every range reads all ids, so an example has no more of them than there are threads to fill.
  const Index useful = std::clamp<Index>(threads.count, 1, useful_threads(data_bytes(call)));
  const Index length = ceil_div(segments, ceil_div(useful, examples));
  const Index ranges = ceil_div(segments, length);
  share_tasks(threads, useful, examples * ranges, [&](Index task) {
    const Index begin = task % ranges * length;
    pool_range(call, add, task / ranges, {begin, std::min(begin + length, segments)});
  });
}

}  // namespace jaxpool::regions
