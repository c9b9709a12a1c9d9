// Each task takes a range of an example's segments, and meets their cells in order.
#include <cmath>
#include <limits>

#include "regions/groups.h"

namespace jaxpool::regions {
namespace {

// The pooling of one range of an example's segments.
class Task {
 public:
  Task(const Call& call, Index example, Range range)
      : call_(call), example_(example), range_(range), channels_(call.x().shape[2]) {}

  void sums() {
    // In float64, the rounding error of a sum does not show at any length that int32 can count.
    std::vector<double> sums(size());
    pass({channels_, nullptr, nullptr, sums.data(), nullptr}, [](Index, std::int32_t) {});
    std::copy(sums.begin(), sums.end(), result<float>(0));
  }

  void extremes() {
    float* y = result<float>(0);
    std::int32_t* winners = call_.results.size() > 1 ? result<std::int32_t>(1) : nullptr;
    std::fill_n(y, size(), -std::numeric_limits<float>::infinity());
    if (winners) std::fill_n(winners, size(), -1);
    std::vector<std::int32_t> firsts(count(), INT32_MAX);
    const bool negates = call_.operation == Operation::kSegmentMin;
    pass({channels_, y, winners, nullptr, nullptr, negates},
         [&](Index row, std::int32_t cell) { firsts[row] = std::min(firsts[row], cell); });
    if (negates) std::transform(y, y + size(), y, std::negate<>());
    for (Index row = 0, at = 0; row < count(); ++row, at += channels_) {
      if (firsts[row] == INT32_MAX) {
        std::fill_n(y + at, channels_, 0.f);
      } else if (winners) {
        std::replace(winners + at, winners + at + channels_, -1, firsts[row]);
      }
    }
  }

  // A segment's pivot is its first cell, so an offset costs no precision, and equal cells give 0.
  void moments() {
    float *y = result<float>(0), *rest = result<float>(1), *variance = result<float>(2);
    const float* x = static_cast<const float*>(call_.x().data) + example_ * cells() * channels_;
    std::vector<double> sums(size()), squares(size());
    std::vector<std::int32_t> sizes(count());
    std::fill_n(y, size(), 0.f);
    pass({channels_, y, nullptr, sums.data(), squares.data()}, [&](Index row, std::int32_t cell) {
      if (sizes[row]++ > 0) return;
      std::transform(x + cell * channels_, x + (cell + 1) * channels_, y + row * channels_,
                     [](float value) { return std::isfinite(value) ? value : 0; });
    });
    for (Index row = 0, at = 0; row < count(); ++row) {
      const double share = 1.0 / std::max(sizes[row], 1);
      for (const Index end = at + channels_; at < end; ++at) {
        const double pivot = y[at], shift = sums[at] * share;
        y[at] = float(pivot + shift);
        rest[at] = std::isfinite(y[at]) ? float(pivot - y[at] + shift) : 0;
        variance[at] = float(std::max(squares[at] * share - shift * shift, 0.0));
      }
    }
  }

 private:
  Index cells() const { return call_.x().shape[1]; }
  Index count() const { return range_.end - range_.begin; }
  Index size() const { return count() * channels_; }

  template <class T>
  T* result(int number) const {
    const Index row = example_ * call_.y().shape[1] + range_.begin;
    return static_cast<T*>(call_.results[number].data) + row * channels_;
  }

  // Adds the range's cells to `running`. Before a cell is added, `meet` gets its row and position.
  template <class Meet>
  void pass(const Running& running, const Meet& meet) const {
    const AddMembers add = chosen_kernels().members_for(call_);
    Members members;
    members.origin = example_ * cells();
    const auto* ids = static_cast<const std::int32_t*>(call_.operands[1].data) + members.origin;
    const std::uint32_t begin = range_.begin, rows = count();
    for (Index first = 0; first < cells(); first += Members::kMost) {
      Index kept = 0;
      // A branch on the id would often be mispredicted.
      for (Index i = first, end = std::min(first + Members::kMost, cells()); i < end; ++i) {
        const std::uint32_t row = std::uint32_t(ids[i]) - begin;
        members.cells[kept] = std::int32_t(i);
        members.rows[kept] = std::int32_t(row);
        kept += row < rows;
      }
      members.size = kept;
      for (Index i = 0; i < kept; ++i) meet(members.rows[i], members.cells[i]);
      add(call_.x(), members, running);
    }
  }

  const Call& call_;
  Index example_;
  Range range_;
  Index channels_;
};

}  // namespace

void run_segments(const Call& call, const Threads& threads) {
  const Index examples = call.x().shape[0], segments = call.y().shape[1];
  // Every range reads all ids, so an example has no more of them than there are threads to fill.
  const Index useful = std::clamp<Index>(threads.count, 1, useful_threads(data_bytes(call)));
  const Index length = ceil_div(segments, ceil_div(useful, examples));
  const Index ranges = ceil_div(segments, length);
  share_tasks(threads, useful, examples * ranges, [&](Index i) {
    const Index begin = i % ranges * length;
    Task task(call, i / ranges, {begin, std::min(begin + length, segments)});
    if (call.operation == Operation::kSegmentSum) return task.sums();
    if (call.compares_segments()) return task.extremes();
    if (call.operation == Operation::kSegmentMoments) return task.moments();
    no_such_kernel();
  });
}

}  // namespace jaxpool::regions
