// Cuts a call into tiles that fit the caches, and that are many enough to share among threads.
#include "windows/plan.h"

namespace jaxpool::windows {
namespace {

// How small tiles should be, and what may be given up for that.
struct Goal {
  double scratch_bytes;
  double touched_bytes;
  Index least_row_bytes;  // Short stretches of memory are read slowly.
  Index least_channel_bytes;
  double tolerance;  // By which factor the work of the whole call may grow.
};

// In bytes, for one item of the batch.
struct Estimate {
  double scratch = 0;  // The largest result between two passes of a tile.
  double touched = 0;  // The larger of what a tile reads and writes.
  double work = 0;     // What all passes of all tiles read and write.
};

Estimate estimate(const Plan& plan, const TileSize& size) {
  double volume = double(size.channels * plan.lane_bytes());
  double tiles = double(plan.channels) / double(size.channels);
  double growth[kRank];
  for (int a = 0; a < kRank; ++a) {
    const Mapping& mapping = plan.mappings[a];
    const Index middle = (mapping.targets() - size.targets[a]) / 2;
    const Index reach = sources_of(mapping, {middle, middle + size.targets[a]}).size();
    const double sources = double(std::max<Index>(reach, 1));
    volume *= sources;
    growth[a] = double(size.targets[a]) / sources;
    tiles *= double(mapping.targets()) / double(size.targets[a]);
  }

  Estimate result;
  result.touched = volume;
  if (plan.scatters()) {
    constexpr double kScatterCost = 16;  // It moves lanes, where the other methods move vectors.
    const double cells = volume * growth[0] * growth[1] * growth[2];
    result.touched = std::max(volume, cells) / 4;  // Nothing is prefetched, so tiles may be larger.
    result.work = (kScatterCost * volume + cells) * tiles;
    return result;
  }
  const double parts = plan.has_codes() ? 2 : 1;
  if (plan.call.operand_mask() && !plan.masks_pixels)
    result.scratch = volume / double(2 * plan.lane_bytes());
  for (int p = 0; p < plan.pass_count; ++p) {
    const Pass& pass = plan.passes[p];
    const bool reads_operand = p == 0 && !plan.divides_first && !pass.transposed &&
                               (pass.method == Method::kDirect || plan.reads_values);
    if (!reads_operand) result.scratch = std::max(result.scratch, volume * parts);
    // A direct pass does no more for the cells that it shares with another tile.
    if (!reads_operand || pass.method != Method::kDirect) result.work += volume * tiles;
    const double sources = volume;
    for (int a = 0; a < kRank; ++a) volume *= pass.pools(a) ? growth[a] : 1;
    double taps = 1;
    for (int a = 0; a < kRank; ++a) taps *= pass.pools(a) ? plan.mappings[a].taps_per_target() : 1;
    if (pass.method == Method::kRolled) taps = 2 * plan.mappings[kWidth].taps_per_target();
    result.work +=
        (pass.method == Method::kScan ? sources + 2 * volume : volume * (1 + taps / 2)) * tiles;
  }
  const Pass& last = plan.passes[plan.pass_count - 1];
  const bool writes_result = !plan.converts && !last.transposed;
  if (!writes_result || (plan.divisor.kind != Divisor::kFixed && !plan.divides_first)) {
    result.scratch = std::max(result.scratch, volume * parts);
  }
  result.touched = std::max(result.touched, volume);
  return result;
}

// The methods for few channels work on several rows at once, and want this many in a tile.
Index least_rows(const Plan& plan) {
  constexpr Index kTransposedRows = 32;
  for (int p = 0; p < plan.pass_count; ++p) {
    if (plan.passes[p].transposed) return kTransposedRows;
    if (plan.passes[p].method == Method::kShuffled) return kBlock;
  }
  return 1;
}

// Halves one spatial axis of `size`, or the channels if `a` is kRank. Returns false if that would
// leave the vectors or the prefetcher too little to work on.
bool halve(const Plan& plan, const Goal& goal, int a, TileSize& size) {
  Index& extent = a == kRank ? size.channels : size.targets[a];
  Index multiple = 1;
  if (a == kRank) {
    multiple = goal.least_channel_bytes / plan.lane_bytes();
  } else if (a == kWidth) {
    if (plan.mappings[a].axis.mode == Mode::kCircular) return false;
    const double per_target = std::max(plan.mappings[a].sources_per_target(), 1.0);
    const double row_bytes = double(extent * plan.channels * plan.lane_bytes()) * per_target;
    if (row_bytes < double(2 * goal.least_row_bytes)) return false;
    // Tiles of a backward pass are alike only if they start at the same phase of the stride.
    if (plan.mappings[a].backward && plan.mappings[a].axis.stride <= kBlock) {
      multiple = plan.mappings[a].axis.stride;
    }
  } else {
    multiple = ceil_div(least_rows(plan), size.targets[1 - a]);
  }
  const Index half = round_up(ceil_div(extent, 2), multiple);
  if (half >= extent) return false;
  if (a >= kWidth && plan.uses(Method::kRolled)) {
    // The runs of a rolled pass lie along the channels or the rows, and the last must not be too
    // short.
    const Index rest = (a == kRank ? plan.channels : plan.mappings[a].targets()) % half;
    if (rest != 0 && rest < Rolls::kShortestRun) return false;
  }
  extent = half;
  return true;
}

// Halves the outermost axis for which that does not add too much work. Neighbouring tiles read the
// cells that their windows share, and each takes them through the early passes anew.
bool shrink(Plan& plan, const Goal& goal, double limit) {
  for (int a = 0; a <= kRank; ++a) {
    TileSize size = plan.tile_size;
    if (halve(plan, goal, a, size) && estimate(plan, size).work <= limit) {
      plan.tile_size = size;
      return true;
    }
  }
  return false;
}

void size_pooling_tiles(Plan& plan) {
  // Where it is cheap, tiles are small, but still worth the microsecond that starting one takes.
  // Only to stay within the second-level cache are rows cut short, or cells read many times.
  constexpr double kNearScratch = 56 << 10;
  constexpr double kNearTouched = 256 << 10;
  constexpr double kFarScratch = 160 << 10;
  constexpr double kNearTolerance = 1.15;
  const Goal kGoals[] = {{kNearScratch, kNearTouched, 16 << 10, 8 << 10, kNearTolerance},
                         {kFarScratch, 2 << 20, 1 << 10, 128, 1.3},
                         {512 << 10, 8 << 20, 256, 64, 2},
                         {4 << 20, 64 << 20, 256, 64, 4}};
  TileSize& size = plan.tile_size;
  size.batch = std::max<Index>(least_rows(plan) / (size.targets[0] * size.targets[1]), 1);
  size.batch = std::min(size.batch, plan.batch);

  // How many items of the batch a tile has room for.
  const auto room = [&](const Goal& goal) {
    const Estimate item = estimate(plan, size);
    return Index(std::min(goal.scratch_bytes / std::max(item.scratch, 1.0),
                          goal.touched_bytes / item.touched));
  };
  size.batch = std::min(std::max(size.batch, room(kGoals[0])), plan.batch);
  // A rolled pass takes the same place in two items at once.
  if (plan.uses(Method::kRolled) && size.batch > 2) size.batch -= size.batch % 2;
  const double least_work = estimate(plan, size).work;
  // The pixels of a tile must lie as far apart in the mask as in the operand.
  if (plan.masks_pixels && plan.call.operand_mask()->shape.front() != plan.batch) size.batch = 1;
  for (const Goal& goal : kGoals) {
    while (room(goal) < size.batch && shrink(plan, goal, least_work * goal.tolerance)) continue;
  }
}

// An index may point anywhere in its plane, so a tile takes whole planes. The channels are cut only
// if the batch gives too few tiles, and never within a line of the cache.
void size_indexed_tiles(Plan& plan) {
  constexpr Index kEnoughTiles = 4, kTileBytes = 128 << 10, kLeastChannelBytes = 128;
  TileSize& size = plan.tile_size;
  const Index bytes = bytes_of(plan.call.operands[0].type);
  const Axis& axis = plan.mappings[kWidth].axis;
  const Index item_bytes = (axis.size + axis.out) * plan.channels * bytes;
  size.batch = std::max<Index>(kTileBytes / item_bytes, 1);
  if (item_bytes > 2 * kTileBytes) {
    const Index part = ceil_div(plan.channels, ceil_div(kEnoughTiles, plan.batch));
    size.channels = std::min(round_up(part, kLeastChannelBytes / bytes), plan.channels);
  }
}

bool is_indexed(const Call& call) {
  return call.operation == Operation::kPlace || call.operation == Operation::kPlaceTranspose;
}

// Takes the lowest digit off `tile`, and returns the part of `total` that it stands for.
Range take_part(Index& tile, Index total, Index part) {
  if (part >= total) return {0, total};
  const Index parts = ceil_div(total, part), rest = quotient(tile, parts);
  const Index begin = (tile - rest * parts) * part;
  tile = rest;
  return {begin, std::min(begin + part, total)};
}

}  // namespace

void choose_tiles(Plan& plan) {
  TileSize& size = plan.tile_size;
  for (int a = 0; a < kRank; ++a) size.targets[a] = plan.mappings[a].targets();
  size.channels = plan.channels;
  double item_work;
  if (is_indexed(plan.call)) {
    size_indexed_tiles(plan);
    const Axis& axis = plan.mappings[kWidth].axis;
    item_work = double((axis.size + 4 * axis.out) * plan.channels) * sizeof(float);
  } else {
    size_pooling_tiles(plan);
    item_work = estimate(plan, size).work;
  }
  plan.useful_threads = useful_threads(item_work * double(plan.batch));

  plan.tile_count = ceil_div(plan.batch, size.batch) * ceil_div(plan.channels, size.channels);
  for (int a = 0; a < kRank; ++a) {
    plan.tile_count *= ceil_div(plan.mappings[a].targets(), size.targets[a]);
  }
}

Box Plan::box(Index tile) const {
  Box box;
  box.channels = take_part(tile, channels, tile_size.channels);
  // The depth runs faster than the height, so that the planes which two tiles share are still in
  // the cache for the second.
  for (int a : {kWidth, kDepth, kHeight}) {
    box.targets[a] = {take_part(tile, mappings[a].targets(), tile_size.targets[a])};
    box.sources[a] = sources_of(mappings[a], box.targets[a]);
  }
  box.sources[kWidth].gap = {};  // The kernels read whole rows.
  box.batch = take_part(tile, batch, tile_size.batch);
  return box;
}

}  // namespace jaxpool::windows
