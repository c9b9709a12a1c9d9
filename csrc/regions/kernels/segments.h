// The vector kernels that add cells to the running sums, moments or maxima of their segments.
#pragma once

#include "simd/vectors.h"

namespace jaxpool::regions::JAXPOOL_ISA {
namespace {

enum class Join { kSum, kMoments, kMax, kMaxAndWinner };

// N elements in the first lanes of a vector. GCC would compare shorter vectors with branches.
template <int N, class E>
JAXPOOL_INLINE Vector<E, std::max(N, 4)> read_few(const E* from) {
  if constexpr (N == 1) return Vector<E, 4>{from[0]};
  if constexpr (N == 2) return Vector<E, 4>{from[0], from[1]};
  if constexpr (N > 2) return read<Vector<E, N>>(from);
}

template <int N>
JAXPOOL_INLINE Vector<double, N> read_doubles(const float* from) {
  return __builtin_convertvector(read<Vector<float, N>>(from), Vector<double, N>);
}

// Joins N channels of a cell, from `from` on, to the elements of `running` from `at` on. It loads
// just what it stores, since the next cell of the segment would otherwise have to wait.
template <Join kJoin, int N, class T>
JAXPOOL_INLINE void join(const T* from, const T* end, std::int32_t cell, const Running& running,
                         Index at) {
  Floats widened;
  const float* floats = reinterpret_cast<const float*>(&widened);
  if constexpr (std::is_same_v<T, float>) {
    floats = from;
  } else {
    widened = load_before<float>(from, end);
  }
  if constexpr (kJoin <= Join::kMoments) {
    using Doubles = Vector<double, N>;
    Doubles term = read_doubles<N>(floats);
    if constexpr (kJoin == Join::kMoments) {
      term -= read_doubles<N>(running.y + at);
      write(running.squares + at, read<Doubles>(running.squares + at) + term * term);
    }
    write(running.sums + at, read<Doubles>(running.sums + at) + term);
  } else {
    auto value = read_few<N>(floats), best = read_few<N>(running.y + at);
    value = running.negates ? -value : value;
    // The last NaN wins, or else the first of the largest values.
    const auto wins = (value > best) | (value != value);
    if constexpr (kJoin == Join::kMaxAndWinner) {
      auto winner = read_few<N>(running.winners + at);
      winner = wins ? cell + decltype(winner){} : winner;
      std::memcpy(running.winners + at, &winner, N * sizeof(cell));
    }
    best = wins ? value : best;
    std::memcpy(running.y + at, &best, N * sizeof(float));
  }
}

// Joins the channels from `first` on, which are fewer than 2 N. Each width has a loop of its own.
template <Join kJoin, int N, class T>
JAXPOOL_INLINE void add_rest(const T* x, const T* end, const Members& members,
                             const Running& running, Index first) {
  constexpr Index kBytesAhead = 2048;
  const Index channels = running.channels;
  if (first + N <= channels) {
    for (Index i = 0, size = members.size; i < size; ++i) {
      const Index from = members.cells[i] * channels + first;
      prefetch(x, from * sizeof(T) + kBytesAhead, 1);
      join<kJoin, N>(x + from, end, members.cells[i], running, members.rows[i] * channels + first);
    }
    first += N;
  }
  if constexpr (N > 1) add_rest<kJoin, N / 2>(x, end, members, running, first);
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
  const Index whole = channels < 2 * kWidest ? 0 : channels / kWidest * kWidest;
  for (Index i = 0; whole > 0 && i < members.size; ++i) {
    if (i + kAhead < members.size) {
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
    for (Index c = 0; c < whole; c += kWidest)
      join<kJoin, kWidest>(from + c, end, cell, running, at + c);
  }
  add_rest<kJoin, kWidest>(x, end, members, running, whole);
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
