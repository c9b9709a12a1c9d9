// What the sums of a tile are divided by.
#include <cmath>

#include "windows/program.h"

namespace jaxpool::windows {
namespace {

// For each element of the tile's windows: how many of its taps are real, or also padding if
// `padded`, but at least `least`. A count is a product of one factor for each axis.
OwnedTable count_taps(const Plan& plan, const Box& box, bool padded, float least, Index margin) {
  const Axis* axes = plan.call.axes;
  const auto counts_all = [&](const Axis& axis) { return axis.counts_every_tap(padded); };
  if (std::all_of(axes, axes + kRank, counts_all))
    return OwnedTable::uniform(float(plan.call.cells()));

  const Range* windows = plan.call.backward() ? box.sources : box.targets;
  std::vector<float> factors[kRank];
  for (int a = 0; a < kRank; ++a) {
    const Axis& axis = axes[a];
    const Range counted = padded ? Range{-axis.low, axis.size + axis.high} : Range{0, axis.size};
    for (Index i = windows[a].begin; i < windows[a].end; ++i) {
      factors[a].push_back(float(axis.window(i, counted).count));
    }
  }
  const Index channels = box.channels.size(), row = windows[kWidth].size() * channels;
  const Index item = windows[kDepth].size() * windows[kHeight].size() * row;
  OwnedTable counts = {std::vector<float>(item * box.batch.size() + margin, 1), true};
  float* entry = counts.values.data();
  float previous = -1;
  for (float deep : factors[kDepth]) {
    for (float tall : factors[kHeight]) {
      if (deep * tall == previous) {
        entry = std::copy_n(entry - row, row, entry);
        continue;
      }
      previous = deep * tall;
      for (float wide : factors[kWidth]) {
        *entry = std::max(previous * wide, least);
        repeat_entries(entry, 1, channels);
        entry += channels;
      }
    }
  }
  repeat_entries(counts.values.data(), item, item * box.batch.size());
  return counts;
}

// Both parts are positive, so that an infinite sum gives an infinite mean, and not a NaN.
void split_reciprocal(Index divisor, Program& program) {
  const double exact = 1 / double(divisor);
  const float nearest = float(exact);
  program.reciprocal = nearest < exact ? nearest : std::nextafter(nearest, 0.0f);
  program.reciprocal_rest = float(exact - program.reciprocal);
}

// A quotient that is not a tie lies at least 1 / (2 * divisor) from one, and matters only up to
// 256. So a float32 division never rounds it onto a tie if the divisor is below kFloat32Limit, and
// a float64 division never does for any int32. Multiplying by the reciprocal errs twice as much,
// and may miss a tie, but an odd divisor has none.
void choose_quantized_division(const Plan& plan, Program& program) {
  constexpr Index kFloat32Limit = 1 << 15;
  program.reciprocal = 0;
  const bool is_fixed = plan.divisor.kind == Divisor::kFixed;
  const Index fixed = is_fixed ? plan.divisor.value : 1;
  if (plan.call.cells() >= kFloat32Limit || fixed <= -kFloat32Limit || fixed >= kFloat32Limit) {
    program.wide_divisor = fixed;
    if (is_fixed) program.divisors = OwnedTable::uniform(1);
  } else if (is_fixed && fixed > 0 && fixed < kFloat32Limit / 4 &&
             (fixed % 2 == 1 || is_power_of_two(fixed))) {
    program.reciprocal = 1 / float(fixed);
  }
}

}  // namespace

void repeat_entries(float* table, Index period, Index size) {
  for (Index filled = period; filled < size; filled *= 2) {
    std::copy_n(table, std::min(filled, size - filled), table + filled);
  }
}

void tabulate_divisors(const Plan& plan, const Box& box, Program& program) {
  const Divisor divisor = plan.divisor;
  if (divisor.follows_mask()) return;
  const bool is_quantized = plan.call.operation == Operation::kQuantizedMean;
  if (divisor.kind != Divisor::kFixed) {
    // A window with nothing to count has a sum of 0, which is divided by 1.
    program.divisors =
        count_taps(plan, box, divisor.kind == Divisor::kPadded, 1, program.table_margin);
  } else if (is_quantized || !is_power_of_two(divisor.value)) {
    program.divisors = OwnedTable::uniform(float(divisor.value));
    if (!is_quantized && divisor.value > 0 && divisor.value < 1 << 20)
      split_reciprocal(divisor.value, program);
  } else {
    program.reciprocal = 1 / float(divisor.value);
  }
  if (is_quantized) {
    program.real_counts = count_taps(plan, box, false, 0, program.table_margin);
    choose_quantized_division(plan, program);
  }
}

}  // namespace jaxpool::windows
