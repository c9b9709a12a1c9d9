// Writes the stages of Method::kRolled.
#pragma once

#include "windows/grid.h"

namespace jaxpool::windows {

// Whether the height and the width of a plan should take one rolled pass.
bool should_roll(const Plan& plan);

// Fills in the jobs, the rolls and the overreach of a stage, for vectors of `lanes` elements.
void write_rolls(const Plan& plan, const Box& box, const Grid& source, const Grid& target,
                 int lanes, Stage& stage);

}  // namespace jaxpool::windows
