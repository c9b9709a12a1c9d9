#include "windows/program.h"

#include <new>
#include <utility>

#include "windows/rolls.h"
#include "windows/shuffles.h"

namespace jaxpool::windows {
namespace {

// Processors prefetch only so many streams of memory at once, and the error of a running sum grows
// with its length. So more taps than this are first combined in groups.
constexpr Index kMostTaps = 16;

// The groups depend on the window alone, and so does the order of its additions. They are larger
// where the list of jobs would otherwise be long.
Index group_size(Index taps) {
  if (taps <= kMostTaps) return kMostTaps;
  const Index most = taps <= 1 << 10 ? 8 : taps <= 1 << 14 ? 16 : 128;
  return ceil_div(taps, ceil_div(taps, most));
}

// Adds one stage after another to a program, and keeps track of where the tile lies after each.
class Writer {
 public:
  Writer(const Plan& plan, const Box& box, const Kernels& kernels,
         const std::vector<Program>& others, Program& program)
      : plan_(plan),
        box_(box),
        kernels_(kernels),
        others_(others),
        program_(program),
        lanes_(kernels.vector_bytes / int(plan.lane_bytes())),
        result_(result_part(plan, box).grid),
        grid_(operand_part(plan, box).grid),
        input_(plan.reads_values ? Input::kValues : Input::kOperand) {
    Index tap_code = plan.has_codes();
    for (int a = kRank - 1; a >= 0; --a) {
      const Mapping& mapping = plan.mappings[a];
      if (!mapping.axis.is_identity()) {
        for (Index i = box.targets[a].begin; i < box.targets[a].end; ++i) {
          taps_[a].push_back(mapping.taps(i));
          taps_[a].back().first = box.sources[a].index_of(taps_[a].back().first);
          if (!mapping.axis.has_copies()) continue;
          Copies& copies = copies_[a].emplace_back(copies_of(mapping, i));
          for (auto* links : {&copies.before, &copies.after}) {
            for (Link& link : *links) link.source = box.sources[a].index_of(link.source);
          }
        }
      }
      lines_[a] = {taps_[a].data(), mapping.step(), std::uint32_t(tap_code),
                   std::uint32_t(tap_code * mapping.tap_step()),
                   copies_[a].empty() ? nullptr : copies_[a].data()};
      tap_code *= mapping.axis.kernel;
    }
    for (int p = 0; p < plan.pass_count; ++p) scans_ |= plan.passes[p].method == Method::kScan;
  }

  void write() {
    if (plan_.divides_first) copy(false).divides = true;
    for (int p = 0; p < plan_.pass_count; ++p) add_pass(plan_.passes[p], p + 1 == plan_.pass_count);
    if (!program_.stages.back().finishes) copy(true);
    program_.stages.back().divides = !plan_.divides_first && plan_.reduction == Reduction::kSum;
    if (plan_.converts) {
      Stage stage;
      stage.kernel = kernels_.convert(plan_.reduction, plan_.call.results[0].type);
      list_copies(grid_, result_, stage);
      cut(stage);
      stage.reads_codes = plan_.has_codes();
      stage.writes_result = true;
      program_.stages.push_back(std::move(stage));
    }
  }

 private:
  void add_pass(const Pass& pass, bool is_last) {
    // Only Method::kDirect can convert the operand.
    const bool is_direct = pass.method == Method::kDirect && !pass.transposed;
    if (input_ == Input::kOperand && !is_direct) copy(false);

    Grid shape = grid_;
    Line lines[kRank];
    for (int a = 0; a < kRank; ++a) {
      if (!pass.pools(a)) continue;
      shape.size[a] = box_.targets[a].size();
      lines[a] = lines_[a];
    }
    if (pass.transposed) return add_transposed(pass, shape, lines);
    switch (pass.method) {
      case Method::kDirect:
        return add_direct(shape, lines, is_last);
      case Method::kScan:
        return add_scan(shape, __builtin_ctz(pass.axes), is_last);
      case Method::kShuffled:
        return add_shuffled(shape, is_last);
      case Method::kRolled:
        return add_rolled(shape, is_last);
      case Method::kStretches:
        return add_stretches(shape, is_last);
      case Method::kScatter:
        break;
    }
    no_such_kernel();
  }

