// What the vector kernels are given to do, in terms that hold for every instruction set.
//
// A *stage* is one call of a vector kernel on one tile. It carries out a pass, or prepares for one
// by copying, converting or transposing. All the geometry is worked out beforehand, into lists of
// offsets, so the kernels are short loops that know nothing of windows. Offsets count elements.
#pragma once

#include <memory>
#include <vector>

#include "runtime/instruction_set.h"
#include "windows/call.h"

namespace jaxpool::windows {

// How the taps of a window are combined. reductions.h defines each. A *state* is a partial result:
// a value, and for the last three a *code*, which is a winner or a part of one.
enum class Reduction { kSum, kIntegerSum, kMax, kByteMax, kArgmax, kRoute, kRouteOnward };

// The dtype of a reduction's values.
constexpr Type lane_type(Reduction reduction) {
  return reduction == Reduction::kByteMax      ? Type::kUint8
         : reduction == Reduction::kIntegerSum ? Type::kInt32
                                               : Type::kFloat32;
}

// The most vectors that a kernel works on at once.
constexpr int kBlock = 4;

// A stretch of memory is added up in this many interleaved sums on every instruction set.
constexpr int kStrands = kWidestVectorBytes / sizeof(float);

// The arrays that a tile reads from memory, or writes to it.
enum Stream { kOperandStream, kResultStream, kWinnerStream, kStreams };

// Processors do not fetch memory early enough by themselves, and not at all while they work on
// scratch. So each job also fetches a part of what the next tile needs: `lines` lines of the cache
// at each of its steps, from `offset` bytes into the tile on.
struct Prefetch {
  Index offset = 0;
  std::int32_t lines = 0;
  Stream stream = kOperandStream;
};

// A *run* is a number of elements that are neighbours in memory. A job makes one run of results.
// Its taps are runs of the same length, in `rows` rows of `count`.
struct Job {
  Index source = 0;  // Of the first tap.
  Index target = 0;
  Index dense = 0;  // What `target` would be if the tile had no gaps. Tables are read there.
  Index run = 0;
  std::int32_t rows = 1;
  std::int32_t count = 1;
  std::uint32_t code = 0;  // Of the first tap.
  // Where padding copies cells, the rows or the taps of a row are not evenly spaced. Each of these
  // then names one of the stage's `lists`, and is otherwise -1.
  std::int32_t row_list = -1;
  std::int32_t tap_list = -1;
  // Where all its taps start in the stage's `taps`, which is all that a kernel reads.
  std::int32_t first_tap = 0;

  // A *strip* is a job whose run is one block of 1, 2 or kBlock vectors, and which is repeated at
  // even steps. Its last vector may overlap the one before, so as to end with the run.
  std::int32_t repeats = 1;
  Index source_step = 0;
  Index target_step = 0;
  Index dense_step = 0;

  Prefetch prefetch = {};
};

// One tap of a job. Its offset and its code count from the job's own.
struct Tap {
  Index offset;
  std::uint32_t code;
};

// How offsets and codes change from one tap of a job to the next, and from one row to the next.
struct Steps {
  Index tap = 0;
  Index row = 0;
  std::uint32_t tap_code = 0;
  std::uint32_t row_code = 0;
  std::uint32_t codes_per_tap = 1;  // How many winners share a tap along the axis that is pooled.
};

// How a kernel of Method::kShuffled fills a vector.
enum class Fetch {
  kEvery1,   // From neighbouring elements.
  kEvery2,   // From every second one.
  kEvery4,   // From every fourth.
  kWithin1,  // From anywhere within one vector's length.
  kWithin2,  // From anywhere within two.
};

// A recipe for pooling along a row, or along a group of short rows that follow each other.
//
// Each vector of results is a *column*, and is combined from several *picks*. A pick is a vector
// that is fetched from some offset, and of which only some lanes count.
struct Shuffles {
  struct Column {
    Index source;  // Added to the offsets of its picks, so that columns can share them.
    std::int32_t first_pick;
    std::int32_t picks;
  };
  // Each pick has one vector for each of these in `vectors`.
  enum Field { kCounts, kIndices, kCodes, kFields };

  Fetch fetch;
  int vector_bytes;
  Index group;  // The number of rows.
  std::vector<Column> columns;
  std::vector<Index> offsets;
  std::vector<std::uint32_t> vectors;
};

// The windows along the axis of Method::kScan, counted from the start of the tile.
struct Scan {
  std::vector<Taps> taps;
  Index step = 1;    // Between the taps of one window, in cells.
  Index period = 1;  // As in `Mapping`.
  Index source_pitch = 0;
  Index target_pitch = 0;
  Index dense_pitch = 0;
  std::uint32_t tap_code = 0;
  Index longest = 0;  // The most taps that a window has.
};

// Method::kRolled moves vectors along one axis of square windows. It folds each *line* of taps
// along the other axis once, and folds a result from the latest lines.
struct Rolls {
  static constexpr int kLongestSide = 9;
  // No run is shorter, so only the widest vectors are ever stored in part.
  static constexpr int kShortestRun = 8;
  // Jobs come in groups of this many, which share their `Line`.
  static constexpr int kJobs = 2;

