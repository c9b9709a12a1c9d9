// Each segment is pooled by one task, in the order of its cells.
#include "regions/groups.h"

namespace jaxpool::regions {

void run_segments(const Call& call, const Threads& threads) {
  static constexpr std::int32_t kStart = 0;
  static constexpr float kWeight = 1;
  const Index examples = call.x().shape[0], cells = call.x().shape[1];
  const Index segments = call.y().shape[1];
  const Groups groups(call.operands[1], segments, threads);
  const Loops kernels = chosen_kernels().loops_for(call);
  share_ranges(call, threads, examples * segments, [&](Range range) {
    Rows rows = rows_of(call);
    for (Index row = range.begin; row < range.end; ++row) {
      const Index example = row / segments;
      rows.origin = example * cells;
      kernels.list(rows, {{&kStart, &kWeight, 1}, groups.members(example, row % segments)}, row);
    }
  });
}

}  // namespace jaxpool::regions
