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

struct DenseOffsets {
  const Job* jobs;
  JAXPOOL_INLINE Index operator[](int j) const { return jobs[j].dense; }
};

template <class Op, class Source, Fetch kFetch>
struct Shuffled {
  using B = Block<Op, kBlock>;

  Source sources[kBlock];  // Each starts at its job.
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
    for (int j = 0; j < kBlock; ++j)
      taps.states[j] = Op::only(counts, sources[j].state(offset, load));
    return taps;
  }

  // Every column has at least one pick.
  JAXPOOL_INLINE B fold(Shuffles::Column column) const {
    Index pick = column.first_pick;
    const Index last = pick + column.picks - 1;
    B total;
    if constexpr (Op::kSelects || !std::is_same_v<typename Op::Element, float>) {
      total.begin(fetch(column.source, pick), code(pick));
    } else {
      // Lanes that do not count add +0. How many there are must not decide the sign of a zero.
      total = B::empty();
      total.add(fetch(column.source, pick), code(pick));
    }
    if constexpr (kReadsCodes<Op>) {
      while (pick++ < last) total.add(fetch(column.source, pick), code(pick));
    } else {
      for (; pick + 1 < last; pick += 2) {
        total.add(fetch(column.source, pick + 1), code(pick + 1), fetch(column.source, pick + 2),
                  code(pick + 2));
      }
      if (pick < last) total.add(fetch(column.source, last), code(last));
    }
    return total;
  }
};

template <class Op, class Source, Fetch kFetch>
void pool_by_shuffling(const Stage& stage, const Arrays& arrays) {
  const Source source(arrays);
  const Sink<Op> sink(arrays);
  const Shuffles& shuffles = *stage.shuffles;
  const Job* const end = stage.jobs.data() + stage.jobs.size();
  for (const Job* jobs = stage.jobs.data(); jobs < end; jobs += kBlock) {
    const Shuffled<Op, Source, kFetch> block = {
        {source.from(jobs[0].source), source.from(jobs[1].source), source.from(jobs[2].source),
         source.from(jobs[3].source)},
        shuffles.offsets.data(),
        shuffles.vectors.data()};
    Prefetcher prefetcher(arrays, jobs[0]);
    const Shuffles::Column* column = shuffles.columns.data();
    // The jobs of a block are sorted, from the longest run to the shortest.
    const Index longest = jobs[0].run, shortest = jobs[kBlock - 1].run;
    for (Index start = 0; start < longest; start += kLanesIn<Op>, ++column) {
      prefetcher.step();
      Block<Op, kBlock> total = block.fold(*column);
      sink.finish_all(total, start, DenseOffsets{jobs});
      if (start + kLanesIn<Op> <= shortest) {
        JAXPOOL_UNROLL
        for (int j = 0; j < kBlock; ++j)
          sink.put(jobs[j].target + start, total.states[j], kLanesIn<Op>);
      } else {
        JAXPOOL_UNROLL
        for (int j = 0; j < kBlock; ++j) {
          const Index left = jobs[j].run - start;
          if (left > 0) sink.put(jobs[j].target + start, total.states[j], left);
        }
      }
    }
  }
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