  // The taps of a line, for each lane of a vector.
  struct Line {
    enum Kind {
      kInside,   // Every lane of every tap counts once.
      kBorder,   // The lanes count as often as `weights` says.
      kWrapped,  // The lanes with a weight of 0 are read at `wrapped` instead.
    };
    Kind kind = kInside;
    Index offsets[kLongestSide] = {};
    Index wrapped[kLongestSide] = {};
    float weights[kLongestSide][kStrands] = {};
    std::int32_t counts[kLongestSide][kStrands] = {};  // All bits are set unless the weight is 0.
  };

  // A step takes as many lines as the stride, and then makes a result.
  struct Step {
    Index offsets[2];  // Each may be kAbsent.
    // Where the weights of the result's lines start, or else one of the two values below.
    std::int32_t weights;
  };
  static constexpr std::int32_t kAllOnce = -1;
  static constexpr std::int32_t kNoResult = -2;  // For the first steps, which have too few lines.

  // Whether what is absent from a step, or does not count in a line, is a zero of the padding.
  bool steps_meet_zeros = false, lines_meet_zeros = false;
  std::vector<Line> lines;  // A job's `code` names its own.
  std::vector<Step> steps;
  std::vector<float> weights;
};

struct Stage;
struct Arrays;
using Kernel = void(const Stage& stage, const Arrays& arrays);

struct Stage {
  Kernel* kernel = nullptr;
  std::vector<Job> jobs;
  Steps steps;
  std::vector<std::vector<Tap>> lists;
  std::vector<Tap> taps;
  std::shared_ptr<const Shuffles> shuffles;
  Scan scan;
  Rolls rolls;

  // By how many elements the kernel may read outside the runs, before and after them.
  Index overreach = 0;
  bool reads_codes = false;    // Whether the stage before it has stored codes.
  bool divides = false;        // Whether it applies the divisors.
  bool finishes = false;       // Whether it applies the rest of `Finish`.
  bool writes_result = false;  // And not scratch.
};

// A float for each element of a tile. If they are all the same, only one vector of them is stored.
struct Table {
  const float* values = nullptr;
  Index varies = 0;  // All bits are set if they differ.

  const float* at(Index dense) const { return values + (dense & varies); }
};

// What turns a state into a result. Each field does nothing unless it is set.
struct Finish {
  Table divisors;
  float reciprocal = 1;  // Without `divisors`, sums are multiplied by this.
  // If set, `reciprocal` is only a first part of the reciprocal of `divisors`, and this the rest.
  float reciprocal_rest = 0;
  // For an extreme whose padding holds zeros: each window's first tap on a zero, or -1 if it has
  // none.
  const float* zero_taps = nullptr;
  std::uint32_t flip = 0;
  const std::uint8_t* mask = nullptr;  // The result is 0 where this is false.
  bool zero_without_winner = false;
  bool byte_winners = false;  // Whether codes are stored as winners of one byte.

  bool does_nothing() const {
    return !divisors.values && reciprocal == 1 && !zero_taps && !flip && !mask &&
           !zero_without_winner;
  }
};

// The operands of a quantized mean, beside the sums.
struct Quantization {
  Table real_counts;
  Table divisors;
  Table zero_points;
  float reciprocal = 0;  // If set, it stands in for `divisors`.
  // If set, it multiplies `divisors`, and the division takes place in float64.
  Index wide_divisor = 0;
};

// The memory that a stage works on. Values and codes lie at the same offsets in their arrays.
struct Arrays {
  const void* source_values = nullptr;
  const void* source_codes = nullptr;
  const std::uint8_t* source_mask = nullptr;
  // If set, the mask has a byte for each pixel, and this is 2**64 / channels, rounded up.
  std::uint64_t pixels_per_element = 0;
  std::uint32_t source_flip = 0;
  void* target_values = nullptr;
  void* target_codes = nullptr;
  std::uintptr_t next_tile[kStreams] = {};  // Where its part of each stream starts.
  // How many bytes further on the next tile has this stage's source and target. It is 0 for
  // scratch.
  Index source_ahead = 0, target_ahead = 0;
  Type winner_type = Type::kOther;
  Finish finish;
  Quantization quantization;
  void* suffixes = nullptr;  // Room for kBlock vectors of states, for each tap of a scan.
};

// What a stage reads.
enum class Input {
  kOperand,  // The call's operand, which has to be converted, inverted or masked.
  kValues,   // Values of the reduction's own dtype, without codes.
  kStates,   // What an earlier stage has stored.
};

// The kernels of one instruction set. Asking for one that does not exist throws std::logic_error.
struct Kernels {
  int vector_bytes;
  Kernel* (*direct)(Reduction reduction, Input input, Type operand_type);
  Kernel* (*shuffled)(Reduction reduction, Input input, Fetch fetch);
  Kernel* (*scan)(Reduction reduction, Input input);
  Kernel* (*rolled)(Reduction reduction, Index side, Index stride);
  Kernel* (*stretches)(Reduction reduction);
  // Turns finished states into results of another dtype. Integer sums become quantized means.
  Kernel* (*convert)(Reduction reduction, Type result_type);
  // Transposes matrices of 32-bit elements. Each job is one, of `rows` runs.
  Kernel* transpose;
  // Writes `copies` of each of `count` elements, whose `size` is 1 or 4 bytes, into runs that are
  // `pitch` elements apart. It may spill by one vector.
  void (*repeat_elements)(std::uint8_t* to, const std::uint8_t* from, Index count, Index size,
                          Index copies, Index pitch);
};

JAXPOOL_KERNELS_FOR_EACH_SET

}  // namespace jaxpool::windows
