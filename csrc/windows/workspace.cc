#include "windows/workspace.h"

namespace jaxpool::windows {

Workspace::Key Workspace::key_of(const Plan& plan, const Kernels& kernels) {
  const Call& call = plan.call;
  Key key = {Index(call.operation),
             Index(call.operands[0].type),
             Index(call.results.back().type),
             plan.batch,
             plan.channels,
             plan.divisor.kind,
             plan.divisor.value,
             plan.reads_values,
             call.mask.has_value(),
             plan.masks_pixels,
             call.of_extremes,
             kernels.vector_bytes};
  Index* field = key.data() + key.size() - 9 * kRank;
  for (const Axis& a : call.axes) {
    for (Index value : {Index(a.bins), a.size, a.out, a.kernel, a.stride, a.dilation, a.low, a.high,
                        Index(a.mode)})
      *field++ = value;
  }
  return key;
}

const Program& Workspace::program(const Plan& plan, const Box& box, const Kernels& kernels) {
  constexpr std::size_t kMostShapes = 512;  // Searching through more would take too long.
  if (!current_) current_ = &known_[key_of(plan, kernels)];
  // The shapes of tiles come in the same order each time, so the search starts at the latest.
  const TileShape shape(plan, box);
  for (std::size_t left = current_->list.size(); left > 0; --left) {
    if (current_->list[current_->latest].shape == shape) return current_->list[current_->latest];
    if (++current_->latest == current_->list.size()) current_->latest = 0;
  }
  if (known_bytes_ > kMostKnownBytes || current_->list.size() == kMostShapes) {
    forget();
    current_ = &known_[key_of(plan, kernels)];
  }
  Program written(plan, box, kernels, current_->list);
  known_bytes_ += written.bytes();
  current_->list.push_back(std::move(written));
  current_->latest = current_->list.size() - 1;
  return current_->list.back();
}

void Workspace::forget() {
  current_ = nullptr;
  known_.clear();
  known_bytes_ = 0;
}

void Workspace::reset() {
  current_ = nullptr;
  for (auto& contents : contents_) contents.reset();
  if (known_bytes_ > kMostKnownBytes) forget();
  for (Buffer& buffer : buffers_) buffer.trim();
}

}  // namespace jaxpool::windows
