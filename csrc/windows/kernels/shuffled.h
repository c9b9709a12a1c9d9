// Method::kShuffled: pools along rows of few channels, by following a recipe of `Shuffles`.
//
// Each job is a group of rows. They come in whole blocks, and the jobs of a block share the work of
// reading the recipe.
#pragma once

#include "windows/kernels/access.h"

namespace jaxpool::windows::JAXPOOL_ISA {

template <Fetch kFetch>
struct Pick {
  Words indices;

  template <class E>
  JAXPOOL_INLINE Vector<E> operator()(const E* from) const {
    if constexpr (kFetch == Fetch::kWithin1 || kFetch == Fetch::kWithin2) {
      return load_indexed<kFetch == Fetch::kWithin1 ? 1 : 2>(from, indices);
    } else {
      return load_every<kFetch == Fetch::kEvery1 ? 1 : kFetch == Fetch::kEvery2 ? 2 : 4>(from);
    }
  }
};

// Where the tables are read for vectors that belong to one job each.
struct DenseOffsets {
  const Job* jobs;
  JAXPOOL_INLINE Index operator[](int j) const { return jobs[j].dense; }
};

// How many jobs share the work of reading the recipe. Winners come with codes only after a copy.
template <class Source>
constexpr int kShuffledJobs = kIsRareSet                                     ? 1
                              : std::is_same_v<Source, Stored<Argmax, true>> ? 2
                                                                             : kBlock;

template <class Op, class Source, Fetch kFetch, int N = kShuffledJobs<Source>>
struct Shuffled {
  using B = Block<Op, N>;

  Source source;
  Index starts[N];  // Of each job.
  const Index* offsets;
  const std::uint32_t* vectors;

  JAXPOOL_INLINE Words field(Index pick, Shuffles::Field name) const {
    return read<Words>(vectors + (pick * Shuffles::kFields + name) * kLanes);
  }

  JAXPOOL_INLINE TapCode code(Index pick) const { return {field(pick, Shuffles::kCodes), Words{}}; }

  JAXPOOL_INLINE B fetch(Index start, Index pick) const {
    using Signed = std::conditional_t<kLanesIn<Op> == kLanes, std::int32_t, std::int8_t>;
    const auto counts = Vector<Signed>(field(pick, Shuffles::kCounts)) < 0;
    const Pick<kFetch> load = {field(pick, Shuffles::kIndices)};
    const Index offset = start + offsets[pick];
    B taps;
    JAXPOOL_UNROLL
    for (int j = 0; j < N; ++j)
      taps.states[j] = Op::only(counts, source.from(starts[j]).state(offset, load));
    return taps;
  }

  // Every column has at least one pick.
  JAXPOOL_INLINE B fold(Shuffles::Column column) const {
    Index pick = column.first_pick;
    const Index end = pick + column.picks;
    // Lanes that do not count add +0. How many there are must not decide the sign of a zero.
    B total = B::empty();
    if constexpr (Op::kSelects) total.begin(fetch(column.source, pick), code(pick)), ++pick;
    if constexpr (std::is_same_v<Op, Max<float>> && !kIsRareSet) {
      for (; pick + 1 < end; pick += 2)
        total.add(fetch(column.source, pick), code(pick), fetch(column.source, pick + 1),
                  code(pick + 1));
    }
    for (; pick < end; ++pick) total.add(fetch(column.source, pick), code(pick));
    return total;
  }
};

template <class Op, class Source, Fetch kFetch>
void pool_by_shuffling(const Stage& stage, const Arrays& arrays) {
  constexpr int N = kShuffledJobs<Source>;
  const Sink<Op> sink(arrays);
  const Shuffles& shuffles = *stage.shuffles;
  Shuffled<Op, Source, kFetch> block = {
      Source(arrays), {}, shuffles.offsets.data(), shuffles.vectors.data()};
  const Job* const end = stage.jobs.data() + stage.jobs.size();
  for (const Job* jobs = stage.jobs.data(); jobs < end; jobs += N) {
    JAXPOOL_UNROLL
    for (int j = 0; j < N; ++j) block.starts[j] = jobs[j].source;
    Prefetcher prefetcher(arrays, jobs[0]);
    const Shuffles::Column* column = shuffles.columns.data();
    // The jobs are sorted, from the longest run to the shortest.
    for (Index start = 0, longest = jobs[0].run; start < longest; start += kLanesIn<Op>, ++column) {
      prefetcher.step();
      Block<Op, N> total = block.fold(*column);
      sink.finish_all(total, start, DenseOffsets{jobs});
      JAXPOOL_UNROLL
      for (int j = 0; j < N; ++j) {
        const Index left = jobs[j].run - start;
        if (__builtin_expect(left > 0, 1)) sink.put(jobs[j].target + start, total.states[j], left);
      }
    }
  }
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
