// The moments of whole planes, in one pass and without a copy.
#include <cmath>

#include "filters/call.h"
#include "filters/loops.h"

namespace jaxpool::filters {
namespace {

// Enough work for one task to be worth its set-up.
constexpr Index kTaskElements = 32 << 10;

// An item as rows of whole vectors and a short rest. A row holds one or more cells.
class Planes {
 public:
  Planes(const Array& x, double correction)
      : channels(x.shape.back()),
        cells(x.shape[1] * x.shape[2] * x.shape[3]),
        width(channels % kColumns ? kColumns * channels : channels),
        rows(cells * channels / width),
        of_variance(cells > correction ? 1 / (double(cells) - correction) : 0),
        x_(x) {}

  // Calls `visit(item, x, means, spreads)`. A spread is a sum of squared deviations.
  template <class Visit>
  void for_each_item(const Threads& threads, Visit visit) const {
    const Index items = x_.shape[0], size = cells * channels, group = ceil_div(kTaskElements, size);
    const auto task = [&](Index task) {
      std::vector<double> pivots(width), sums(width), squares(width);
      for (Index item = task * group; item < std::min(items, (task + 1) * group); ++item) {
        const float* x = static_cast<const float*>(x_.data) + item * size;
        // The sums are taken about the first cell, which removes any offset.
        for (Index i = 0; i < width; ++i) {
          pivots[i] = i >= channels ? pivots[i - channels] : std::isfinite(x[i]) ? x[i] : 0;
          sums[i] = squares[i] = 0;
        }
        chosen_kernels().add_columns(x, rows, width, pivots.data(), sums.data(), squares.data());
        for (Index i = 0; i < size - rows * width; ++i) {
          const double difference = x[rows * width + i] - pivots[i];
          sums[i] += difference, squares[i] += difference * difference;
        }
        for (Index c = 0; c < channels; ++c) {
          double sum = 0, square = 0;
          for (Index i = c; i < width; i += channels) sum += sums[i], square += squares[i];
          const double shift = sum / double(cells), spread = square - shift * sum;
          sums[c] = pivots[c] + shift, squares[c] = spread < 0 ? 0 : spread;
        }
        visit(item, x, sums.data(), squares.data());
      }
    };
    share_tasks(threads, useful_threads(4.0 * double(items * size)), ceil_div(items, group), task);
  }

  const Index channels, cells, width, rows;
  const double of_variance;

 private:
  const Array& x_;
};

}  // namespace

void plane_moments(const Call& call, const Threads& threads) {
  const Planes planes(call.operands[0], call.correction);
  planes.for_each_item(threads, [&](Index item, const float*, double* means, double* spreads) {
    float* mean = static_cast<float*>(call.results[0].data) + item * planes.channels;
    float* variance = static_cast<float*>(call.results[1].data) + item * planes.channels;
    for (Index c = 0; c < planes.channels; ++c) {
      mean[c] = float(means[c]);
      variance[c] = planes.of_variance > 0 ? float(spreads[c] * planes.of_variance) : 0;
    }
  });
}

void plane_moment_gradient(const Call& call, const Threads& threads) {
  const Planes planes(call.operands[2], call.correction);
  const Index channels = planes.channels, size = planes.cells * channels, width = planes.width;
  planes.for_each_item(threads, [&](Index item, const float* x, double* offsets, double* slopes) {
    const float* of_mean = static_cast<const float*>(call.operands[0].data) + item * channels;
    const float* of_variance = static_cast<const float*>(call.operands[1].data) + item * channels;
    for (Index c = 0; c < channels; ++c) {
      slopes[c] = 2 * planes.of_variance * of_variance[c];
      offsets[c] = of_mean[c] / double(planes.cells) - (slopes[c] ? slopes[c] * offsets[c] : 0);
    }
    for (Index i = channels; i < width; ++i) {
      slopes[i] = slopes[i - channels], offsets[i] = offsets[i - channels];
    }
    float* gradient = static_cast<float*>(call.results[0].data) + item * size;
    chosen_kernels().apply_lines(x, planes.rows, width, slopes, offsets, gradient);
    for (Index at = planes.rows * width, i = 0; at < size; ++at, ++i) {
      gradient[at] = float(slopes[i] ? slopes[i] * x[at] + offsets[i] : offsets[i]);
    }
  });
}

}  // namespace jaxpool::filters
