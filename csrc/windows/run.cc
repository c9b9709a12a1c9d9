// Plans a call, and runs its tiles with the kernels of the chosen instruction set.
#include <cstring>

#include "windows/methods.h"
#include "windows/workspace.h"

namespace jaxpool::windows {
namespace {

thread_local Workspace workspace;

void run_tiles(const Call& call, const Threads& threads) {
  const Plan plan(call);
  note_methods(plan);
  const Kernels& kernels = chosen_kernels();
  const auto run_tile = plan.scatters() ? scatter_tile : pool_tile;
  share_tasks(
      threads, plan.useful_threads, plan.tile_count,
      [&](Index tile) { run_tile(plan, tile, kernels, workspace); }, [] { workspace.reset(); });
}

// Turns the counts of unmasked cells into divisors of at least 1, in place.
void make_divisors(const Call& call, Array& counts) {
  std::vector<Index> real[kRank], all[kRank];
  for (int a = 0; a < kRank; ++a) {
    const Axis& axis = call.axes[a];
    const bool padded = call.divisor.kind == Divisor::kUnmaskedOrPadded;
    for (Index i = 0; i < axis.out; ++i) {
      real[a].push_back(padded ? axis.window(i, {0, axis.size}).count : 0);
      all[a].push_back(padded ? axis.window(i, {-axis.low, axis.size + axis.high}).count : 0);
    }
  }
  char* entry = static_cast<char*>(counts.data);
  const Index width = call.axes[kWidth].out, channels = counts.shape.back();
  const Grid grid = {counts.shape.front(), {call.axes[kDepth].out, call.axes[kHeight].out, width}};
  grid.for_each_row([&](Index, Index d, Index h) {
    const Index real_rows = real[kDepth][d] * real[kHeight][h],
                all_rows = all[kDepth][d] * all[kHeight][h];
    for (Index w = 0; w < width; ++w) {
      const Index padding = all_rows * all[kWidth][w] - real_rows * real[kWidth][w];
      for (Index c = 0; c < channels; ++c, entry += sizeof(float)) {
        std::int32_t count;
        std::memcpy(&count, entry, sizeof(count));
        const float divisor = float(std::max<Index>(count + padding, 1));
        std::memcpy(entry, &divisor, sizeof(divisor));
      }
    }
  });
  counts.type = Type::kFloat32;
}

// Pools the mask first, in its own shape, which is mostly far smaller than that of the data.
void run_with_pooled_mask(Call call, const Threads& threads) {
  const bool counts = call.divisor.follows_mask();
  Array& pooled =
      call.pooled_mask = {counts ? Type::kInt32 : Type::kUint8, nullptr, call.mask->shape};
  for (int a = 0; a < kRank; ++a) pooled.shape[a + 1] = call.axes[a].out;
  Buffer memory;
  pooled.data = memory.hold<char>(pooled.elements() * bytes_of(pooled.type));

  Call of_mask;
  of_mask.operation = counts ? Operation::kWindowSum : Operation::kWindowMax;
  std::copy_n(call.axes, kRank, of_mask.axes);
  of_mask.operands = {*call.mask};
  of_mask.results = {pooled};
  run_tiles(of_mask, threads);
  if (counts) make_divisors(call, pooled);
  run_tiles(call, threads);
}

}  // namespace

void run(const Call& call, const Threads& threads) {
  check(call);
  const std::vector<Index>& shape = call.operands[0].shape;
  if (shape.front() == 0 || shape.back() == 0) return;
  const auto has_mode = [](const Axis& axis) { return axis.mode != Mode::kNone; };
  if (std::any_of(call.axes, call.axes + kRank, has_mode))
    return run_on_padded_pieces(call, threads);
  const bool is_masked_max = call.operation == Operation::kWindowMax && call.operand_mask();
  if (is_masked_max || call.divisor.follows_mask()) return run_with_pooled_mask(call, threads);
  run_tiles(call, threads);
}

}  // namespace jaxpool::windows
