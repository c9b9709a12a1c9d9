// The vector kernels that add cells to the running sums, moments or maxima of their segments.
#pragma once

#include "simd/vectors.h"

namespace jaxpool::regions::JAXPOOL_ISA {
namespace {

enum class Join { kSum, kMoments, kMax, kMaxAndWinner };

// Joins N channels of a cell, from `from` on, to the elements of `running` from `at` on. A vector
// is never stored in part, since the next cell of the segment would have to wait to load it.
template <Join kJoin, int N, class T>
JAXPOOL_INLINE void join(const T* from, const T* end, std::int32_t cell, const Running& running,
                         Index at) {
  using Narrow = Vector<float, N>;
  Narrow value;
  if constexpr (std::is_same_v<T, float>) {
    std::memcpy(&value, from, sizeof(value));
  } else {
    const Floats all = load_before<float>(from, end);
    std::memcpy(&value, &all, sizeof(value));
  }
  if constexpr (kJoin <= Join::kMoments) {
    using Doubles = Vector<double, N>;
    Doubles term = __builtin_convertvector(value, Doubles);
    if constexpr (kJoin == Join::kMoments) {
      Narrow pivot;
      std::memcpy(&pivot, running.y + at, sizeof(pivot));
      term -= __builtin_convertvector(pivot, Doubles);
      write(running.squares + at, read<Doubles>(running.squares + at) + term * term);
    }
    write(running.sums + at, read<Doubles>(running.sums + at) + term);
  } else {
    value = running.negates ? -value : value;
    // The last NaN wins, or else the first of the largest values.
    Narrow best;
    std::memcpy(&best, running.y + at, sizeof(best));
    if constexpr (kJoin == Join::kMaxAndWinner) {
      Vector<std::int32_t, N> winner;
      std::memcpy(&winner, running.winners + at, sizeof(winner));
      winner = value > best ? cell + decltype(winner){} : winner;
      winner = value != value ? cell + decltype(winner){} : winner;
      std::memcpy(running.winners + at, &winner, sizeof(winner));
    }
    best = value > best ? value : best;
    best = value != value ? value : best;
    std::memcpy(running.y + at, &best, sizeof(best));
  }
}

template <Join kJoin, class T>
void add_members(const Array& array, const Members& members, const Running& given) {
  // A vector of sums takes twice the bytes of its floats.
  constexpr int kWidest = kJoin <= Join::kMoments ? kLanes / 2 : kLanes;
  constexpr Index kAhead = 8;
  const Running running = given;
  const Index channels = running.channels;
  const T* x = static_cast<const T*>(array.data) + members.origin * channels;
  const T* end = x + array.shape[1] * channels;
  for (Index i = 0; i < members.size; ++i) {
    if (channels >= kLanes && i + kAhead < members.size) {
      const Index later = members.rows[i + kAhead] * channels,
                  bytes = std::min<Index>(channels, 128) * 4;
      prefetch(x, members.cells[i + kAhead] * channels * sizeof(T), bytes * sizeof(T) / 4);
      if (kJoin != Join::kSum) prefetch(running.y, later * 4, bytes);
      if (kJoin <= Join::kMoments) prefetch(running.sums, later * 8, 2 * bytes);
      if (kJoin == Join::kMoments) prefetch(running.squares, later * 8, 2 * bytes);
    }
    const std::int32_t cell = members.cells[i];
    const T* from = x + cell * channels;
    const Index at = members.rows[i] * channels;
    Index c = 0;
    for (; c + kWidest <= channels; c += kWidest)
      join<kJoin, kWidest>(from + c, end, cell, running, at + c);
    if constexpr (kWidest > 4) {
      for (; c + 4 <= channels; c += 4) join<kJoin, 4>(from + c, end, cell, running, at + c);
    }
    for (; c < channels; ++c) join<kJoin, 1>(from + c, end, cell, running, at + c);
  }
}

template <class T>
AddMembers members_reading(const Call& call) {
  if (call.operation == Operation::kSegmentSum) return add_members<Join::kSum, T>;
  if (!call.compares_segments()) no_such_kernel();
  return call.results.size() > 1 ? add_members<Join::kMaxAndWinner, T> : add_members<Join::kMax, T>;
}

AddMembers members_for(const Call& call) {
  if (call.operation == Operation::kSegmentMoments) return add_members<Join::kMoments, float>;
  if (call.x().type == Type::kFloat32) return members_reading<float>(call);
  if (call.x().type == Type::kBfloat16) return members_reading<Bfloat16>(call);
  if (call.x().type == Type::kFloat16) return members_reading<Float16>(call);
  no_such_kernel();
}

}  // namespace
}  // namespace jaxpool::regions::JAXPOOL_ISA
