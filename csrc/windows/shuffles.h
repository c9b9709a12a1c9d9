// Writes the recipes that Method::kShuffled follows.
#pragma once

#include "windows/grid.h"

namespace jaxpool::windows {

// The recipe for pooling the rows of `source` along the width, with vectors of `lanes` elements.
// `line` has the taps of the `targets` pixels that a row gives. Short rows are taken in groups, but
// only if `may_group`.
//
// Every lane meets its taps in their order, so the results do not depend on `lanes`.
Shuffles write_shuffles(const Mapping& mapping, const Line& line, const Grid& source, Index targets,
                        bool may_group, int lanes, int vector_bytes);

}  // namespace jaxpool::windows
