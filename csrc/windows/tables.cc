// The tables with an entry for each window of a tile, such as what its sum is divided by.
#include <cmath>

#include "windows/program.h"

namespace jaxpool::windows {
namespace {

// `along(a, i)` describes window `i` of an axis, and `join` makes an entry from three of those.
template <class Along, class Join>
OwnedTable tabulate(const Plan& plan, const Box& box, Index margin, Along along, Join join) {
  const Positions* windows = plan.call.backward() ? box.sources : box.targets;
  std::vector<decltype(along(0, 0))> parts[kRank];
  for (int a = 0; a < kRank; ++a) {
    for (Index i = 0; i < windows[a].size(); ++i) parts[a].push_back(along(a, windows[a][i]));
  }
  const Index channels = box.channels.size(), row = windows[kWidth].size() * channels;
  const Index item = windows[kDepth].size() * windows[kHeight].size() * row;
  OwnedTable table = {std::vector<float>(item * box.batch.size() + margin, 1), true};
  float* entry = table.values.data();
  for (const auto& deep : parts[kDepth]) {
    for (const auto& tall : parts[kHeight]) {
      if (&tall != parts[kHeight].data() && tall == (&tall)[-1]) {
        entry = std::copy_n(entry - row, row, entry);
        continue;
      }
      for (const auto& wide : parts[kWidth])
        entry = std::fill_n(entry, channels, join(deep, tall, wide));
    }
  }
  repeat_entries(table.values.data(), item, item * box.batch.size());
  return table;
}

// How many taps of each window are real, or also padding if `padded`, but at least `least`.
OwnedTable count_taps(const Plan& plan, const Box& box, bool padded, float least, Index margin) {
  const Axis* axes = plan.call.axes;
  const auto counts_all = [&](const Axis& axis) { return axis.keeps_within(axis.counted(padded)); };
  if (std::all_of(axes, axes + kRank, counts_all))
    return OwnedTable::uniform(float(plan.call.cells()));
  return tabulate(
      plan, box, margin,
      [&](int a, Index i) { return float(axes[a].window(i, axes[a].counted(padded)).count); },
      [=](float deep, float tall, float wide) { return std::max(deep * tall * wide, least); });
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

OwnedTable tabulate_zero_taps(const Plan& plan, const Box& box, Index margin) {
  static constexpr Index kNone = INT64_MAX;
  const Axis* axes = plan.call.axes;
  const Index codes[kRank] = {axes[kHeight].kernel * axes[kWidth].kernel, axes[kWidth].kernel, 1};
  // The first tap on a zero is the first along one axis, and tap 0 along the others.
  const auto along = [&](int a, Index i) {
    const Axis& axis = axes[a];
    if (axis.mode != Mode::kZeros) return kNone;
    if (axis.extent(i).begin < 0) return Index(0);
    const Taps taps = axis.window(i, {axis.size, axis.size + axis.high});
    return taps.count > 0 ? taps.skipped * codes[a] : kNone;
  };
  return tabulate(plan, box, margin, along, [](Index deep, Index tall, Index wide) {
    const Index tap = std::min({deep, tall, wide});
    return tap < kNone ? float(tap) : -1.0f;
  });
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
