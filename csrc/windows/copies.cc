#include "windows/copies.h"

namespace jaxpool::windows {
namespace {

// Calls `visit(is_after, link)` for each link of one of `targets` that leads through the padding.
template <class Visit>
void for_each_copy(const Mapping& mapping, Range targets, Visit visit) {
  const Axis& axis = mapping.axis;
  if (!axis.has_copies()) return;
  for (const bool is_after : {false, true}) {
    const Range padding = is_after ? Range{axis.size, axis.size + axis.high} : Range{-axis.low, 0};
    for (Index position = padding.begin; position < padding.end; ++position) {
      const Index cell = axis.cell(position);
      if (mapping.backward && !targets.holds(cell)) continue;
      const Taps on = axis.windows_on(position);
      for (Index i = 0; i < on.count; ++i) {
        const Index window = on.first + i * axis.sharing_step();
        const Index tap = quotient(position - axis.extent(window).begin, axis.dilation);
        if (mapping.backward) {
          visit(is_after, Link{window, tap});
        } else if (targets.holds(window)) {
          visit(is_after, Link{cell, tap});
        }
      }
    }
  }
}

// Whether none of the targets can have a link through the padding.
bool lie_inside(const Mapping& mapping, Range targets) {
  const Axis& axis = mapping.axis;
  if (!mapping.backward) {
    return axis.extent(targets.begin).begin >= 0 && axis.extent(targets.end - 1).end <= axis.size;
  }
  const Index margin = std::max(axis.low, axis.high) + 1;
  return targets.begin >= margin && targets.end <= axis.size - margin;
}

Range hull(Range a, Range b) {
  if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

}  // namespace

Copies copies_of(const Mapping& mapping, Index target) {
  Copies copies;
  if (lie_inside(mapping, {target, target + 1})) return copies;
  for_each_copy(mapping, {target, target + 1}, [&](bool is_after, Link link) {
    (is_after ? copies.after : copies.before).push_back(link);
  });
  return copies;
}

Positions sources_of(const Mapping& mapping, Range targets) {
  const Range own = mapping.reach(targets);
  if (!mapping.axis.has_copies() || lie_inside(mapping, targets)) return {own};
  Range copied;
  for_each_copy(mapping, targets,
                [&](bool, Link link) { copied = hull(copied, {link.source, link.source + 1}); });
  if (copied.size() == 0) return {own};
  const Range gap = {std::min(own.end, copied.end), std::max(own.begin, copied.begin)};
  const bool has_gap = mapping.axis.mode == Mode::kCircular && own.size() > 0 && gap.size() > 0;
  return {hull(own, copied), has_gap ? gap : Range{}};
}

bool holds_originals(const Axis& axis) {
  if (axis.dilation != 1 || axis.mode == Mode::kCircular ||
      std::max(axis.low, axis.high) >= axis.size)
    return false;
  // The outermost copies of the first and the last window lie the furthest from their originals.
  const Range first = axis.extent(0), last = axis.extent(axis.out - 1);
  const Index outermost = std::min(last.end, axis.size + axis.high) - 1;
  return first.holds(axis.cell(first.begin)) && last.begin < axis.size &&
         last.holds(axis.cell(outermost));
}

}  // namespace jaxpool::windows
