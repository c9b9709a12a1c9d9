// Medians: turns each piece into keys, and the medians' keys back into values.
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "filters/call.h"
#include "filters/loops.h"
#include "runtime/pieces.h"

namespace jaxpool::filters {
namespace {

// Above this many cells, counting is faster than sorting.
constexpr Index kSortedCells = 256;
constexpr Index kPieceElements = 32 << 10;
// So many windows go to the vector loop at a time.
constexpr Index kBatch = 1024;

template <class T>
struct IntegerKeys {
  using Stored = T;
  static std::int32_t key(T value) { return value; }
  static T value(std::int32_t key) { return T(key); }
};

// Both zeros have the key 0.
template <class Bits, Bits kInfinity>
struct FloatKeys {
  using Stored = Bits;
  static constexpr int kSignBit = 8 * sizeof(Bits) - 1;
  static constexpr std::int32_t kMagnitude = std::int32_t((1u << kSignBit) - 1);

  static std::int32_t key(Bits bits) {
    const std::int32_t magnitude = bits & kMagnitude, sign = -std::int32_t(bits >> kSignBit);
    return magnitude > std::int32_t(kInfinity) ? kNanKey : (magnitude ^ sign) - sign;
  }
  static Bits value(std::int32_t key) {
    return Bits((std::abs(key) & kMagnitude) | std::uint32_t(key < 0) << kSignBit);
  }
};

// Batcher's odd-even merge sort, without the comparisons that cannot move the median.
std::vector<Comparison> comparisons_for(Index count) {
  std::vector<Comparison> all, kept;
  for (Index run = 1; run < count; run *= 2) {
    for (Index gap = run; gap > 0; gap /= 2) {
      for (Index i = gap % run; i + gap < count; ++i) {
        const bool in_turn = ((i - gap % run) & gap) == 0, same_run = (i ^ (i + gap)) < 2 * run;
        if (in_turn && same_run) all.push_back({std::uint16_t(i), std::uint16_t(i + gap)});
      }
    }
  }
  std::vector<bool> needed(count);
  needed[(count - 1) / 2] = true;
  for (auto c = all.rbegin(); c != all.rend(); ++c) {
    if (!needed[c->low] && !needed[c->high]) continue;
    needed[c->low] = needed[c->high] = true;
    kept.push_back(*c);
  }
  return {kept.rbegin(), kept.rend()};
}

// Where each of these points lies in a piece's dense array, in row-major order: every window's
// first tap if `windows`, and otherwise every tap of the first window.
template <class Visit>
void for_each_point(const Piece& piece, bool windows, Visit visit) {
  Index counts[kRank], steps[kRank], size = piece.channels;
  for (int a = kWidth; a >= 0; --a) {
    const Axis& axis = piece.axes[a];
    counts[a] = windows ? axis.out : axis.kernel;
    steps[a] = size * (windows ? axis.stride : axis.dilation);
    size *= axis.size;
  }
  const Index items = windows ? piece.items.size() : 1, channels = windows ? piece.channels : 1;
  for (Index item = 0; item < items; ++item) {
    for (Index d = 0; d < counts[0]; ++d) {
      for (Index h = 0; h < counts[1]; ++h) {
        for (Index w = 0; w < counts[2]; ++w) {
          const Index at = item * size + d * steps[0] + h * steps[1] + w * steps[2];
          for (Index c = 0; c < channels; ++c) visit(at + c);
        }
      }
    }
  }
}

template <class T>
void store_winners(const std::int32_t* winners, Index count, const Array& result, Index first) {
  std::copy(winners, winners + count, static_cast<T*>(result.data) + first);
}

// Fills in the keys of a piece's dense array, and returns whether any is absent.
template <class Keys>
bool read_keys(const Array& cells, const Piece& piece, std::int32_t* keys) {
  const auto* x = static_cast<const typename Keys::Stored*>(cells.data);
  bool any_absent = false;
  piece.for_each_stretch([=, &any_absent](Index at, Index from, Index count) {
    if (from < 0) {
      any_absent |= from == kAbsent;
      return void(std::fill_n(keys + at, count, from == kZero ? 0 : kAbsentKey));
    }
    for (Index i = 0; i < count; ++i) keys[at + i] = Keys::key(x[from + i]);
  });
  return any_absent;
}

template <class Keys>
void write_values(const std::int32_t* medians, Index count, const Array& result, Index first) {
  auto* values = static_cast<typename Keys::Stored*>(result.data) + first;
  for (Index i = 0; i < count; ++i)
    values[i] = Keys::value(medians[i] == kAbsentKey ? 0 : medians[i]);
}

// All that depends on the dtype.
struct Conversions {
  bool (*read_keys)(const Array&, const Piece&, std::int32_t*);
  void (*write_values)(const std::int32_t*, Index, const Array&, Index);
};

template <class Keys>
constexpr Conversions kConversions = {read_keys<Keys>, write_values<Keys>};

void median_of(const Call& call, const Piece& piece, Conversions convert,
               const std::vector<Comparison>& comparisons) {
  std::int32_t* keys = scratch<std::int32_t>(0, piece.elements());
  const bool any_absent = convert.read_keys(call.operands[0], piece, keys) || call.mask;
  if (call.mask) {
    std::uint8_t* const kept = scratch<std::uint8_t>(2, piece.elements());
    piece.gather_mask(MaskReader(*call.mask, call.operands[0]), kept);
    for (Index i = 0, n = piece.elements(); i < n; ++i) keys[i] = kept[i] ? keys[i] : kAbsentKey;
  }

  std::vector<Index> taps;
  for_each_point(piece, false, [&](Index at) { taps.push_back(at); });
  Index starts[kBatch + kWidestLanes], count = 0, done = piece.first_result;
  std::int32_t medians[kBatch], winners[kBatch];
  std::int32_t* work = scratch<std::int32_t>(1, 2 * kWidestLanes * Index(taps.size()));
  const bool with_winners = call.results.size() > 1;
  const auto finish_batch = [&](Index size) {
    std::fill_n(starts + size, kWidestLanes, starts[size - 1]);
    chosen_kernels().medians({keys, starts, size, taps, comparisons, any_absent, work, medians,
                              with_winners ? winners : nullptr});
    convert.write_values(medians, size, call.results[0], done);
    if (with_winners) {
      const bool narrow = call.results[1].type == Type::kUint8;
      (narrow ? store_winners<std::uint8_t> : store_winners<std::uint16_t>)(winners, size,
                                                                            call.results[1], done);
    }
    done += size;
  };
  for_each_point(piece, true, [&](Index at) {
    starts[count++] = at;
    if (count == kBatch) finish_batch(std::exchange(count, 0));
  });
  if (count) finish_batch(count);
}

Conversions conversions_for(Type type) {
  switch (type) {
    case Type::kFloat32:
      return kConversions<FloatKeys<std::uint32_t, 0x7f800000>>;
    case Type::kBfloat16:
      return kConversions<FloatKeys<std::uint16_t, 0x7f80>>;
    case Type::kFloat16:
      return kConversions<FloatKeys<std::uint16_t, 0x7c00>>;
    case Type::kUint8:
      return kConversions<IntegerKeys<std::uint8_t>>;
    case Type::kUint16:
      return kConversions<IntegerKeys<std::uint16_t>>;
    case Type::kInt16:
      return kConversions<IntegerKeys<std::int16_t>>;
    default:
      require(type == Type::kInt8, "there is no median for this type");
      return kConversions<IntegerKeys<std::int8_t>>;
  }
}

}  // namespace

void median(const Call& call, const Threads& threads) {
  const Array& x = call.operands[0];
  const Index cells = call.cells();
  const Conversions convert = conversions_for(x.type);
  const std::vector<Comparison> comparisons = comparisons_for(cells <= kSortedCells ? cells : 1);
  const Pieces pieces(call, x, {kPieceElements, 8.0 * double(cells)});
  pieces.forward(threads,
                 [&](const Piece& piece) { median_of(call, piece, convert, comparisons); });
}

}  // namespace jaxpool::filters
