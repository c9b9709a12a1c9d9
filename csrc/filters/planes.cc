// The moments of whole planes, in one pass and without a copy.
#include <cmath>

#include "filters/call.h"
#include "filters/loops.h"
#include "runtime/buffer.h"
#include "runtime/mask.h"

namespace jaxpool::filters {
namespace {

// Enough work for one task to be worth its set-up.
constexpr Index kTaskElements = 32 << 10;
// A large item is added up in parts, which threads can share.
constexpr Index kPartElements = 256 << 10, kLeastPartRows = 64;

// The scratch buffers.
enum { kSummary, kPartMask };

// One channel of one item. A *spread* is a sum of squared deviations.
struct Summary {
  double count, mean, spread;
};

// An item as rows of whole vectors and a short rest. A row holds one or more cells.
class Planes {
 public:
  Planes(const Call& call, const Threads& threads)
      : channels(call.operands.back().shape.back()),
        size(call.cells() * channels),
        width(channels % kColumns ? kColumns * channels : channels),
        x_(call.operands.back()),
        threads_(threads),
        correction_(call.correction),
        cells_(double(call.cells())),
        part_size_(std::max(kPartElements / width, kLeastPartRows) * width),
        parts_(ceil_div(size, part_size_)),
        shares_parts_(parts_ > 1 && x_.shape[0] < 2 * threads.count) {
    if (call.mask) mask_.emplace(*call.mask, x_);
  }

  // What the spread of so many cells is multiplied by.
  double of_variance(double count) const {
    return count > correction_ ? 1 / (count - correction_) : 0;
  }

  // Calls `visit(item, summaries, spare)`. `spare` has room for two numbers in each column.
  template <class Visit>
  void for_each_item(Visit visit) const {
    const Index items = x_.shape[0], group = ceil_div(kTaskElements, size);
    const auto task = [&](Index task) {
      double* const memory = scratch<double>(kSummary, (3 * parts_ + 1) * width);
      std::vector<Summary> summaries(channels);
      std::vector<Columns> parts;
      for (double* sums = memory + width; Index(parts.size()) < parts_; sums += 3 * width) {
        parts.push_back({memory, sums, sums + width, sums + 2 * width});
      }
      for (Index item = task * group; item < std::min(items, (task + 1) * group); ++item) {
        summarise(item, memory, parts.data(), summaries.data());
        visit(item, summaries.data(), memory);
      }
    };
    const Index most_threads = shares_parts_ ? 1 : useful_threads(4.0 * double(items * size));
    share_tasks(threads_, most_threads, ceil_div(items, group), task, trim_scratch);
  }

  // Calls `visit(part, first, x, kept, count)` for the parts of an item. `kept` is null without a
  // mask.
  template <class Visit>
  void for_each_part(Index item, Visit visit) const {
    const auto task = [&](Index part) {
      const Index first = item * size + part * part_size_;
      const Index count = std::min(part_size_, size - part * part_size_);
      std::uint8_t* const kept = mask_ ? scratch<std::uint8_t>(kPartMask, count) : nullptr;
      if (mask_) mask_->copy(first, count, kept);
      visit(part, first, static_cast<const float*>(x_.data) + first, kept, count);
    };
    if (shares_parts_) return share_tasks(threads_, parts_, parts_, task);
    for (Index part = 0; part < parts_; ++part) task(part);
  }

  const Index channels, size, width;

 private:
  // The sums are taken about the first cell that is not masked, which removes any offset.
  void choose_pivots(Index item, double* pivots) const {
    const float* const x = static_cast<const float*>(x_.data) + item * size;
    for (Index c = 0, skipped = 0; c < channels; ++c) {
      if (mask_ && (c == 0 || mask_->channels() > 1)) {
        const std::uint8_t* const kept = mask_->at(item * size + c);
        for (skipped = 0; skipped * channels < size && !kept[skipped * mask_->channels()];)
          ++skipped;
      }
      const Index first = skipped * channels + c;
      const double pivot = first < size && std::isfinite(x[first]) ? x[first] : 0;
      for (Index i = c; i < width; i += channels) pivots[i] = pivot;
    }
  }

