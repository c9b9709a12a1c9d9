// The loops of the filters that are compiled once for each instruction set.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/axis.h"
#include "runtime/instruction_set.h"

namespace jaxpool::filters {

// Rows of sums. Element `t` of a row is `weights[j] * from[t * skip + j * step]`, summed over `j`.
struct Sums {
  Index taps = 1;
  Index step = 0;
  const float* weights = nullptr;  // Only for sums of floats. The others have weights of 1.
  Index length = 0;
  Index skip = 1;  // 1 or 2.
  Index rows = 1;
  Index row_step = 0;  // In `from`. The rows of the result lie side by side.
  bool adds = false;   // Whether the result is added to.
};

// Windows at stride 1 along the middle axis of an array of shape (outer, out + kernel - 1, inner).
struct Slide {
  Index outer, out, kernel;
  Index inner;  // At least kColumns.
};

// The ways to add up a T, or its square, as an E.
template <class T, class E>
struct Summer {
  void (*rows)(const Sums&, const T* from, E* to);
  void (*sliding)(const Slide&, const T* from, E* to);  // Null for weighted sums.
};

// A row of windows: the sums of their cells, and how many cells each has, as `factor * counts[t]`.
struct Totals {
  const double* sums;
  const double* counts;
  double factor;
  double correction;
  Index length;
};

// The number of doubles in the widest vector.
constexpr Index kColumns = kWidestVectorBytes / sizeof(double);

// A median compares *keys*: integers in the order of the values.
constexpr std::int32_t kAbsentKey = INT32_MIN;
constexpr std::int32_t kNanKey = INT32_MAX;

// Puts the lesser of two taps at `low`, and the greater at `high`.
struct Comparison {
  std::uint16_t low, high;
};

// Medians of windows, whose first taps lie at `starts` in `keys`. An empty one gives kAbsentKey.
struct Medians {
  const std::int32_t* keys;
  const Index* starts;  // The last is repeated, to fill the widest vector.
  Index count;
  const std::vector<Index>& taps;  // The distance of each from the first.
  // They bring the median to the middle. If there are none, it is found by counting.
  const std::vector<Comparison>& comparisons;
  bool any_absent;
  std::int32_t* work;  // Two of the widest vectors for each tap.
  std::int32_t* medians;
  std::int32_t* winners;  // May be null. An empty window's is -1.
};

// Each may read a whole vector past the end of what it needs, unless that is a cotangent.
struct Kernels {
  Summer<float, float> weigh;
  Summer<float, double> add_floats, add_squares;
  Summer<double, double> add_doubles;
  void (*moments)(const Totals&, const double* squares, float* mean, float* variance);
  // A window adds `slope * x + offset` to the gradient by each of its cells `x`.
  void (*moment_lines)(const Totals&, const float* of_mean, const float* of_variance, double* slope,
                       double* offset);
  // In these two, each column of `x` has its own line or pivot. They stay within their arrays if
  // `width` is a multiple of kColumns.
  void (*apply_lines)(const float* x, Index rows, Index width, const double* slope,
                      const double* offset, float* gradient);
  void (*add_columns)(const float* x, Index rows, Index width, const double* pivots, double* sums,
                      double* squares);
  void (*medians)(const Medians&);
};

JAXPOOL_KERNELS_FOR_EACH_SET

}  // namespace jaxpool::filters
