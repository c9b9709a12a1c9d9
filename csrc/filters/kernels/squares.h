// The moments of small square windows at stride 1, and their gradient, in one pass each.
#pragma once

#include "filters/kernels/moments.h"

namespace jaxpool::filters::JAXPOOL_ISA {

template <int kParts>
struct Parts {
  Doubles part[kParts];

  JAXPOOL_INLINE void add(const Parts& other) {
    JAXPOOL_UNROLL
    for (int p = 0; p < kParts; ++p) part[p] += other.part[p];
  }
};

// Where a stretch of windows starts: its plane, its row, and the element within that row.
struct Start {
  Index plane, row, element;

  JAXPOOL_INLINE Index in(Index rows, Index row_length) const {
    return (plane * rows + row) * row_length + element;
  }
};

// With many channels a kernel moves along a row of windows, and adds up their columns of cells.
// Otherwise it moves down a plane, and adds up their rows.
JAXPOOL_INLINE bool rolls_across(const Squares& job) { return job.channels >= 32; }

// Adds up `load(offset)` over the cells of each window. For each stretch of windows it calls
// `emitter(start, length)`, and hands the sums to the function that this returns.
template <int kSide, class Load, class Emitter>
JAXPOOL_INLINE void roll(const Squares& given, Load load, Emitter emitter) {
  using Sums = decltype(load(0));
  const Squares job = given;
  const bool across = rolls_across(job);
  const Index source_row = (job.columns + kSide - 1) * job.channels;
  const Index tap_step = across ? source_row : job.channels;
  const Index steps = (across ? job.columns : job.rows) + kSide - 1;
  const Index length = across ? job.channels : job.columns * job.channels;
  const Index parts = ceil_div(length, kLongestRoll), lines = across ? job.rows : 1;
  Sums* latest[kSide - 1];  // The oldest come first.
  JAXPOOL_UNROLL
  for (int i = 0; i < kSide - 1; ++i)
    latest[i] = reinterpret_cast<Sums*>(job.memory + (3 + 2 * i) * kLongestRoll);

  for (Index line = 0; line < job.planes * lines; ++line) {
    for (Index part = 0; part < parts; ++part) {
      const Index begin = quotient(length * part, parts),
                  run = quotient(length * (part + 1), parts) - begin;
      const Index plane = quotient(line, lines);
      const auto start_of = [&](Index step) {
        return across ? Start{plane, line - plane * lines, begin + step * job.channels}
                      : Start{plane, step, begin};
      };
      for (Index step = 0; step < steps; ++step) {
        const Index source = start_of(step).in(job.rows + kSide - 1, source_row);
        const bool is_whole = step >= kSide - 1;
        const auto emit = emitter(start_of(is_whole ? step - (kSide - 1) : 0), run);
        for (Index v = 0; v * kDoubleLanes < run; ++v) {
          // The last vector overlaps the one before.
          const Index t = std::min(v * kDoubleLanes, run - kDoubleLanes);
          Sums newest = load(source + t);
          JAXPOOL_UNROLL
          for (int tap = 1; tap < kSide; ++tap) newest.add(load(source + t + tap * tap_step));
          if (is_whole) {
            Sums total = latest[0][v];
            JAXPOOL_UNROLL
            for (int i = 1; i < kSide - 1; ++i) total.add(latest[i][v]);
            total.add(newest);
            emit(t, total);
          }
          latest[0][v] = newest;
        }
        JAXPOOL_UNROLL
        for (int i = 1; i < kSide - 1; ++i) std::swap(latest[i - 1], latest[i]);
      }
    }
  }
}

// The shares of a stretch of windows. They are worked out again only when they change.
class ShareTable {
 public:
  explicit ShareTable(const Squares& job) : job_(job) {}

  JAXPOOL_INLINE const double* of(Start start, Index run) {
    const double height = job_.heights[start.row], *const widths = job_.widths + start.element;
    // Within one pixel, all widths are the same.
    const bool is_same = widths == widths_ || (rolls_across(job_) && *widths == *widths_);
    if (height != height_ || run != run_ || !is_same) fill(height, widths, run);
    return job_.memory;
  }

  static JAXPOOL_INLINE Shares at(const double* table, Index t) {
    return {read<Doubles>(table + t), read<Doubles>(table + kLongestRoll + t),
            read<Doubles>(table + 2 * kLongestRoll + t)};
  }

 private:
  JAXPOOL_NOINLINE void fill(double height, const double* widths, Index run) {
    height_ = height, widths_ = widths, run_ = run;
    for (Index t = 0; t < run; t += kDoubleLanes) {
      const Doubles count = height * read<Doubles>(widths + t), freedom = count - job_.correction;
      write(job_.memory + t, count);
      write(job_.memory + kLongestRoll + t, 1 / count);
      write(job_.memory + 2 * kLongestRoll + t, 1 / freedom);
    }
  }

