// Here every target is made of `kernel` neighbouring *slots* along each axis, and a slot counts as
// often as the target has a tap on its source. So padding that mirrors or repeats cells becomes
// weights, and going backward at stride 1 differs only in where the slots start.
#include "windows/rolls.h"

#include <cstring>

namespace jaxpool::windows {
namespace {

struct Slots {
  const Mapping& mapping;

  // The position of a target's first slot, which may lie outside the sources.
  Index first(Index target) const {
    const Axis& axis = mapping.axis;
    return mapping.backward ? target + axis.low - (axis.kernel - 1) : axis.extent(target).begin;
  }

  bool wraps() const { return mapping.axis.mode == Mode::kCircular; }

  // The source at a position, or kAbsent.
  Index source(Index position) const {
    const Index size = mapping.sources();
    if (0 <= position && position < size) return position;
    return wraps() ? (position + size) % size : kAbsent;
  }

  std::vector<float> weights(Index target) const {
    std::vector<float> weights(mapping.axis.kernel);
    for (Index slot = 0; slot < mapping.axis.kernel; ++slot)
      weights[slot] = source(first(target) + slot) != kAbsent;
    if (wraps()) return weights;
    const Copies copies = copies_of(mapping, target);
    for (const auto* links : {&copies.before, &copies.after}) {
      for (const Link& link : *links) ++weights[link.source - first(target)];
    }
    return weights;
  }
};

bool fits_slots(const Mapping& mapping) {
  const Axis& axis = mapping.axis;
  if (axis.bins || axis.dilation != 1 || axis.size < axis.kernel || axis.out == 1) return false;
  if (axis.low + axis.high >= axis.kernel || axis.extent(axis.out - 1).begin >= axis.size)
    return false;
  if (axis.mode == Mode::kZeros) return axis.keeps_within(axis.real());
  if (axis.mode != Mode::kCircular) return !axis.has_copies() || holds_originals(axis);
  return axis.keeps_within(axis.real()) && (!mapping.backward || axis.out == axis.size);
}

// Returns the number of a line, and adds it unless it is known.
std::uint32_t number_of(const Rolls::Line& line, Index side, std::vector<Rolls::Line>& lines) {
  const auto is_same = [&](const Rolls::Line& other) {
    return other.kind == line.kind &&
           std::equal(line.offsets, line.offsets + side, other.offsets) &&
           std::equal(line.wrapped, line.wrapped + side, other.wrapped) &&
           !std::memcmp(line.weights, other.weights, sizeof(line.weights));
  };
  const std::size_t number = std::find_if(lines.begin(), lines.end(), is_same) - lines.begin();
  if (number == lines.size()) lines.push_back(line);
  return std::uint32_t(number);
}

void set_weight(Rolls::Line& line, Index slot, Index lane, float weight) {
  line.weights[slot][lane] = weight;
  line.counts[slot][lane] = weight != 0 ? -1 : 0;
  if (weight != 1 && line.kind == Rolls::Line::kInside) line.kind = Rolls::Line::kBorder;
}

}  // namespace

bool should_roll(const Plan& plan) {
  // A roll along the width has too much to set up for fewer pixels than this.
  constexpr Index kFewestPixels = 16;
  const Mapping &height = plan.mappings[kHeight], &width = plan.mappings[kWidth];
  const Index side = width.axis.kernel, stride = width.axis.stride;
  const bool selects = plan.reduction == Reduction::kMax,
             has_few_channels = plan.channels < kManyChannels;
  if ((!selects && plan.reduction != Reduction::kSum) || plan.call.mask ||
      height.axis.kernel != side || height.axis.stride != stride || !fits_slots(height) ||
      !fits_slots(width) || (selects && plan.call.axes[kDepth].mode == Mode::kZeros)) {
    return false;
  }
  if (has_few_channels ? width.targets() * plan.channels < Rolls::kShortestRun
                       : width.targets() < kFewestPixels)
    return false;
  if (stride == 1)
    return side % 2 == 1 && 3 <= side &&
           side <= (selects && has_few_channels ? Rolls::kLongestSide : 5);
  // An operand that has to be converted is better read by a direct pass, which halves it.
  return stride == 2 && (side == 2 || side == 3) && plan.channels == 1 && !width.backward &&
         plan.reads_values;
}

void write_rolls(const Plan& plan, const Box& box, const Grid& source, const Grid& target,
                 int lanes, Stage& stage) {
  const Index side = plan.mappings[kWidth].axis.kernel, stride = plan.mappings[kWidth].axis.stride;
  const Index channels = source.channels;
  const Grid dense = target.dense();
  Rolls& rolls = stage.rolls;
  // With many channels the vectors lie within a pixel, and move along the width. Otherwise they lie
  // along a row, and move down.
  const bool across = plan.channels >= kManyChannels;
  const int moving = across ? kWidth : kHeight, other = across ? kHeight : kWidth;
  const Slots along = {plan.mappings[moving]}, beside = {plan.mappings[other]};
  const auto offset_of = [&](int a, Index cell) {
    return source.offset_along(a, box.sources[a].index_of(cell));
  };

  rolls.steps_meet_zeros = along.mapping.axis.mode == Mode::kZeros;
  rolls.lines_meet_zeros = beside.mapping.axis.mode == Mode::kZeros;

  const Range targets = box.targets[moving];
  const Index first_slot = along.first(targets.begin);
  for (Index i = -((side - 1) / stride); i < targets.size(); ++i) {
    Rolls::Step& step = rolls.steps.emplace_back(Rolls::Step{{}, Rolls::kNoResult});
    for (Index s = 0; s < stride; ++s) {
      const Index slot = (i - 1) * stride + side + s;
      const Index cell = slot < 0 ? kAbsent : along.source(first_slot + slot);
      step.offsets[s] = cell == kAbsent ? kAbsent : offset_of(moving, cell);
    }
    if (i < 0) continue;
    const std::vector<float> weights = along.weights(targets.begin + i);
    const bool has_weights = *std::max_element(weights.begin(), weights.end()) > 1;
    step.weights = has_weights ? std::int32_t(rolls.weights.size()) : Rolls::kAllOnce;
    if (has_weights) rolls.weights.insert(rolls.weights.end(), weights.begin(), weights.end());
  }

  // The jobs of one plane. The last vector of a run overlaps the one before.
  std::vector<Job> plane;
  const Index length = across ? channels : target.row_length(),
              run = std::min<Index>(length, lanes);
  const auto add = [&](Index from, Index row, Index start, std::uint32_t line) {
    Job job = {from, row * target.stride[kHeight] + start, row * dense.stride[kHeight] + start,
               run};
    job.code = line;
    job.target_step = target.stride[moving];
    job.dense_step = dense.stride[moving];
    plane.push_back(job);
  };
  for (Index row = 0; across && row < target.size[kHeight]; ++row) {
    const Index i = box.targets[kHeight][row];
    const std::vector<float> weights = beside.weights(i);
    const Index from =
        offset_of(kHeight, std::clamp<Index>(beside.first(i), 0, beside.mapping.sources() - 1));
    Rolls::Line line;
    for (Index slot = 0; slot < side; ++slot) {
      if (weights[slot] != 0)
        line.offsets[slot] = offset_of(kHeight, beside.source(beside.first(i) + slot)) - from;
      for (int lane = 0; lane < lanes; ++lane) set_weight(line, slot, lane, weights[slot]);
    }
    const std::uint32_t number = number_of(line, side, rolls.lines);
    for (Index next = 0; next < length; next += lanes) {
      const Index start = std::min(next, length - run);
      add(from + start, row, start, number);
    }
  }
  for (Index next = 0; !across && next < length; next += lanes) {
    const Index start = std::min(next, length - run), first = box.targets[kWidth].begin;
    Rolls::Line line;
    for (Index slot = 0; slot < side; ++slot)
      line.offsets[slot] = line.wrapped[slot] = slot * channels;
    for (Index lane = 0; lane < run; ++lane) {
      const Index i = first + (start + lane) / channels;
      const std::vector<float> weights = beside.weights(i);
      for (Index slot = 0; slot < side; ++slot) {
        const Index position = beside.first(i) + slot, cell = beside.source(position);
        const bool is_wrapped = beside.wraps() && cell != position;
        set_weight(line, slot, lane, is_wrapped ? 0 : weights[slot]);
        if (!is_wrapped) continue;
        line.kind = Rolls::Line::kWrapped;
        line.wrapped[slot] = (slot + cell - position) * channels;
      }
    }
    const Index pixel = beside.first(first + start / channels) - box.sources[kWidth].begin;
    add(pixel * channels + start % channels, 0, start, number_of(line, side, rolls.lines));
  }

  // A job waits for others with the same line. Those that find too few are repeated.
  std::vector<std::vector<Job>> waiting(rolls.lines.size());
  const auto release = [&](std::vector<Job>& jobs) {
    jobs.resize(Rolls::kJobs, Job(jobs.back()));
    stage.jobs.insert(stage.jobs.end(), jobs.begin(), jobs.end());
    jobs.clear();
  };
  for (Index item = 0; item < target.items; ++item) {
    for (Index d = 0; d < target.size[kDepth]; ++d) {
      for (Job job : plane) {
        job.source += source.offset(item, d, 0);
        job.target += target.offset(item, d, 0);
        job.dense += dense.offset(item, d, 0);
        waiting[job.code].push_back(job);
        if (waiting[job.code].size() == Rolls::kJobs) release(waiting[job.code]);
      }
    }
  }
  for (std::vector<Job>& jobs : waiting) {
    if (!jobs.empty()) release(jobs);
  }
  stage.overreach = across ? lanes - run : side * channels + 2 * lanes;
}

}  // namespace jaxpool::windows
