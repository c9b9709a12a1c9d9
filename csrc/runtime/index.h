// Positions and sizes, and their arithmetic.
#pragma once

#include <cstdint>

namespace jaxpool {

using Index = std::int64_t;

// Both divisions are for a numerator that is not negative. Older processors take several times as
// long to divide 64 bits as 32.
constexpr Index quotient(Index numerator, Index denominator) {
  if (denominator == 1) return numerator;
  if ((numerator | denominator) >> 32 != 0) return numerator / denominator;
  return std::uint32_t(numerator) / std::uint32_t(denominator);
}

constexpr Index ceil_div(Index numerator, Index denominator) {
  return quotient(numerator + denominator - 1, denominator);
}

constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

constexpr bool is_power_of_two(Index value) { return value > 0 && (value & (value - 1)) == 0; }

struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  bool holds(Index position) const { return begin <= position && position < end; }
  bool operator==(Range other) const { return begin == other.begin && end == other.end; }
};

}  // namespace jaxpool
