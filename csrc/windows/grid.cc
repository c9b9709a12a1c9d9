#include "windows/grid.h"

#include <utility>

namespace jaxpool::windows {
namespace {

Part part_of(const Plan& plan, const Box& box, bool of_result) {
  Part part;
  part.grid.items = box.batch.size();
  part.grid.channels = box.channels.size();
  part.origin = box.channels.begin;
  Index stride = plan.channels;
  for (int a = kRank - 1; a >= 0; --a) {
    const Positions& range = of_result ? box.targets[a] : box.sources[a];
    part.grid.size[a] = range.size();
    part.grid.stride[a] = stride;
    part.grid.skipped[a] = {range.gap.begin - range.begin, range.gap.end - range.begin};
    part.origin += range.begin * stride;
    stride *= of_result ? plan.mappings[a].targets() : plan.mappings[a].sources();
  }
  part.grid.item_stride = stride;
  part.grid.keeps_pixels_apart = plan.masks_pixels && !of_result;
  part.origin += box.batch.begin * stride;
  part.array_elements = plan.batch * stride;
  return part;
}

bool same_offsets(const Job& a, const Job& b) {
  return a.rows == b.rows && a.count == b.count && a.row_list == b.row_list &&
         a.tap_list == b.tap_list;
}

bool same_taps(const Job& a, const Job& b) { return a.code == b.code && same_offsets(a, b); }

// Lists the taps of target `i` if some of them are on copies. Returns the source of the first.
Index list_with_copies(const Grid& source, int a, const Line& line, Index i,
                       std::vector<Tap>& list) {
  const auto add = [&](Index cell, std::uint32_t code) {
    list.push_back({source.offset_along(a, cell), code});
  };
  const Taps own = line.taps[i];
  for (const Link& link : line.copies[i].before)
    add(link.source, std::uint32_t(link.tap) * line.tap_code);
  for (std::uint32_t j = 0; j < std::uint32_t(own.count); ++j) {
    add(own.first + j * line.step, own.skipped * line.tap_code + j * line.step_code);
  }
  for (const Link& link : line.copies[i].after)
    add(link.source, std::uint32_t(link.tap) * line.tap_code);
  const Index first = list[0].offset;
  for (Tap& tap : list) tap.offset -= first;
  return first;
}

// Jobs with the same offsets share them.
void tabulate_taps(Stage& stage) {
  constexpr std::size_t kMostSearched = 64;
  const Steps& steps = stage.steps;
  std::vector<const Job*> known;
  for (Job& job : stage.jobs) {
    const auto last = known.rbegin() + std::min(known.size(), kMostSearched);
    const auto same = std::find_if(known.rbegin(), last,
                                   [&](const Job* other) { return same_offsets(*other, job); });
    if (same != last) {
      job.first_tap = (*same)->first_tap;
      continue;
    }
    known.push_back(&job);
    job.first_tap = std::int32_t(stage.taps.size());
    for (std::uint32_t r = 0; r < std::uint32_t(job.rows); ++r) {
      const Tap row =
          job.row_list < 0 ? Tap{r * steps.row, r * steps.row_code} : stage.lists[job.row_list][r];
      for (std::uint32_t t = 0; t < std::uint32_t(job.count); ++t) {
        const Tap tap = job.tap_list < 0 ? Tap{t * steps.tap, t * steps.tap_code}
                                         : stage.lists[job.tap_list][t];
        stage.taps.push_back({row.offset + tap.offset, row.code + tap.code});
      }
    }
  }
}

void add_or_join(const Job& job, bool may_join, std::vector<Job>& jobs) {
  if (may_join && !jobs.empty()) {
    Job& last = jobs.back();

    const bool reads_on = job.rows == 0 || last.source + last.run == job.source;
    if (same_taps(last, job) && reads_on && last.target + last.run == job.target &&
        last.dense + last.run == job.dense) {
      last.run += job.run;
      return;
    }
  }
  jobs.push_back(job);
}

}  // namespace

Grid Grid::dense() const {
  Grid grid = *this;
  grid.keeps_pixels_apart = false;
  std::fill_n(grid.skipped, kRank, Range{});
  grid.item_stride = channels;
  for (int a = kRank - 1; a >= 0; --a) {
    grid.stride[a] = grid.item_stride;
    grid.item_stride *= size[a];
  }
  return grid;
}

Index Grid::extent() const {
  if (elements() == 0) return 0;
  const Index last_row = offset(items - 1, size[kDepth] - 1, size[kHeight] - 1);
  return last_row + (size[kWidth] - 1) * stride[kWidth] + channels;
}

Index Grid::row_pitch() const {
  if (skips()) return 0;
  const Index sizes[] = {size[kHeight], size[kDepth], items};
  const Index strides[] = {stride[kHeight], stride[kDepth], item_stride};
  Index pitch = 0, rows = 1;
  for (int i = 0; i < kRank; rows *= sizes[i++]) {
    if (sizes[i] <= 1) continue;
    if (pitch == 0) pitch = strides[i];
    if (strides[i] != pitch * rows) return 0;
  }
  return rows <= 1 ? std::max<Index>(row_length(), 1) : pitch;
}

Part operand_part(const Plan& plan, const Box& box) { return part_of(plan, box, false); }
Part result_part(const Plan& plan, const Box& box) { return part_of(plan, box, true); }

void list_jobs(const Grid& source, const Grid& target, const Grid& dense,
               const Line (&lines)[kRank], Stage& stage) {
  // A run takes in the inner axes that are not pooled and have no gaps.
  Index run = target.channels;
  Index size[kRank] = {target.size[0], target.size[1], target.size[2]};
  for (int a = kRank - 1; a >= 0 && !lines[a].taps && !source.keeps_pixels_apart; --a) {
    if (size[a] > 1 && (source.stride[a] != run || target.stride[a] != run)) break;
    if (source.skipped[a].size() > 0) break;
    run *= std::exchange(size[a], 1);
  }

  // The innermost axis that is pooled gives the taps of a row, and the one before it the rows.
  int inner = kRank - 1;
  while (inner > 0 && !lines[inner].taps) --inner;
  stage.steps = {lines[inner].step * source.stride[inner], 0, lines[inner].step_code, 0,
                 lines[inner].tap_code};
  if (inner > 0) {
    stage.steps.row = lines[inner - 1].step * source.stride[inner - 1];
    stage.steps.row_code = lines[inner - 1].step_code;
  }

  // What each target along an axis adds to a job.
  struct Share {
    Index source;
    std::int32_t count, list;
    std::uint32_t code;
  };
  std::vector<Share> shares[kRank];
  for (int a = 0; a < kRank; ++a) {
    const Line& line = lines[a];
    for (Index i = 0; i < size[a]; ++i) {
      if (line.copies && !line.copies[i].empty()) {
        std::vector<Tap>& list = stage.lists.emplace_back();
        const Index first = list_with_copies(source, a, line, i, list);
        shares[a].push_back(
            {first, std::int32_t(list.size()), std::int32_t(stage.lists.size() - 1), 0});
      } else {
        const Taps taps = line.taps ? line.taps[i] : Taps{i, 1, 0};
        shares[a].push_back(
            {source.offset_along(a, taps.first), taps.count, -1, taps.skipped * line.tap_code});
      }
    }
  }
  const auto along = [&](int a, Index i, Job job) {
    const Share share = shares[a][i];
    job.source += share.source;
    job.target += i * target.stride[a];
    job.dense += i * dense.stride[a];
    job.code += share.code;
    (a == inner ? job.count : job.rows) *= share.count;
    if (share.list >= 0) (a == inner ? job.tap_list : job.row_list) = share.list;
    return job;
  };

  for (Index d = 0; d < size[kDepth] && run > 0; ++d) {
    const Job plane = along(kDepth, d, {});
    for (Index h = 0; h < size[kHeight]; ++h) {
      const Job row = along(kHeight, h, plane);
      for (Index w = 0; w < size[kWidth]; ++w) {
        Job job = along(kWidth, w, row);
        if (job.rows == 0 || job.count == 0) job = {0, job.target, job.dense, 0, 0, 0};
        job.run = run;
        add_or_join(job, !source.keeps_pixels_apart, stage.jobs);
      }
    }
  }

  const std::vector<Job> first = stage.jobs;
  for (Index item = 1; item < target.items; ++item) {
    for (Job job : first) {
      job.source += job.rows > 0 ? item * source.item_stride : 0;
      job.target += item * target.item_stride;
      job.dense += item * dense.item_stride;
      add_or_join(job, !source.keeps_pixels_apart, stage.jobs);
    }
  }
}

void cut_into_strips(Stage& stage, Index lanes) {
  // Strips are kept short, so that prefetching can be spread evenly over them.
  constexpr Index kMostRepeats = 32;
  constexpr std::size_t kOpenStrips = 16;
  const Index block = kBlock * lanes;
  std::vector<Job> strips;
  std::vector<Index> starts;  // Of each strip within its first run, or -1 if it takes no more.

  const auto part_of_job = [](Job job, Index start, Index run) {
    job.source += job.rows > 0 ? start : 0;
    job.target += start;
    job.dense += start;
    job.run = run;
    return job;
  };
  const auto add = [&](const Job& whole, Index start, Index run) {
    const Job job = part_of_job(whole, start, run);
    for (std::size_t i = strips.size();
         i-- > strips.size() - std::min(strips.size(), kOpenStrips);) {
      Job& strip = strips[i];
      if (starts[i] != start || strip.run != run || !same_taps(strip, job)) continue;
      if (strip.repeats == 1) {
        strip.source_step = job.source - strip.source;
        strip.target_step = job.target - strip.target;
        strip.dense_step = job.dense - strip.dense;
      } else if (strip.repeats == kMostRepeats ||
                 job.source != strip.source + strip.repeats * strip.source_step ||
                 job.target != strip.target + strip.repeats * strip.target_step ||
                 job.dense != strip.dense + strip.repeats * strip.dense_step) {
        continue;
      }
      ++strip.repeats;
      return;
    }
    strips.push_back(job);
    starts.push_back(start);
  };

  for (const Job& job : stage.jobs) {
    Index start = 0;
    // A long run is a strip of its own, which reads memory in order. The blocks of a short one join
    // those of other jobs, which costs less for each.
    const bool is_long = job.run >= (job.rows * job.count >= kBlock ? 2 : 5) * block;
    if (is_long && job.target % lanes != 0) {
      // Stores are faster at whole vectors, so one overlapping vector leads up to the first of
      // those.
      add(job, 0, lanes);
      start = lanes - job.target % lanes;
    }
    while (is_long && job.run - start >= block) {
      Job strip = part_of_job(job, start, block);
      strip.repeats = std::int32_t(std::min((job.run - start) / block, kMostRepeats));
      strip.source_step = strip.target_step = strip.dense_step = block;
      strips.push_back(strip);
      starts.push_back(-1);
      start += strip.repeats * block;
    }
    while (start < job.run) {
      const Index left = job.run - start;
      const Index run = std::min(left, left > block - lanes ? block : 2 * lanes);
      // A last piece that is shorter than a vector overlaps the one before, if there is one.
      const Index overlap = std::min(std::max<Index>(lanes - run, 0), start);
      add(job, start - overlap, run + overlap);
      start += run;
    }
  }
  stage.jobs = std::move(strips);
  tabulate_taps(stage);
}

void list_copies(const Grid& source, const Grid& target, Stage& stage) {
  const Line none[kRank];
  list_jobs(source, target, target.dense(), none, stage);
}

std::vector<Job> list_rows(const Grid& source, const Grid& target, Index group) {
  std::vector<Job> jobs;
  const Index run = target.row_length();
  Index dense = 0;
  target.for_each_row([&](Index item, Index d, Index h) {
    const Job job = {source.offset(item, d, h), target.offset(item, d, h), dense, run};
    dense += run;
    if (!jobs.empty()) {
      Job& last = jobs.back();
      if (last.rows < group && last.source + last.rows * source.row_length() == job.source &&
          last.target + last.run == job.target) {
        ++last.rows;
        last.run += run;
        return;
      }
    }
    jobs.push_back(job);
  });
  return jobs;
}

}  // namespace jaxpool::windows
