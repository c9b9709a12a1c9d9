// The memory that one thread reuses from tile to tile.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <utility>

#include "runtime/buffer.h"
#include "windows/program.h"

namespace jaxpool::windows {

class Workspace {
 public:
  // The uses of the buffers. Stages alternate between two for values and two for codes.
  enum Use {
    kValues,
    kCodes = kValues + 2,
    kOperandCopy = kCodes + 2,
    kSecondOperandCopy,
    kResultMask,
    kSuffixes,
    kDigits,
    kZeroPoints,
    kDivisors,
    kUses
  };

  template <class T>
  T* hold(int use, Index count) {
    return buffers_[use].hold<T>(count);
  }

  // Notes that a buffer now gets the `contents` that these numbers describe. Returns whether it has
  // them already, from an earlier tile of the same plan.
  using Contents = std::array<Index, 3 * kRank + 3>;
  bool already_holds(Use use, const Contents& contents) {
    return std::exchange(contents_[use], contents) == contents;
  }

  // The program for a tile. It stays valid until the next one is asked for.
  const Program& program(const Plan& plan, const Box& box, const Kernels& kernels);

  // Must be called between two plans. It also frees the buffers that an unusual call made large.
  void reset();

 private:
  // Writing programs takes as long as pooling a small array, and a model makes the same calls again
  // and again. So they are kept, under everything that they depend on beside the tile's shape.
  using Key = std::array<Index, 9 * kRank + 12>;
  struct Programs {
    std::vector<Program> list;
    std::size_t latest = 0;
  };
  static constexpr std::size_t kMostKnownBytes = 8 << 20;
  static Key key_of(const Plan& plan, const Kernels& kernels);
  void forget();

  Buffer buffers_[kUses];
  std::optional<Contents> contents_[kUses];
  std::map<Key, Programs> known_;
  Programs* current_ = nullptr;  // Those of the plan that is running.
  std::size_t known_bytes_ = 0;
};

// The start of a tile's part of `array`, such that `overreach` elements on both sides of that part
// can be read. At the two ends of the array, this takes a copy.
const std::uint8_t* readable(const Array& array, const Part& part, Index overreach,
                             Workspace::Use use, Workspace& workspace);

// In tile.cc: runs the program of one tile.
void pool_tile(const Plan& plan, Index tile, const Kernels& kernels, Workspace& workspace);

// In scatter.cc: runs one tile of Method::kScatter.
void scatter_tile(const Plan& plan, Index tile, const Kernels& kernels, Workspace& workspace);

}  // namespace jaxpool::windows