  void summarise(Index item, double* memory, const Columns* parts, Summary* summaries) const {
    const double* const pivots = memory;
    choose_pivots(item, memory);
    std::fill_n(memory + width, 3 * parts_ * width, 0.0);
    for_each_part(
        item, [&](Index part, Index, const float* x, const std::uint8_t* kept, Index count) {
          const Columns& to = parts[part];
          const Index rows = quotient(count, width);
          chosen_kernels().add_columns(x, kept, rows, width, to);
          for (Index at = rows * width, i = 0; at < count; ++at, ++i) {
            if (kept && !kept[at]) continue;
            const double difference = x[at] - pivots[i];
            to.sums[i] += difference, to.squares[i] += difference * difference, ++to.counts[i];
          }
        });
    for (Index c = 0; c < channels; ++c) {
      double sum = 0, square = 0, count = 0;
      for (Index part = 0; part < parts_; ++part) {
        const Columns& of = parts[part];
        for (Index i = c; i < width; i += channels)
          sum += of.sums[i], square += of.squares[i], count += of.counts[i];
      }
      if (!mask_) count = cells_;
      const double shift = sum / std::max(count, 1.0), spread = square - shift * sum;
      summaries[c] = {count, pivots[c] + shift, spread < 0 ? 0 : spread};
    }
  }

  const Array& x_;
  const Threads& threads_;
  const double correction_, cells_;
  const Index part_size_, parts_;
  const bool shares_parts_;  // Whether the threads share the parts of an item, and not the items.
  std::optional<MaskReader> mask_;
};

}  // namespace

void plane_moments(const Call& call, const Threads& threads) {
  const Planes planes(call, threads);
  planes.for_each_item([&](Index item, const Summary* summaries, double*) {
    float* mean = static_cast<float*>(call.results[0].data) + item * planes.channels;
    float* variance = static_cast<float*>(call.results[1].data) + item * planes.channels;
    for (Index c = 0; c < planes.channels; ++c) {
      const double share = planes.of_variance(summaries[c].count);
      mean[c] = float(summaries[c].mean);
      variance[c] = share > 0 ? float(summaries[c].spread * share) : 0;
    }
  });
}

void plane_moment_gradient(const Call& call, const Threads& threads) {
  const Planes planes(call, threads);
  const Kernels& kernels = chosen_kernels();
  const Index channels = planes.channels, width = planes.width;
  planes.for_each_item([&](Index item, const Summary* summaries, double* slopes) {
    const float* of_mean = static_cast<const float*>(call.operands[0].data) + item * channels;
    const float* of_variance = static_cast<const float*>(call.operands[1].data) + item * channels;
    double* const offsets = slopes + width;
    for (Index c = 0; c < channels; ++c) {
      const double share = planes.of_variance(summaries[c].count);
      slopes[c] = share > 0 ? 2 * share * of_variance[c] : 0;
      offsets[c] =
          of_mean[c] / summaries[c].count - (slopes[c] ? slopes[c] * summaries[c].mean : 0);
    }
    for (Index i = channels; i < width; ++i) {
      slopes[i] = slopes[i - channels], offsets[i] = offsets[i - channels];
    }
    planes.for_each_part(
        item, [&](Index, Index first, const float* x, const std::uint8_t* kept, Index count) {
          float* const gradient = static_cast<float*>(call.results[0].data) + first;
          const Index rows = quotient(count, width);
          kernels.apply_lines(x, rows, width, slopes, offsets, gradient);
          for (Index at = rows * width, i = 0; at < count; ++at, ++i) {
            gradient[at] = float(slopes[i] ? slopes[i] * x[at] + offsets[i] : offsets[i]);
          }
          if (kept) kernels.keep(kept, count, gradient);
        });
  });
}

}  // namespace jaxpool::filters
