// How a call is computed: in which passes, and in tiles of which size.
//
// A *pass* pools one or two axes, and hands its result to the next. A *tile* is a box of the result
// that one thread takes through all the passes, so that what lies between them stays in the cache.
//
// The passes depend on the windows, the channels and the dtype. The threads, the batch and the
// instruction set have no say, so none of them can change how a result is rounded.
#pragma once

#include "windows/call.h"
#include "windows/copies.h"
#include "windows/stage.h"

namespace jaxpool::windows {

// Pixels of fewer channels than this leave too much of a vector empty, so they are pooled with the
// vectors along the width.
constexpr Index kManyChannels = 12;

enum class Method {
  kDirect,     // Visits every tap, with the vectors along the axes that follow the pooled ones.
  kScan,       // The same for long windows that overlap, at a cost that does not grow with them.
  kShuffled,   // For few channels: the vectors lie along the width, and their lanes are shuffled.
  kRolled,     // For small square windows: it keeps the latest lines of a window in registers.
  kStretches,  // For one channel, and one window that is the whole width.
  kScatter,    // Moves single elements to or from the places that winners or indices name.
};

struct Pass {
  Method method = Method::kDirect;
  unsigned axes = 0;  // One bit for each axis that is pooled.
  // Whether the rows are transposed before and after, which turns few channels into many.
  bool transposed = false;

  bool pools(int axis) const { return (axes >> axis) & 1; }
};

// The part of the result that a tile writes, and the part of the operand that it reads.
struct Box {
  Range batch;
  Positions sources[kRank];
  Positions targets[kRank];
  Range channels;
};

struct TileSize {
  Index batch = 1;
  Index targets[kRank] = {};
  Index channels = 1;
};

struct Plan {
  // `call` must be checked, must not be empty, and must outlive the plan.
  explicit Plan(const Call& call);

  Box box(Index tile) const;
  bool scatters() const { return passes[0].method == Method::kScatter; }
  bool uses(Method method) const {
    return std::any_of(passes, passes + pass_count,
                       [=](const Pass& pass) { return pass.method == method; });
  }
  bool has_codes() const {
    return reduction == Reduction::kArgmax || reduction == Reduction::kRoute;
  }
  Index lane_bytes() const { return reduction == Reduction::kByteMax ? 1 : 4; }

  const Call& call;
  Mapping mappings[kRank];
  Index batch;
  Index channels;

  Reduction reduction;
  // The bits that are inverted in each value on the way in and out. Every extreme then becomes a
  // maximum, and int8 is ordered like uint8.
  std::uint32_t flip;
  // Whether the operand is what the vectors hold, with nothing to convert, invert or mask.
  bool reads_values;
  // Whether the operand's mask is read once for each pixel, and not copied to all its channels.
  bool masks_pixels;
  // Whether the results have to be converted, by a stage of their own.
  bool converts;

  // The call's divisor, as a fixed one if every window has the same.
  Divisor divisor;
  // Going backward, whether each window is divided before it is spread, and not each cell after.
  bool divides_first;

  Pass passes[kRank];
  int pass_count = 0;

  // Whether the passes cannot serve the padding modes, so that the padding has to be written out.
  // The fields below are then not set.
  bool needs_padding;

  TileSize tile_size;
  Index tile_count;
  Index useful_threads;
};

// In tiling.cc: sets the last three fields of a plan from the others.
void choose_tiles(Plan& plan);

}  // namespace jaxpool::windows