  // Where a stage stores a box of the given shape.
  Grid target_for(const Grid& shape, bool finishes) const {
    if (finishes && !plan_.converts) return result_;
    Grid grid = shape.dense();
    if (!scans_ || finishes) return grid;
    // A scan walks across runs. If they were a multiple of 1 KiB apart, they would compete for a
    // few sets of the cache.
    grid.item_stride = grid.channels;
    for (int a = kRank - 1; a >= 0; --a) {
      const bool collides = grid.size[a] > 1 && grid.item_stride * plan_.lane_bytes() % 1024 == 0;
      grid.stride[a] = grid.item_stride + (collides ? kWidestVectorBytes / plan_.lane_bytes() : 0);
      grid.item_stride = grid.stride[a] * grid.size[a];
    }
    return grid;
  }

  Stage& add(Stage stage, const Grid& target, bool finishes) {
    stage.finishes = finishes;
    stage.writes_result = finishes && !plan_.converts;
    stage.reads_codes = input_ == Input::kStates && plan_.has_codes();
    if (!stage.writes_result) {
      program_.scratch_elements = std::max(program_.scratch_elements, target.extent());
    }
    program_.overreach = std::max(program_.overreach, stage.overreach);
    grid_ = target;
    input_ = Input::kStates;
    program_.stages.push_back(std::move(stage));
    return program_.stages.back();
  }

  Kernel* direct_kernel(bool finishes) const {
    const bool hands_on = plan_.reduction == Reduction::kRoute && !finishes;
    return kernels_.direct(hands_on ? Reduction::kRouteOnward : plan_.reduction, input_,
                           plan_.call.operands[0].type);
  }

  void cut(Stage& stage) const {
    cut_into_strips(stage, lanes_);
    // A run that is shorter than a vector is still read as a whole one.
    const auto is_short = [&](const Job& job) { return job.run < lanes_; };
    stage.overreach = std::any_of(stage.jobs.begin(), stage.jobs.end(), is_short) ? lanes_ : 0;
  }

  Stage& copy(bool finishes) {
    const Grid target = target_for(grid_, finishes);
    Stage stage;
    stage.kernel = direct_kernel(finishes);
    list_copies(grid_, target, stage);
    stage.steps.codes_per_tap = UINT8_MAX;  // Every winner is handed on as it is.
    cut(stage);
    return add(std::move(stage), target, finishes);
  }

  void add_direct(const Grid& shape, const Line (&lines)[kRank], bool finishes) {
    const Grid target = target_for(shape, finishes);
    Stage stage;
    list_jobs(grid_, target, target.dense(), lines, stage);
    const auto is_long = [](const Job& job) { return job.count > kMostTaps; };
    const bool has_one_axis =
        std::count_if(lines, lines + kRank, [](Line line) { return line.taps; }) == 1;
    if (has_one_axis && stage.lists.empty() && plan_.reduction != Reduction::kRoute) {
      while (std::any_of(stage.jobs.begin(), stage.jobs.end(), is_long)) add_groups(stage);
    }
    cut(stage);
    stage.kernel = direct_kernel(finishes);
    add(std::move(stage), target, finishes);
  }

  // Adds a stage that combines the taps of `stage` in groups, and makes those groups its taps.
  void add_groups(Stage& stage) {
    Stage groups = stage;
    groups.kernel = direct_kernel(false);
    groups.jobs.clear();
    // The groups of all jobs must be equally far apart, so jobs that were joined are parted again.
    Index pitch = INT64_MAX;
    for (const Job& job : stage.jobs) pitch = std::min(pitch, job.run);
    std::vector<Job> rest;
    Index stored = 0;
    for (const Job& job : stage.jobs) {
      const Index size = group_size(job.count);
      for (Index start = 0; start < job.run; start += pitch) {
        const Index run = std::min(pitch, job.run - start);
        rest.push_back({stored, job.target + start, job.dense + start, run, job.rows,
                        std::int32_t(ceil_div(job.count, size)), 0});
        for (Index tap = 0; tap < job.count; tap += size, stored += pitch) {
          const std::uint32_t code = job.code + std::uint32_t(tap) * stage.steps.tap_code;
          groups.jobs.push_back({job.source + start + tap * stage.steps.tap, stored, stored, run, 1,
                                 std::int32_t(std::min(size, job.count - tap)), code});
        }
      }
    }

    stage.jobs = std::move(rest);
    stage.steps = {pitch};
    cut(groups);
    add(std::move(groups), Grid{1, {1, 1, 1}, stored}, false);
  }

