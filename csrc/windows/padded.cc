// Padding modes that the tables of a plan cannot serve. The kernels then see one padded piece after
// another.
#include <cstdint>

#include "runtime/pieces.h"
#include "windows/call.h"

namespace jaxpool::windows {
namespace {

// With the results that are made from it, a piece this large stays in the second-level cache.
constexpr Index kPieceBytes = 256 << 10;

Array part_of(const Array& array, const Piece& piece) {
  const Axis* axes = piece.axes;
  return {array.type,
          static_cast<char*>(array.data) + piece.first_result * bytes_of(array.type),
          {piece.items.size(), axes[0].out, axes[1].out, axes[2].out, piece.channels}};
}

// `call` on one piece, with scratch memory in place of its array of cells.
Call call_for(const Call& call, const Piece& piece) {
  Call own = call;
  const Axis* axes = piece.axes;
  std::copy(axes, axes + kRank, own.axes);
  for (Array& array : call.backward() ? own.operands : own.results) array = part_of(array, piece);
  Array& dense = call.backward() ? own.results[0] : own.operands[0];
  dense.data = scratch_bytes(0, piece.elements() * bytes_of(dense.type));
  dense.shape = {piece.items.size(), axes[0].size, axes[1].size, axes[2].size, piece.channels};
  if (call.mask) {
    auto* const kept = scratch<std::uint8_t>(1, piece.elements());
    piece.gather_mask(MaskReader(*call.mask, call.backward() ? call.results[0] : call.operands[0]),
                      kept);
    own.mask = Array{Type::kUint8, kept, dense.shape};
  }
  return own;
}

template <class T>
void gather(const Piece& piece, const Array& cells, const Array& dense) {
  piece.gather(static_cast<const T*>(cells.data), static_cast<T*>(dense.data));
}

// Copies floats into floats of another kind, as sums of one cell.
void convert(Array from, Array to, const Threads& threads) {
  Call call;
  from.shape = to.shape = {1, 1, 1, 1, from.elements()};
  call.operands = {from};
  call.results = {to};
  run_unchecked(call, threads);
}

// A cell and its copies are added up in float32, and are rounded once.
void run_backward_in_float32(const Call& call, const Threads& threads) {
  Call wide = call;
  Buffer memory[2];
  Array &windows = wide.operands[0], &cells = wide.results[0];
  windows = {Type::kFloat32, memory[0].hold<float>(windows.elements()), windows.shape};
  cells = {Type::kFloat32, memory[1].hold<float>(cells.elements()), cells.shape};
  convert(call.operands[0], windows, threads);
  run_on_padded_pieces(wide, threads);
  convert(cells, call.results[0], threads);
}

}  // namespace

void run_on_padded_pieces(const Call& call, const Threads& threads) {
  const bool backward = call.backward();
  const Array& cells = backward ? call.results[0] : call.operands[0];
  if (backward && cells.type != Type::kFloat32) return run_backward_in_float32(call, threads);
  const Index bytes = bytes_of(cells.type);
  const Pieces pieces(call, cells, {kPieceBytes / bytes, 2.0 * double(bytes)}, false);
  const auto run_part = [&](const Windowed& part) {
    Call own = call;
    static_cast<Windowed&>(own) = part;
    run_on_padded_pieces(own, threads);
  };
  if (pieces.run_by_channels(call, run_part)) return;
  if (backward) {
    return pieces.backward(threads, static_cast<float*>(cells.data), [&](const Piece& piece) {
      const Call own = call_for(call, piece);
      run_unchecked(own, {});
      return static_cast<const float*>(own.results[0].data);
    });
  }
  pieces.forward(threads, [&](const Piece& piece) {
    const Call own = call_for(call, piece);
    const auto copy = bytes == 1   ? gather<std::uint8_t>
                      : bytes == 2 ? gather<std::uint16_t>
                                   : gather<std::uint32_t>;
    copy(piece, cells, own.operands[0]);
    run_unchecked(own, {});
  });
}

}  // namespace jaxpool::windows
