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

// The transpose of a pass along the middle axis of (outer, windows, inner). Each of the `cells`
// gets the sum of the rows of its windows.
struct Spread {
  Index outer;
  Index inner;  // At least kWidestLanes.
  Index windows, cells;
  const Taps* taps;      // For each cell.
  Index step, tap_step;  // As in `Mapping`.
  const float* weights;  // For each tap of a window, and only for sums of floats.
};

// The ways to add up a T, or its square, as an E.
template <class T, class E>
struct Summer {
  void (*rows)(const Sums&, const T* from, E* to);
  void (*sliding)(const Slide&, const T* from, E* to);  // Null for weighted sums.
  void (*spread)(const Spread&, const T* from, E* to);  // Null unless T is E.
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

constexpr Index kWidestLanes = kWidestVectorBytes / sizeof(float);

// Square windows of 3 or 5 cells a side at stride 1, on dense planes without padding. Each has more
// cells than the correction, and at least one. A kernel *rolls* over them: it adds up each line of
// a window once, and keeps the latest sums.
struct Squares {
  Index kernel;
  Index planes, rows, columns;  // Of the windows.
  Index channels;               // `columns * channels` is at least kColumns.
  // How many cells the windows of each row have along the height, and those of each element of a
  // row along the width.
  const double *heights, *widths;
  double correction;
  double* memory;  // For `(2 * kernel + 1) * kLongestRoll` numbers.

  // The windows of a plane within a frame, such that every cell has a whole square of them.
  Index framed_rows() const { return rows + 2 * (kernel - 1); }
  Index framed_row() const { return (columns + 2 * (kernel - 1)) * channels; }
};

// So many elements roll side by side, and their latest sums stay in the first-level cache.
constexpr Index kLongestRoll = 128;

// One channel's cells in whole planes: the sum of their differences from a pivot, the sum of the
// squares of those, and their number. Each has an entry for each column of `add_columns`.
struct Columns {
  const double* pivots;
  double *sums, *squares, *counts;
};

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
  // `kept` may be null, and then nothing is counted.
  void (*add_columns)(const float* x, const std::uint8_t* kept, Index rows, Index width,
                      const Columns&);
  void (*roll_moments)(const Squares&, const float* x, float* mean, float* variance);
  // `slopes` and `offsets` are scratch, for framed planes.
  void (*roll_gradient)(const Squares&, const float* of_mean, const float* of_variance,
                        double* slopes, double* offsets, const float* x, float* gradient);
  // Zeroes the elements whose byte is 0, and stays within its arrays.
  void (*keep)(const std::uint8_t* kept, Index count, float* x);
  void (*medians)(const Medians&);
};

JAXPOOL_KERNELS_FOR_EACH_SET

}  // namespace jaxpool::filters