  void add_scan(const Grid& shape, int axis, bool finishes) {
    const Grid target = target_for(shape, finishes), dense = shape.dense();
    // Each job is the start of a line along the axis.
    Grid source_starts = grid_, target_starts = target;
    source_starts.size[axis] = target_starts.size[axis] = 1;
    Stage stage;
    const Taps start = {0, 1, 0};
    Line lines[kRank];
    lines[axis].taps = &start;
    list_jobs(source_starts, target_starts, dense, lines, stage);
    stage.kernel = kernels_.scan(plan_.reduction, input_);
    stage.scan = {taps_[axis],          lines_[axis].step,   plan_.mappings[axis].period(),
                  grid_.stride[axis],   target.stride[axis], dense.stride[axis],
                  lines_[axis].tap_code};
    cut(stage);
    for (const Taps& taps : taps_[axis])
      stage.scan.longest = std::max<Index>(stage.scan.longest, taps.count);
    program_.longest_scan = std::max(program_.longest_scan, stage.scan.longest);
    add(std::move(stage), target, finishes);
  }

  std::shared_ptr<const Shuffles> shuffles_for(const Grid& target) const {
    for (const Program& other : others_) {
      if (other.shape.axes[kWidth] != program_.shape.axes[kWidth]) continue;
      for (const Stage& stage : other.stages) {
        if (stage.shuffles) return stage.shuffles;
      }
    }
    const Mapping& mapping = plan_.mappings[kWidth];
    const bool has_whole_rows = target.size[kWidth] == mapping.targets();
    // Cells that no window reaches are in the operand's rows, but not in those of scratch.
    const bool may_group = has_whole_rows && grid_.stride[kHeight] == grid_.row_length() &&
                           target.stride[kHeight] == target.row_length();
    return std::make_shared<Shuffles>(write_shuffles(mapping, lines_[kWidth], grid_,
                                                     target.size[kWidth], may_group, lanes_,
                                                     kernels_.vector_bytes));
  }

  void add_shuffled(const Grid& shape, bool finishes) {
    const Grid target = target_for(shape, finishes);
    Stage stage;
    stage.shuffles = shuffles_for(target);
    stage.kernel = kernels_.shuffled(plan_.reduction, input_, stage.shuffles->fetch);
    const Index group = stage.shuffles->group;
    stage.jobs = list_rows(grid_, target, group);
    std::stable_sort(stage.jobs.begin(), stage.jobs.end(),
                     [](const Job& a, const Job& b) { return a.run > b.run; });
    while (stage.jobs.size() % kBlock != 0) {
      stage.jobs.push_back(stage.jobs.back());
      stage.jobs.back().run = 0;
    }
    program_.table_margin += (group - 1) * target.row_length();
    // A pick reads up to four vectors, and a job with too few rows is read like a full one.
    stage.overreach = 4 * lanes_ + (group - 1) * grid_.row_length();
    add(std::move(stage), target, finishes);
  }

  void add_rolled(const Grid& shape, bool finishes) {
    const Grid target = target_for(shape, finishes);
    const Axis& axis = plan_.mappings[kWidth].axis;
    Stage stage;
    stage.kernel = kernels_.rolled(plan_.reduction, axis.kernel, axis.stride);
    write_rolls(plan_, box_, grid_, target, lanes_, stage);
    add(std::move(stage), target, finishes);
  }

  void add_stretches(const Grid& shape, bool finishes) {
    const Grid target = target_for(shape, finishes);
    Stage stage;
    stage.kernel = kernels_.stretches(plan_.reduction);
    stage.jobs = list_rows(grid_, target, INT32_MAX);
    for (Job& job : stage.jobs) job.count = std::int32_t(grid_.size[kWidth]);
    add(std::move(stage), target, finishes);
  }

