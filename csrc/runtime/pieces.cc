#include "runtime/pieces.h"

namespace jaxpool {
namespace {

Index reach(const Axis& axis, Index windows) { return (windows - 1) * axis.stride + axis.span(); }

void require_sound(const Axis& axis) {
  require(!axis.bins && reach(axis, axis.out) <= INT32_MAX, "the windows must slide within int32");
  require((axis.out - 1) * axis.stride < axis.low + axis.size + axis.high,
          "a window starts past the padding");
}

// In blocks, which compilers turn into vector instructions.
void add(float* __restrict to, const float* __restrict from, Index count) {
  constexpr int kBlock = 8;
  for (; count >= kBlock; count -= kBlock, to += kBlock, from += kBlock) {
    for (int i = 0; i < kBlock; ++i) to[i] += from[i];
  }
  for (Index i = 0; i < count; ++i) to[i] += from[i];
}

}  // namespace

Piece::Layout Piece::layout() const {
  const Index width = axes[kWidth].size, start = starts[kWidth], size = whole[kWidth].size;
  const Index begin = std::clamp<Index>(-start, 0, width);
  const Index end = std::clamp<Index>(size - start, begin, width);
  std::vector<std::pair<Index, Index>> edges;
  for (Index w = begin ? 0 : end; w < width; w = w + 1 == begin ? end : w + 1) {
    edges.emplace_back(w * channels, cell(kWidth, w));
  }
  // Rows that are copies come last, so that the others follow each other in memory.
  std::vector<std::pair<Index, Index>> rows, copies;
  for (Index d = 0; d < axes[0].size; ++d) {
    const Index depth = cell(0, d);
    for (Index h = 0; h < axes[1].size; ++h) {
      const Index height = cell(1, h), least = std::min(depth, height);
      const bool is_own = depth == starts[0] + d && height == starts[1] + h;
      (is_own ? rows : copies)
          .emplace_back((d * axes[1].size + h) * width * channels,
                        least < 0 ? least : (depth * whole[1].size + height) * size * channels);
    }
  }
  rows.insert(rows.end(), copies.begin(), copies.end());
  return {begin, end, std::move(rows), std::move(edges)};
}

void Piece::gather_mask(const MaskReader& mask, std::uint8_t* dense) const {
  for_each_stretch([&](Index at, Index from, Index count) {
    if (from < 0) return void(std::memset(dense + at, from == kZero, count));
    mask.copy(from, count, dense + at);
  });
}

Pieces::Pieces(const Windowed& call, const Array& array, PieceSize size, bool with_overhang)
    : axes_(call.axes),
      with_overhang_(with_overhang),
      items_(array.shape.front()),
      channels_(array.shape.back()) {
  double dense = double(channels_);
  for (const Axis& axis : call.axes) {
    require_sound(axis);
    dense *= double(reach(axis, axis.out));
  }
  if (!(dense < 0x1p40)) throw std::bad_alloc();
  if (items_ == 0 || channels_ == 0) return;
  while (banded_ < kWidth && axes_[banded_].out == 1) ++banded_;
  const Axis& axis = axes_[banded_];
  useful_threads_ = useful_threads(double(items_) * dense * size.work);

  group_size_ = std::clamp<Index>(size.elements / Index(dense), 1, items_);
  const Index rows = size.elements / (Index(dense) / reach(axis, axis.out));
  const Index windows = std::max<Index>((rows - axis.span()) / axis.stride + 1,
                                        ceil_div(size.spans * axis.span(), axis.stride));
  band_size_ = ceil_div(axis.out, ceil_div(axis.out, windows));
  groups_ = ceil_div(items_, group_size_);
  bands_ = ceil_div(axis.out, band_size_);
}

Piece Pieces::piece(Index group, Index band) const {
  Piece piece;
  piece.items = {group * group_size_, std::min((group + 1) * group_size_, items_)};
  piece.channels = channels_;
  piece.whole = axes_;
  piece.first_result = piece.items.begin;
  for (int a = 0; a < kRank; ++a) {
    const Axis& axis = axes_[a];
    const Index first = a == banded_ ? band * band_size_ : 0;
    const Index out = a == banded_ ? std::min(band_size_, axis.out - first) : axis.out;
    piece.starts[a] = first * axis.stride - axis.low;
    Index size = reach(axis, out);
    if (!with_overhang_) size = std::min(size, axis.size + axis.high - piece.starts[a]);
    piece.axes[a] = {false, size, out, axis.kernel, out > 1 ? axis.stride : 1, axis.dilation};
    piece.first_result = piece.first_result * axis.out + first;
  }
  piece.first_result *= channels_;
  return piece;
}

bool Pieces::run_by_channels(const Windowed& call,
                             const std::function<void(const Windowed&)>& run) const {
  // The copies cost more than they save unless the piece is several times too large.
  constexpr Index kMostElements = 128 << 10, kFewestParts = 5, kMostParts = 32;
  const Index parts = groups_ == 0 ? 0 : ceil_div(piece(0, 0).elements(), kMostElements);
  if (parts < kFewestParts || channels_ == 1) return false;
  const Index width = ceil_div(channels_, std::min(parts, kMostParts));
  std::vector<Buffer> memory(call.operands.size() + call.results.size() + 1);
  for (Index first = 0; first < channels_; first += width) {
    const Index count = std::min(width, channels_ - first);
    const auto copy = [&](const Array& whole, const Array& part, bool into_part) {
      const Index size = bytes_of(whole.type), pixels = part.elements() / count;
      char *all = static_cast<char*>(whole.data) + first * size,
           *few = static_cast<char*>(part.data);
      for (Index i = 0; i < pixels; ++i, all += channels_ * size, few += count * size) {
        std::memcpy(into_part ? few : all, into_part ? all : few, count * size);
      }
    };
    Buffer* next = memory.data();
    const auto narrow = [&](Array& array, bool is_read) {
      const Array whole = array;
      array.shape.back() = count;
      array.data = next++->hold<char>(array.elements() * bytes_of(array.type));
      if (is_read) copy(whole, array, true);
    };
    Windowed own = call;
    for (Array& array : own.operands) narrow(array, true);
    for (Array& array : own.results) narrow(array, false);
    if (own.mask && own.mask->shape.back() > 1) narrow(*own.mask, true);
    run(own);
    for (std::size_t i = 0; i < own.results.size(); ++i)
      copy(call.results[i], own.results[i], false);
  }
  return true;
}

void Pieces::forward(const Threads& threads, const std::function<void(const Piece&)>& task) const {
  share_tasks(
      threads, useful_threads_, groups_ * bands_,
      [&](Index i) { task(piece(i / bands_, i % bands_)); }, trim_scratch);
}

// The bands of an item add to the same cells, so one thread takes them all.
void Pieces::backward(const Threads& threads, float* gradient,
                      const std::function<const float*(const Piece&)>& task) const {
  const Index item_size = axes_[0].size * axes_[1].size * axes_[2].size * channels_;
  const auto run_group = [&](Index group) {
    // The gradient holds sums up to here, and nothing yet from here on.
    Index written = group * group_size_ * item_size;
    for (Index band = 0; band < bands_; ++band) {
      const Piece own = piece(group, band);
      const float* dense = task(own);
      own.for_each_stretch(
          [=, &written](Index at, Index from, Index count) __attribute__((always_inline)) {
            if (from < 0) return;
            if (count == 1 && from < written) {
              gradient[from] += dense[at];
              return;
            }
            if (written < from) std::fill(gradient + written, gradient + from, 0.0f);
            const Index shared = std::clamp<Index>(written - from, 0, count);
            add(gradient + from, dense + at, shared);
            float* fresh = gradient + from + shared;
            if (shared < count) copy_bytes(fresh, dense + at + shared, 4 * (count - shared), fresh);
            written = std::max(written, from + count);
          });
    }
    const Index end = std::min((group + 1) * group_size_, items_) * item_size;
    std::fill(gradient + written, gradient + end, 0.0f);
  };
  share_tasks(threads, useful_threads_, groups_, run_group, trim_scratch);
}

}  // namespace jaxpool
