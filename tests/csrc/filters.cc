// Runs the filters' kernels on random calls, in arrays of exactly the right size, so that the
// sanitizers see any stray access. Every result is compared with a plain loop over the taps.
//
// Usage: harness FIRST_SEED TRIALS
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <stdexcept>
#include <thread>

#include "filters/call.h"
#include "runtime/instruction_set.h"
#include "windows/call.h"

namespace {

using namespace jaxpool;
using filters::Call;
using filters::Operation;
using Floats = std::vector<float>;

constexpr float kUnwritten = 12345;

// A tap that takes part: its number, the element that it reads (-1 for a zero), and its weight.
struct Tap {
  Index number, element;
  double weight;
};

struct Trial {
  std::mt19937 random;
  Call call;
  Index items, channels;
  Floats x, g, coefficients;
  std::vector<std::uint8_t> mask;
  std::vector<Index> mask_shape;
  std::vector<std::vector<Tap>> windows;

  Index between(Index low, Index high) { return low + Index(random() % (high - low + 1)); }

  Floats integers(Index count) {
    Floats values(count);
    for (float& value : values) value = float(between(-4, 4));
    return values;
  }

  // Sometimes adds a NaN, which must reach only the windows that hold it.
  void spoil(Floats& values) {
    if (between(0, 2) == 0) values[between(0, values.size() - 1)] = NAN;
  }

  std::vector<Index> shape(bool pooled) const {
    std::vector<Index> sizes = {items};
    for (const Axis& axis : call.axes) sizes.push_back(pooled ? axis.out : axis.size);
    sizes.push_back(channels);
    return sizes;
  }

  template <class T>
  Array array(Type type, std::vector<T>& values, bool pooled) const {
    return {type, values.data(), shape(pooled)};
  }

  // Folds a position into the axis one step at a time. -1 is a zero, and -2 nothing.
  Index cell(const Axis& axis, Index at) const {
    const Mode mode = axis.mode;
    if (0 <= at && at < axis.size) return at;
    if (mode == Mode::kNone || at >= axis.size + axis.high) return -2;
    if (mode == Mode::kZeros) return -1;
    if (mode == Mode::kReplicate || axis.size == 1) return at < 0 ? 0 : axis.size - 1;
    const Index border = mode == Mode::kSymmetric;
    while (at < 0 || at >= axis.size) {
      if (mode == Mode::kCircular) {
        at += at < 0 ? axis.size : -axis.size;
      } else {
        at = at < 0 ? -at - border : 2 * (axis.size - 1) + border - at;
      }
    }
    return at;
  }

  Trial(int seed, bool needs_mode) : random(seed) {
    items = between(1, 3);
    // Small squares at stride 1 have kernels of their own.
    const Index side = between(0, 3) ? 0 : 3 + 2 * between(0, 1), rank = side ? 2 : between(1, 3);
    channels = std::vector<Index>{1, 1, 3, 17, 35, 131}[between(0, side ? 5 : 3)];
    // Some inputs are long enough for several pieces.
    const bool is_long = !side && between(0, 24) == 0, is_whole = !is_long && between(0, 7) == 0;
    for (Index a = kRank - rank; a < kRank; ++a) {
      Axis& axis = call.axes[a];
      axis.kernel = rank == 1 && !is_long ? between(1, between(0, 9) ? 40 : 300) : between(1, 3);
      axis.stride = between(1, between(0, 3) ? 3 : 8);
      axis.dilation = between(0, 3) ? 1 : 2;
      if (side) axis.kernel = side, axis.stride = axis.dilation = 1;
      axis.low = between(0, axis.span());
      axis.high = between(0, axis.span());
      axis.size = std::max<Index>(axis.span() - axis.low - axis.high, 1) +
                  between(0, side && channels < 17 ? 20 : 12 / rank);
      if (is_long && a == kRank - rank) {
        items = 1, channels = 17, axis.stride = 9, axis.size += rank == 1 ? 4500 : 200;
      }
      axis.mode = Mode(between(needs_mode, 5));
      if (is_whole) axis = {false, axis.size, 1, axis.size};
      const Index room = axis.low + axis.size + axis.high - axis.span();
      axis.out = room / axis.stride + 1;
      if (between(0, 1) && axis.out * axis.stride < axis.low + axis.size) ++axis.out;
    }
    const Axis* axes = call.axes;
    x = integers(items * axes[0].size * axes[1].size * axes[2].size * channels);
    g = integers(items * axes[0].out * axes[1].out * axes[2].out * channels);
    coefficients = integers(axes[0].kernel + axes[1].kernel + axes[2].kernel);
    if (!needs_mode && between(0, 1)) {
      mask_shape = shape(false);
      if (between(0, 1)) mask_shape.front() = 1;
      if (between(0, 1)) mask_shape.back() = 1;
      mask.resize(Array{{}, {}, mask_shape}.elements());
      for (std::uint8_t& kept : mask) kept = between(0, 2) > 0;
      for (Index i = 0; i < Index(x.size()); ++i) x[i] = is_kept(i) ? x[i] : NAN;
    }
    for (Index i = 0; i < Index(g.size()); ++i) windows.push_back(taps_of(i));
  }

