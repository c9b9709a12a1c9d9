// Cuts a call into pieces that fit the cache, so that padding is written out one piece at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/mask.h"
#include "runtime/windowed.h"

namespace jaxpool {

// Copies, and fetches the memory some way past `streamed`, which is `to` or `from`. The processor
// does not do that early enough by itself, and for a short row a call of memcpy costs too much.
inline void copy_bytes(void* to, const void* from, Index bytes, const void* streamed) {
  constexpr Index kLine = 64, kAhead = 2048;
  if (bytes < kLine) return void(std::memcpy(to, from, bytes));
  const auto copy_line = [=](Index at) {
    const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(streamed) + at + kAhead;
    __builtin_prefetch(reinterpret_cast<const void*>(ahead));
    std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, kLine);
  };
  for (Index at = 0; at < bytes - kLine; at += kLine) copy_line(at);
  copy_line(bytes - kLine);
}

// Neighbouring items, or a band of one item's windows. Its results lie side by side.
struct Piece {
  Range items;
  Index channels = 0;
  // The same windows, on a dense array that holds what they read: without padding or overhang.
  Axis axes[kRank];
  // The call's own axes, and the position on each of them at which that array starts.
  const Axis* whole = nullptr;
  Index starts[kRank] = {};
  Index first_result = 0;

  Index elements() const {
    return items.size() * axes[0].size * axes[1].size * axes[2].size * channels;
  }
  Index results() const {
    return items.size() * axes[0].out * axes[1].out * axes[2].out * channels;
  }

  // The cell that position `i` of the dense array copies along axis `a`, or kZero or kAbsent.
  Index cell(int a, Index i) const { return whole[a].cell(starts[a] + i); }

  // Where the parts of one item's dense array come from. Each pair is a place in that array, and
  // what it copies.
  struct Layout {
    Index begin, end;  // The positions along the width that lie on cells.
    std::vector<std::pair<Index, Index>> rows;
    std::vector<std::pair<Index, Index>> edges;  // The other positions of a row.
  };
  Layout layout() const;

  // Calls `visit(at, from, count)` for stretches that cover the dense array. `from` is where the
  // stretch's cells lie in the call's array, or kZero or kAbsent.
  template <class Visit>
  void for_each_stretch(Visit visit) const {
    const auto [begin, end, rows, edges] = layout();
    const Index width = axes[kWidth].size, start = starts[kWidth], size = whole[kWidth].size;
    const Index step = channels, item_size = whole[0].size * whole[1].size * size * step;
    const Index dense_size = Index(rows.size()) * width * step;
    for (Index item = items.begin; item < items.end; ++item) {
      for (const auto& [offset, row] : rows) {
        const Index at = (item - items.begin) * dense_size + offset;
        const Index from = item * item_size + row;
        if (begin < end) {
          visit(at + begin * step, row < 0 ? row : from + (start + begin) * step,
                (end - begin) * step);
        }
        for (const auto& [w, source] : edges) {
          const Index least = std::min(row, source);
          visit(at + w, least < 0 ? least : from + source * step, step);
        }
      }
    }
  }

  // Fills the dense array from the call's, with 0 wherever no cell is copied.
  template <class T>
  void gather(const T* cells, T* dense) const {
    for_each_stretch([=](Index at, Index from, Index count) {
      if (count == 1) {
        dense[at] = from < 0 ? T() : cells[from];
      } else if (from < 0) {
        std::memset(dense + at, 0, count * sizeof(T));
      } else {
        copy_bytes(dense + at, cells + from, count * Index(sizeof(T)), cells + from);
      }
    });
  }

  // The same for a mask, in which a zero of the padding is kept, and an absent cell is not.
  void gather_mask(const MaskReader& mask, std::uint8_t* dense) const;
};

struct PieceSize {
  Index elements;  // Of the dense array, roughly.
  double work;     // The time for one element, as a number of bytes that take as long to move.
  // Neighbouring bands both copy what their windows share, so a band is at least this many windows'
  // spans long.
  Index spans = 1;
};

class Pieces {
 public:
  // `array` is any array of the call, and gives its items and channels. A piece's dense array has
  // the overhang of ceil mode, as absent cells, only if `with_overhang`.
  Pieces(const Windowed& call, const Array& array, PieceSize size, bool with_overhang = true);

  // A piece holds whole windows and all channels, so for long windows it can be far larger than
  // was asked. In that case this hands `run` one copy of a few channels of `call` after another,
  // and returns true. All arrays of the call must have five axes.
  bool run_by_channels(const Windowed& call, const std::function<void(const Windowed&)>& run) const;

  // Runs `task` on every piece.
  void forward(const Threads& threads, const std::function<void(const Piece&)>& task) const;

  // `task` gives the gradient by a piece's dense array. Those are added up into `gradient`.
  void backward(const Threads& threads, float* gradient,
                const std::function<const float*(const Piece&)>& task) const;

 private:
  Piece piece(Index group, Index band) const;

  const Axis* axes_;
  bool with_overhang_;
  Index items_, channels_;
  int banded_ = 0;  // The outermost axis that is longer than 1.
  Index group_size_ = 1, band_size_ = 1, groups_ = 0, bands_ = 0, useful_threads_ = 1;
};

}  // namespace jaxpool