  const Squares& job_;
  double height_ = -1;
  const double* widths_ = job_.widths;
  Index run_ = 0;
};

template <int kSide>
void moments_of_squares(const Squares& job, const float* x, float* means, float* variances) {
  ShareTable tables(job);
  const auto load = [=](Index at) JAXPOOL_LAMBDA {
    const Doubles cell = load_as<double>(x + at);
    return Parts<2>{{cell, cell * cell}};
  };
  roll<kSide>(job, load, [&](Start start, Index run) JAXPOOL_LAMBDA {
    const Index at = start.in(job.rows, job.columns * job.channels);
    return [table = tables.of(start, run), mean = means + at, variance = variances + at](
               Index t, const Parts<2>& sums) JAXPOOL_LAMBDA {
      const Shares shares = ShareTable::at(table, t);
      const Doubles sum = sums.part[0], exact = sum * shares.of_mean;
      // About the mean's first 24 bits, the products that nearly cancel are exact.
      constexpr std::int64_t kLastBit = 1 << 29;
      const Doubles centre = Doubles((Vector<std::int64_t>(exact) + kLastBit / 2) & -kLastBit);
      const Doubles excess = sum - shares.count * centre;
      const Doubles spread = larger(Doubles{}, (sums.part[1] - centre * sum) - exact * excess);
      write(mean + t, to_floats(exact));
      write(variance + t, to_floats(spread * shares.of_variance));
    };
  });
}

// Writes the line of each window into framed planes, and zeros around them.
template <int kSide>
void lines_of_squares(const Squares& job, const float* x, const float* of_means,
                      const float* of_variances, double* slopes, double* offsets) {
  const Index rows = job.framed_rows(), row = job.framed_row(), inside = job.columns * job.channels;
  const Index corner = (kSide - 1) * (row + job.channels);
  for (double* lines : {slopes, offsets}) {
    Index cleared = 0;
    for (Index plane = 0; plane < job.planes; ++plane) {
      for (Index i = 0; i < job.rows; ++i) {
        const Index start = corner + Start{plane, i, 0}.in(rows, row);
        // This spills into a row that is written later.
        for (; cleared < start; cleared += kDoubleLanes) write(lines + cleared, Doubles{});
        cleared = start + inside;
      }
    }
    std::fill(lines + cleared, lines + job.planes * rows * row, 0.0);
  }

  ShareTable tables(job);
  const auto load = [=](Index at) JAXPOOL_LAMBDA { return Parts<1>{{load_as<double>(x + at)}}; };
  roll<kSide>(job, load, [&](Start start, Index run) JAXPOOL_LAMBDA {
    const Index at = start.in(job.rows, inside), framed = corner + start.in(rows, row);
    return [table = tables.of(start, run), of_mean = of_means + at, of_variance = of_variances + at,
            slope = slopes + framed,
            offset = offsets + framed](Index t, const Parts<1>& sums) JAXPOOL_LAMBDA {
      const Lines lines =
          Lines::of_windows(sums.part[0], ShareTable::at(table, t), load_as<double>(of_mean + t),
                            load_as<double>(of_variance + t));
      write(slope + t, lines.slope);
      write(offset + t, lines.offset);
    };
  });
}

template <int kSide>
void gradient_of_squares(const Squares& job, const float* of_mean, const float* of_variance,
                         double* slopes, double* offsets, const float* x, float* gradient) {
  lines_of_squares<kSide>(job, x, of_mean, of_variance, slopes, offsets);
  Squares cells = job;
  cells.rows += kSide - 1, cells.columns += kSide - 1;
  const auto load = [=](Index at) JAXPOOL_LAMBDA {
    return Parts<2>{{read<Doubles>(slopes + at), read<Doubles>(offsets + at)}};
  };
  roll<kSide>(cells, load, [&](Start start, Index) JAXPOOL_LAMBDA {
    const Index at = start.in(cells.rows, cells.columns * cells.channels);
    return [from = x + at, to = gradient + at](Index t, const Parts<2>& sums)
               JAXPOOL_LAMBDA { write(to + t, Lines{sums.part[0], sums.part[1]}.at(from + t)); };
  });
}

inline void roll_moments(const Squares& job, const float* x, float* mean, float* variance) {
  (job.kernel == 3 ? moments_of_squares<3> : moments_of_squares<5>)(job, x, mean, variance);
}

inline void roll_gradient(const Squares& job, const float* of_mean, const float* of_variance,
                          double* slopes, double* offsets, const float* x, float* gradient) {
  (job.kernel == 3 ? gradient_of_squares<3> : gradient_of_squares<5>)(job, of_mean, of_variance,
                                                                      slopes, offsets, x, gradient);
}

}  // namespace jaxpool::filters::JAXPOOL_ISA