  bool is_kept(Index element) const {
    return mask.empty() ||
           mask[(mask_shape.back() == 1 ? element / channels : element) % mask.size()];
  }

  std::vector<Tap> taps_of(Index result) const {
    std::vector<Tap> taps;
    for (Index number = 0; number < call.cells(); ++number) {
      Index window = result / channels, tap = number, element = result % channels;
      Index step = channels, least = 0, column = Index(coefficients.size());
      double weight = 1;
      for (int a = kWidth; a >= 0; --a) {
        const Axis& axis = call.axes[a];
        const Index own = tap % axis.kernel;
        const Index at = cell(axis, axis.extent(window % axis.out).begin + own * axis.dilation);
        weight *= coefficients[(column -= axis.kernel) + own];
        element += at * step, least = std::min(least, at);
        step *= axis.size, window /= axis.out, tap /= axis.kernel;
      }
      element = least < 0 ? least : element + window * step;
      if (element == -1 || (element >= 0 && is_kept(element))) {
        taps.push_back({number, element, weight});
      }
    }
    return taps;
  }

  double value(const Tap& tap) const { return tap.element < 0 ? 0 : x[tap.element]; }

  Call with(Operation operation, std::vector<Array> operands, std::vector<Array> results) {
    if (!mask.empty()) call.mask = Array{Type::kUint8, mask.data(), mask_shape};
    call.operation = operation, call.operands = operands, call.results = results;
    return call;
  }
  Array cells(Floats& values) const { return array(Type::kFloat32, values, false); }
  Array pooled(Floats& values) const { return array(Type::kFloat32, values, true); }
};

void expect(double actual, double expected, const char* what) {
  if (std::isnan(actual) && std::isnan(expected)) return;
  if (!(std::abs(actual - expected) <= 1e-4 * (1 + std::abs(expected)))) {
    throw std::runtime_error(what);
  }
}

void expect_all(const Floats& actual, const std::vector<double>& expected, const char* what) {
  for (std::size_t i = 0; i < actual.size(); ++i) expect(actual[i], expected[i], what);
}

// A blur, or a sum with a padding mode, and its transpose.
void check_linear(Trial t, const Threads& threads, bool blurs) {
  Floats y(t.g.size(), kUnwritten), gradient(t.x.size(), kUnwritten);
  t.spoil(t.x), t.spoil(t.g);
  if (blurs) {
    const Array table = {Type::kFloat32, t.coefficients.data(), {1, Index(t.coefficients.size())}};
    run(t.with(Operation::kBlur, {t.cells(t.x), table}, {t.pooled(y)}), threads);
    run(t.with(Operation::kBlurTranspose, {t.pooled(t.g), table}, {t.cells(gradient)}), threads);
  } else {
    windows::Call sum;
    static_cast<Windowed&>(sum) = t.with({}, {t.cells(t.x)}, {t.pooled(y)});
    run(sum, threads);
    static_cast<Windowed&>(sum) = t.with({}, {t.pooled(t.g)}, {t.cells(gradient)});
    sum.operation = windows::Operation::kWindowSpread;
    run(sum, threads);
  }
  std::vector<double> sums(y.size()), spread(gradient.size());
  for (std::size_t i = 0; i < y.size(); ++i) {
    for (const Tap& tap : t.windows[i]) {
      sums[i] += (blurs ? tap.weight : 1) * t.value(tap);
      if (tap.element >= 0) spread[tap.element] += (blurs ? tap.weight : 1) * t.g[i];
    }
  }
  expect_all(y, sums, "a sum");
  expect_all(gradient, spread, "a transposed sum");
}

void check_median(Trial t, const Threads& threads) {
  const bool narrow = t.call.cells() <= UINT8_MAX;
  Floats y(t.g.size(), kUnwritten);
  std::vector<std::uint8_t> small(y.size());
  std::vector<std::uint16_t> large(y.size());
  const Array winners =
      narrow ? t.array(Type::kUint8, small, true) : t.array(Type::kUint16, large, true);
  run(t.with(Operation::kWindowMedian, {t.cells(t.x)}, {t.pooled(y), winners}), threads);
  for (std::size_t i = 0; i < y.size(); ++i) {
    std::vector<double> values;
    for (const Tap& tap : t.windows[i]) values.push_back(t.value(tap));
    std::sort(values.begin(), values.end());
    const double median = values.empty() ? 0 : values[(values.size() - 1) / 2];
    Index winner = narrow ? UINT8_MAX : UINT16_MAX;
    for (const Tap& tap : t.windows[i]) {
      if (t.value(tap) == median) winner = std::min(winner, tap.number);
    }
    expect(y[i], median, "a median");
    expect((narrow ? small[i] : large[i]) - double(winner), 0, "a median's winner");
  }
}

void check_moments(Trial t, const Threads& threads) {
  const double correction = t.call.correction = double(t.between(0, 1));
  Floats means(t.g.size(), kUnwritten), variances = means, gradient(t.x.size(), kUnwritten);
  t.spoil(t.x);
  Floats of_mean = t.integers(Index(t.g.size()));
  run(t.with(Operation::kWindowMoments, {t.cells(t.x)}, {t.pooled(means), t.pooled(variances)}),
      threads);
  run(t.with(Operation::kMomentGradient, {t.pooled(of_mean), t.pooled(t.g), t.cells(t.x)},
             {t.cells(gradient)}),
      threads);
  std::vector<double> slopes(gradient.size());
  for (std::size_t i = 0; i < means.size(); ++i) {
    const double count = double(t.windows[i].size());
    const double share = count > correction ? 1 / (count - correction) : 0;
    double mean = 0, variance = 0;
    for (const Tap& tap : t.windows[i]) mean += t.value(tap) / count;
    for (const Tap& tap : t.windows[i]) {
      const double deviation = t.value(tap) - mean;
      if (share > 0) variance += share * deviation * deviation;
      if (tap.element < 0) continue;
      slopes[tap.element] += of_mean[i] / count;
      // A cotangent of 0 adds nothing, even if the window holds a NaN.
      if (share * t.g[i] != 0) slopes[tap.element] += 2 * share * deviation * t.g[i];
    }
    expect(means[i], mean, "a mean");
    expect(variances[i], variance, "a variance");
  }
  expect_all(gradient, slopes, "the gradient of moments");
}

// An unknown operation must be refused, and so must a result that is too small.
void check_refusal(Trial t) {
  Floats y(t.g.size());
  const Call unknown = t.with(Operation(99), {t.cells(t.x)}, {t.pooled(y)});
  Call too_small = t.with(Operation::kWindowMedian, {t.cells(t.x)}, {t.pooled(y)});
  ++too_small.axes[kWidth].out;
  for (const Call& call : {unknown, too_small}) {
    try {
      run(call, {});
    } catch (const std::invalid_argument&) {
      continue;
    }
    throw std::runtime_error("a refusal");
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const int first = std::atoi(arguments[1]), trials = std::atoi(arguments[2]);
  const std::vector<const char*> sets = instruction_sets();
  std::vector<std::thread> helpers;
  const Threads threads = {2, [&](std::function<void()> task) { helpers.emplace_back(task); }};
  int failures = 0;
  for (int seed = first; seed < first + trials; ++seed) {
    use_instruction_set(sets[seed / 4 % sets.size()]);
    try {
      const Trial trial(seed, seed % 4 < 2);
      if (seed % 4 < 2) check_linear(trial, threads, seed % 4 == 0);
      if (seed % 4 == 1) check_refusal(trial);
      if (seed % 4 == 2) check_median(trial, threads);
      if (seed % 4 == 3) check_moments(trial, threads);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "seed %d on %s: %s is wrong\n", seed, instruction_set(), error.what());
      ++failures;
    }
    for (std::thread& helper : helpers) helper.join();
    helpers.clear();
  }
  return failures > 0;
}
