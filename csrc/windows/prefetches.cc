// While one tile is computed, the memory of the next is fetched, at an even pace. The next tile is
// taken to have the same shape, so the offsets are part of the program.
#include "windows/program.h"

namespace jaxpool::windows {
namespace {

constexpr Index kLineBytes = 64;

// Bytes of a stream that follow each other.
struct Piece {
  Stream stream;
  Range bytes;
};

void add_pieces(const Grid& grid, Index origin, Type type, Stream stream,
                std::vector<Piece>& pieces) {
  constexpr Index kLeastBytes = 512;  // A job takes on only one piece, so short ones do not pay.
  const Index size = bytes_of(type);
  const bool has_gaps = grid.stride[kWidth] > 2 * grid.channels;
  if (has_gaps || grid.elements() == 0) return;
  const std::size_t first = pieces.size();
  grid.for_each_row([&](Index item, Index d, Index h) {
    const Index begin = (origin + grid.offset(item, d, h)) * size;
    const Index end =
        begin + ((grid.size[kWidth] - 1) * grid.stride[kWidth] + grid.channels) * size;
    if (pieces.size() > first && begin - pieces.back().bytes.end < kLeastBytes) {
      pieces.back().bytes.end = end;
    } else {
      pieces.push_back({stream, {begin, end}});
    }
  });
  if (pieces.back().bytes.size() < kLeastBytes) pieces.resize(first);
}

// The sources of a tile, without those that the tiles just before it have read too. Its origin
// counts from the start of the tile.
Part fresh_sources(const Plan& plan, const Box& box) {
  Part part = operand_part(plan, box);
  part.origin = 0;
  const bool cuts_depth = plan.tile_size.targets[kDepth] < plan.mappings[kDepth].targets();
  const int axis = cuts_depth ? kDepth : kHeight;
  const Mapping& mapping = plan.mappings[axis];
  const Index targets = plan.tile_size.targets[axis];
  if (targets == mapping.targets() || part.grid.skips()) return part;
  const Index size =
      std::min(part.grid.size[axis], ceil_div(targets * mapping.sources(), mapping.targets()));
  part.origin = (part.grid.size[axis] - size) * part.grid.stride[axis];
  part.grid.size[axis] = size;
  return part;
}

// A job that can prefetch: how many steps it takes, and about how many vectors it handles in all.
struct Host {
  Job* job;
  Index steps;
  double work;
};

std::vector<Host> find_hosts(Program& program, const Kernels& kernels, Index lanes) {
  std::vector<Host> hosts;
  for (Stage& stage : program.stages) {
    if (!stage.rolls.steps.empty()) continue;
    for (std::size_t j = 0; j < stage.jobs.size(); ++j) {
      Job& job = stage.jobs[j];
      const Index vectors = ceil_div(job.run, lanes);
      if (stage.shuffles) {
        const double picks = stage.shuffles->columns.back().picks;
        if (j % kBlock == 0)
          hosts.push_back({&job, vectors, double(vectors) * kBlock * (2 * picks + 2)});
      } else if (stage.kernel == kernels.transpose) {
        const Index squares = vectors * ceil_div(job.rows, lanes);
        hosts.push_back({&job, squares, double(squares * lanes) * 6});
      } else if (!stage.scan.taps.empty()) {
        const Index steps = job.repeats * Index(stage.scan.taps.size());
        hosts.push_back({&job, steps, double(steps) * double(6 * vectors + 12)});
      } else {
        const double taps = double(job.rows) * job.count;
        hosts.push_back({&job, job.repeats, job.repeats * (double(vectors) * (taps + 2) + 3)});
      }
    }
  }
  return hosts;
}

}  // namespace

void schedule_prefetches(const Plan& plan, const Box& box, const Kernels& kernels,
                         Program& program) {
  // Both this tile and the next must fit the second-level cache.
  constexpr Index kMostBytes = 288 << 10;
  // A stretch is read in order, and its kernel prefetches for itself.
  if (plan.passes[0].method == Method::kStretches && plan.reads_values) return;
  const Call& call = plan.call;
  const Part fresh = fresh_sources(plan, box);
  const Grid result = result_part(plan, box).grid;
  std::vector<Piece> pieces;
  const auto add = [&](const Grid& grid, Index origin, const Array& array, Stream stream) {
    if (grid.elements() * bytes_of(array.type) <= kMostBytes)
      add_pieces(grid, origin, array.type, stream, pieces);
  };
  // A lone direct pass reads a few long streams, and has little else to do. The processor follows
  // those better by itself, unless they are too large for any cache, or more is written than read.
  constexpr Index kCachedBytes = 10 << 20;
  const bool is_lone = program.stages.size() == 1 && plan.passes[0].method == Method::kDirect;
  const bool needs_all = !is_lone || result.elements() >= 2 * fresh.grid.elements();
  if (!needs_all && fresh.array_elements * bytes_of(call.operands[0].type) <= kCachedBytes) return;
  // A rolled stage prefetches for itself.
  if (program.stages.front().rolls.steps.empty())
    add(fresh.grid, fresh.origin, call.operands[0], kOperandStream);
  if (needs_all && program.stages.back().rolls.steps.empty())
    add(result, 0, call.results[0], kResultStream);
  if (call.operation == Operation::kPut)
    add(fresh.grid, fresh.origin, call.operands[1], kWinnerStream);
  if (call.operation == Operation::kWindowArgmax) add(result, 0, call.results[1], kWinnerStream);

  const std::vector<Host> hosts =
      find_hosts(program, kernels, kernels.vector_bytes / plan.lane_bytes());
  double bytes = 0, work = 0;
  for (const Piece& piece : pieces) bytes += double(piece.bytes.size());
  for (const Host& host : hosts) work += host.work;
  auto piece = pieces.begin();
  for (const Host& host : hosts) {
    if (piece == pieces.end()) break;
    const double share = std::min(bytes * host.work / work, double(piece->bytes.size()));
    work -= host.work;
    if (host.steps == 0) continue;
    const Index lines = Index(share / double(kLineBytes * host.steps) + 0.7);
    host.job->prefetch = {piece->bytes.begin, std::int32_t(lines), piece->stream};
    const Index fetched = std::min(lines * kLineBytes * host.steps, piece->bytes.size());
    piece->bytes.begin += fetched;
    bytes -= double(fetched);
    // A rest that is too short for the next job is left to the processor.
    if (piece->bytes.size() < kLineBytes * host.steps / 2 + 1)
      bytes -= double((piece++)->bytes.size());
  }
}

}  // namespace jaxpool::windows
