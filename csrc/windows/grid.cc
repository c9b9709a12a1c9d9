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
    const Range range = of_result ? box.targets[a] : box.sources[a];
    part.grid.size[a] = range.size();
    part.grid.stride[a] = stride;
    part.origin += range.begin * stride;
    stride *= of_result ? plan.mappings[a].targets() : plan.mappings[a].sources();
  }
  part.grid.item_stride = stride;
  part.grid.keeps_pixels_apart = plan.masks_pixels && !of_result;
  part.origin += box.batch.begin * stride;
  part.array_elements = plan.batch * stride;
  return part;
}

bool same_taps(const Job& a, const Job& b) {
  return a.rows == b.rows && a.count == b.count && a.code == b.code;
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

  const auto along = [&](int a, Index i, Job job) {
    const Taps taps = lines[a].taps ? lines[a].taps[i] : Taps{i, 1, 0};
    job.source += taps.first * source.stride[a];
    job.target += i * target.stride[a];
    job.dense += i * dense.stride[a];
    job.code += std::uint32_t(taps.skipped) * lines[a].tap_code;
    (a == inner ? job.count : job.rows) *= taps.count;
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

void cut_into_strips(std::vector<Job>& jobs, Index lanes) {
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

  for (const Job& job : jobs) {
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
  jobs = std::move(strips);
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