  void transpose(Index rows, Index columns, Index source_pitch, Index target_pitch,
                 const Grid& target) {
    if (rows > INT32_MAX) throw std::bad_alloc();
    Stage stage;
    stage.kernel = kernels_.transpose;
    stage.jobs = {{0, 0, 0, columns, std::int32_t(rows)}};
    stage.steps = {target_pitch, source_pitch};
    stage.overreach = lanes_;
    const Input input = input_;
    add(std::move(stage), target, false);
    input_ = input;
  }

  // After transposing, the tile is a single row, whose pixels hold the channels of all its rows.
  void add_transposed(const Pass& pass, const Grid& shape, const Line (&lines)[kRank]) {
    if (grid_.row_pitch() == 0) {
      const bool scans = std::exchange(scans_, false);
      copy(false);
      scans_ = scans;
    }
    const Index rows = grid_.rows();
    const Index pitch = 2 * rows >= lanes_ ? round_up(rows, lanes_) : rows;
    const auto as_one_row = [&](const Grid& grid) {
      return Grid{1, {1, 1, grid.size[kWidth]}, grid.channels * pitch}.dense();
    };
    transpose(rows, grid_.row_length(), grid_.row_pitch(), pitch, as_one_row(grid_));
    const bool scans = std::exchange(scans_, false);
    if (pass.method == Method::kScan) {
      add_scan(as_one_row(shape), kWidth, false);
    } else {
      add_direct(as_one_row(shape), lines, false);
    }
    scans_ = scans;
    transpose(shape.row_length(), rows, pitch, shape.row_length(), shape.dense());
  }

  const Plan& plan_;
  const Box& box_;
  const Kernels& kernels_;
  const std::vector<Program>& others_;
  Program& program_;
  const int lanes_;
  const Grid result_;
  bool scans_ = false;
  std::vector<Taps> taps_[kRank];
  std::vector<Copies> copies_[kRank];
  Line lines_[kRank];

  // What the next stage reads.
  Grid grid_;
  Input input_;
};

}  // namespace

TileShape::TileShape(const Plan& plan, const Box& box)
    : items(box.batch.size()), channels(box.channels.size()) {
  for (int a = 0; a < kRank; ++a) {
    const Mapping& mapping = plan.mappings[a];
    const Positions& windows = mapping.backward ? box.sources[a] : box.targets[a];
    const Positions& cells = mapping.backward ? box.targets[a] : box.sources[a];
    if (mapping.axis.bins) {
      axes[a] = {windows.size(), cells.size(), windows.begin, cells.begin, 0};
    } else {
      // Where the windows start among the cells, and how far they reach past each end of the axis.
      const Index begin = mapping.axis.extent(windows.begin).begin;
      const Index end = mapping.axis.extent(windows.end - 1).end;
      axes[a] = {windows.size(), cells.size(), begin - cells.begin, std::min<Index>(begin, 0),
                 std::max(end, mapping.axis.size)};
    }
  }
}

std::size_t Program::bytes() const {
  std::size_t total = sizeof(Program) + (divisors.values.size() + zero_taps.values.size() +
                                         real_counts.values.size()) *
                                            sizeof(float);
  for (const Stage& stage : stages) {
    total += sizeof(Stage) + stage.jobs.capacity() * sizeof(Job) +
             stage.scan.taps.size() * sizeof(Taps) + stage.taps.capacity() * sizeof(Tap) +
             stage.rolls.lines.capacity() * sizeof(Rolls::Line) +
             stage.rolls.steps.capacity() * sizeof(Rolls::Step);
    if (stage.shuffles.use_count() == 1)
      total += 2 * stage.shuffles->vectors.size() * sizeof(float) +
               stage.shuffles->columns.size() * sizeof(Shuffles::Column);
  }
  return total;
}

Program::Program(const Plan& plan, const Box& box, const Kernels& kernels,
                 const std::vector<Program>& others)
    : shape(plan, box) {
  Writer(plan, box, kernels, others, *this).write();
  tabulate_divisors(plan, box, *this);
  if (plan.call.selects() && plan.call.has_mode(Mode::kZeros) && !plan.uses(Method::kRolled))
    zero_taps = tabulate_zero_taps(plan, box, table_margin);
  schedule_prefetches(plan, box, kernels, *this);
}

}  // namespace jaxpool::windows
