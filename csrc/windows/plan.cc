#include "windows/plan.h"

#include <functional>

#include "windows/rolls.h"

namespace jaxpool::windows {
namespace {

// Each tap takes a shuffle for every two vectors of sources. The other way is to transpose all
// sources and targets, which costs about as much as the right-hand side.
bool should_shuffle(const Mapping& mapping) {
  constexpr double kTransposeCost = 12;
  const double sources = mapping.sources_per_target();
  return mapping.taps_per_target() * std::max(sources / 2, 1.0) <= kTransposeCost + 2 * sources;
}

// Bytes can be fetched only from neighbours, or from every second one. Those that would need any
// other shuffle, or a transpose, become floats.
bool keeps_bytes(const Axis& width, Index channels) {
  if (channels >= kManyChannels) return true;
  const bool has_fetch = !width.bins && (width.stride == 1 || (width.stride == 2 && channels == 1));
  return has_fetch && should_shuffle({width}) && (width.out > 1 || width.is_identity());
}

Reduction choose_reduction(const Call& call, Index channels) {
  const Type type = call.operands[0].type;
  // There is no default, so the compiler points here when an operation is added.
  switch (call.operation) {
    case Operation::kWindowSum:
    case Operation::kWindowSpread:
    case Operation::kQuantizedMean:
      return is_float(type) ? Reduction::kSum : Reduction::kIntegerSum;
    case Operation::kWindowMax:
      return is_byte(type) && keeps_bytes(call.axes[kWidth], channels) ? Reduction::kByteMax
                                                                       : Reduction::kMax;
    case Operation::kWindowArgmax:
      return Reduction::kArgmax;
    case Operation::kPut:
    case Operation::kPlace:
    case Operation::kPlaceTranspose:
      return Reduction::kRoute;
  }
  refuse("unknown operation");
}

std::uint32_t choose_flip(const Call& call, Reduction reduction) {
  const bool is_min = call.order == Order::kMin;
  if (reduction == Reduction::kByteMax) {
    return (is_min ? 0xff : 0) ^ (call.operands[0].type == Type::kInt8 ? 0x80 : 0);
  }
  const bool selects = reduction == Reduction::kMax || reduction == Reduction::kArgmax;
  return selects && is_min ? 0x80000000 : 0;
}

Divisor simplified_divisor(const Call& call) {
  const bool divides = call.operation == Operation::kWindowSum ||
                       call.operation == Operation::kWindowSpread ||
                       call.operation == Operation::kQuantizedMean;
  if (!divides) return {};
  if (call.divisor.kind == Divisor::kFixed || call.divisor.follows_mask()) return call.divisor;
  const bool padded = call.divisor.kind == Divisor::kPadded;
  for (const Axis& axis : call.axes) {
    if (!axis.keeps_within(axis.counted(padded))) return call.divisor;
  }
  return {Divisor::kFixed, call.cells()};
}

bool should_divide_first(const Plan& plan) {
  if (plan.call.operation != Operation::kWindowSpread) return false;
  if (plan.divisor.kind != Divisor::kFixed) return true;
  // Divisions are slow, so they are done where the elements are fewer.
  double windows_per_cell = 1;
  for (const Mapping& mapping : plan.mappings) windows_per_cell *= mapping.sources_per_target();
  return !is_power_of_two(plan.divisor.value) && windows_per_cell < 0.5;
}

// A scan combines each source twice and each target once, and has more to keep track of.
bool should_scan(const Mapping& mapping) {
  constexpr double kScanOverhead = 8;  // In taps.
  return mapping.taps_per_target() > 2 * mapping.sources_per_target() + kScanOverhead;
}

// Whether one pass over all taps of the height and the width beats a pass for each.
bool should_fuse(const Plan& plan) {
  constexpr double kPassCost = 2;  // Storing a result between two passes, in taps.
  constexpr double kMostTaps = 32;
  const Mapping &height = plan.mappings[kHeight], &width = plan.mappings[kWidth];
  if (plan.channels < kManyChannels || height.axis.is_identity() || width.axis.is_identity()) {
    return false;
  }
  const double separate = (height.taps_per_target() + kPassCost) * width.sources_per_target() +
                          width.taps_per_target() + kPassCost;
  const double fused = height.taps_per_target() * width.taps_per_target();
  return fused <= std::min(separate, kMostTaps) && !should_scan(height) && !should_scan(width);
}

bool folds_stretches(const Plan& plan, const Axis& width) {
  const bool commutes = plan.reduction != Reduction::kArgmax && !plan.call.backward();
  return commutes && plan.channels == 1 && width.is_whole() && width.size >= kStrands;
}

Pass pass_along(const Plan& plan, int axis) {
  const Mapping& mapping = plan.mappings[axis];
  const bool scans = should_scan(mapping) && plan.reduction != Reduction::kRoute;
  Pass pass = {scans ? Method::kScan : Method::kDirect, 1u << axis};
  if (axis != kWidth || plan.channels >= kManyChannels) return pass;
  if (folds_stretches(plan, mapping.axis)) return {Method::kStretches, pass.axes};
  if (should_shuffle(mapping)) return {Method::kShuffled, pass.axes};
  pass.transposed = true;
  return pass;
}

// Whether each cell should ask its windows for their winners, a vector at a time. The other way is
// for each window to add to one cell.
bool should_route(const Plan& plan) {
  constexpr double kMostRoutedTaps =
      28;  // Asking this many takes as long as a vector of scalar additions.
  const Call& call = plan.call;
  if (call.operation != Operation::kPut || call.operands[1].type != Type::kUint8) return false;
  // Between passes a cell keeps one winner for all its windows. That holds only for extremes.
  if (plan.pass_count > 1 && !call.of_extremes) return false;
  double taps = 0;
  for (const Mapping& mapping : plan.mappings) {
    if (mapping.axis.bins) return false;
    taps += mapping.taps_per_target();
  }
  return taps <= kMostRoutedTaps &&
         std::none_of(plan.passes, plan.passes + plan.pass_count, std::mem_fn(&Pass::transposed));
}

void choose_passes(Plan& plan) {
  // A whole plane of one channel is a single stretch of memory.
  const Axis* axes = plan.call.axes;
  const Index cells = plan.call.cells();
  const Axis flat = {false, cells, 1, cells};
  if (std::all_of(axes, axes + kRank, std::mem_fn(&Axis::is_whole)) && plan.reads_values &&
      folds_stretches(plan, flat)) {
    plan.mappings[kDepth].axis = plan.mappings[kHeight].axis = {};
    plan.mappings[kWidth].axis = flat;
  }

  const bool rolls = should_roll(plan), fuses = rolls || should_fuse(plan);
  for (int axis = 0; axis < (fuses ? kHeight : kRank); ++axis) {
    if (plan.mappings[axis].axis.is_identity()) continue;
    plan.passes[plan.pass_count++] = pass_along(plan, axis);
  }
  if (fuses)
    plan.passes[plan.pass_count++] = {rolls ? Method::kRolled : Method::kDirect,
                                      1u << kHeight | 1u << kWidth};

  // Starting with the outermost axis streams through the operand, and leaves the fewest rows for
  // the costly pass along the width. Spreading a sum is that in reverse. Winners are found from the
  // innermost axis on, to break ties in row-major order, and so are routed back from the outermost.
  const Operation operation = plan.call.operation;
  if (operation == Operation::kWindowSpread || operation == Operation::kWindowArgmax) {
    std::reverse(plan.passes, plan.passes + plan.pass_count);
  }
  if (plan.reduction == Reduction::kRoute && !should_route(plan)) {
    plan.passes[0] = {Method::kScatter, (1u << kRank) - 1};
    plan.pass_count = 1;
  }
  // Windows of one cell still need a pass, which copies.
  if (plan.pass_count == 0) plan.passes[plan.pass_count++] = {};
}

// Whether the passes can serve the padding mode of an axis from their tables.
bool serves_mode(const Plan& plan, int a) {
  // The taps of a target on a border are listed one by one, and are added in one running sum.
  constexpr Index kMostTaps = 16, kLongestSpan = 32;
  // A tile that joins both ends of the width holds whole rows.
  constexpr Index kLongestCircularRow = 64 << 10;
  const Axis& axis = plan.call.axes[a];
  if (axis.mode == Mode::kZeros && plan.call.selects()) {
    // The numbers of taps are tabulated as floats.
    return plan.reduction != Reduction::kByteMax && plan.call.cells() < 1 << 24;
  }
  if (!axis.has_copies()) return true;
  for (int p = 0; p < plan.pass_count; ++p) {
    const Method method = plan.passes[p].method;
    if (plan.passes[p].pools(a) && (method == Method::kScan || method == Method::kScatter))
      return false;
  }
  if (a == kWidth && axis.mode == Mode::kCircular &&
      axis.size * plan.channels > kLongestCircularRow)
    return false;
  return axis.kernel <= kMostTaps && axis.span() <= kLongestSpan &&
         std::max(axis.low, axis.high) <= std::min(axis.size, axis.span());
}

}  // namespace

Plan::Plan(const Call& call)
    : call(call),
      batch(call.operands[0].shape.front()),
      channels(call.operands[0].shape.back()),
      reduction(choose_reduction(call, channels)),
      flip(choose_flip(call, reduction)),
      divisor(simplified_divisor(call)) {
  for (int a = 0; a < kRank; ++a) mappings[a] = {call.axes[a], call.backward()};
  reads_values = call.operands[0].type == lane_type(reduction) && flip == 0 &&
                 !call.operand_mask() && reduction != Reduction::kRoute;
  const bool has_wide_winners = call.results.size() > 1 && call.results[1].type != Type::kUint8;
  converts = has_wide_winners ||
             (call.results[0].type != lane_type(reduction) && reduction != Reduction::kByteMax);
  const Array* const mask = call.operand_mask();
  masks_pixels = mask && mask->shape.back() == 1 && channels >= 2 * kStrands && channels < 1 << 20;
  divides_first = should_divide_first(*this);
  choose_passes(*this);
  needs_padding =
      !(serves_mode(*this, kDepth) && serves_mode(*this, kHeight) && serves_mode(*this, kWidth));
  if (!needs_padding) choose_tiles(*this);
}

}  // namespace jaxpool::windows
