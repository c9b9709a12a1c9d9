// Plans a call, and runs its tiles with the kernels of the chosen instruction set.
#include <cstring>

#include "windows/methods.h"
#include "windows/workspace.h"

namespace jaxpool::windows {
namespace {

thread_local Workspace workspace;

void run_tiles(const Plan& plan, const Threads& threads) {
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
      real[a].push_back(
          axis.window(i, axis.has_copies() ? axis.real() : Range{0, axis.size}).count);
      all[a].push_back(axis.window(i, axis.counted(padded)).count);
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

// Pools the mask in its own shape, which is mostly far smaller than that of the data.
void pool_mask(Call& call, Buffer& memory, const Threads& threads) {
  const bool counts = call.divisor.follows_mask();
  Array& pooled =
      call.pooled_mask = {counts ? Type::kInt32 : Type::kUint8, nullptr, call.mask->shape};
  for (int a = 0; a < kRank; ++a) pooled.shape[a + 1] = call.axes[a].out;
  pooled.data = memory.hold<char>(pooled.elements() * bytes_of(pooled.type));

  Call of_mask;
  of_mask.operation = counts ? Operation::kWindowSum : Operation::kWindowMax;
  for (int a = 0; a < kRank; ++a) {
    // Zeros are counted afterwards, and an extreme of nothing but zeros is 0 in any case.
    of_mask.axes[a] = call.axes[a];
    if (call.axes[a].mode == Mode::kZeros) of_mask.axes[a].mode = Mode::kNone;
  }
  of_mask.operands = {*call.mask};
  of_mask.results = {pooled};
  run_unchecked(of_mask, threads);
  if (counts) make_divisors(call, pooled);
}

}  // namespace

void run_unchecked(const Call& given, const Threads& threads) {
  Call call = given;
  const bool is_max = call.operation == Operation::kWindowMax;
  for (Axis& axis : call.axes) {
    // A second tap on a cell changes no extreme.
    if (is_max && axis.has_copies() && holds_originals(axis)) axis.mode = Mode::kNone;
  }
  const Plan plan(call);
  if (plan.needs_padding) return run_on_padded_pieces(given, threads);
  Buffer pooled_mask;
  if ((is_max && call.mask) || call.divisor.follows_mask()) pool_mask(call, pooled_mask, threads);
  run_tiles(plan, threads);
}

void run(const Call& call, const Threads& threads) {
  check(call);
  if (call.operands[0].elements() > 0) run_unchecked(call, threads);
}

}  // namespace jaxpool::windows
