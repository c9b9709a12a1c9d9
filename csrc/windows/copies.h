// Padding that copies cells, as further taps on those cells. No copy is made.
#pragma once

#include <vector>

#include "runtime/axis.h"

namespace jaxpool::windows {

// A source of a target, and which tap of the window lies on the cell or its copy.
struct Link {
  Index source;
  Index tap;
};

// What a target is made of beside `Mapping::taps`: through the padding before and after the axis.
struct Copies {
  std::vector<Link> before, after;

  bool empty() const { return before.empty() && after.empty(); }
};
Copies copies_of(const Mapping& mapping, Index target);

// A range of positions along an axis, from which one stretch in the middle may be left out.
struct Positions : Range {
  Range gap = {};

  Index size() const { return end - begin - gap.size(); }
  Index operator[](Index i) const { return begin + i + (begin + i >= gap.begin ? gap.size() : 0); }
  Index index_of(Index position) const {
    return position - begin - (position >= gap.end ? gap.size() : 0);
  }
};

// Every source of the given targets. Only circular padding, which joins both ends, leaves a gap.
Positions sources_of(const Mapping& mapping, Range targets);

// Whether each window also holds the cells whose copies it holds.
bool holds_originals(const Axis& axis);

}  // namespace jaxpool::windows
