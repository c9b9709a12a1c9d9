#include "windows/shuffles.h"

#include <cstring>

namespace jaxpool::windows {
namespace {

// What one lane of a column is made of: element `source + slot * pitch` for each of its `slots`.
// The slots of padding are left out, and not filled up, so that neighbouring lanes stay in step.
struct Lane {
  Index source = 0;
  Range slots;
  std::uint32_t code = 0;  // Of slot 0.
  // Its taps on copies of cells, whose sources count pixels from the element `origin`.
  const Copies* copies = nullptr;
  Index origin = 0;
};

// How far apart the elements of neighbouring lanes are, or 0 if each lane has an index.
Index spacing(Fetch fetch) {
  return fetch == Fetch::kEvery1   ? 1
         : fetch == Fetch::kEvery2 ? 2
         : fetch == Fetch::kEvery4 ? 4
                                   : 0;
}

Fetch choose_fetch(const Mapping& mapping, Index channels, int lanes, int vector_bytes) {
  const Axis& axis = mapping.axis;
  if (!axis.bins && axis.stride == 1) return Fetch::kEvery1;
  if (mapping.backward) return Fetch::kWithin1;
  // The widest instruction set takes any words from two vectors in one instruction.
  if (vector_bytes == kWidestVectorBytes && lanes < vector_bytes) return Fetch::kWithin2;
  if (channels == 1 && axis.stride == 2) return Fetch::kEvery2;
  return channels == 1 && axis.stride == 4 ? Fetch::kEvery4 : Fetch::kWithin2;
}

// The fewest rows that nearly fill a whole number of vectors.
Index rows_that_fill(Index row_length, int lanes) {
  Index rows = 1;
  while (rows * row_length * 10 < round_up(rows * row_length, lanes) * 9) ++rows;
  return rows;
}

// Whether two columns differ only in where they start.
bool alike(const Lane* a, const Lane* b, int lanes) {
  for (int l = 0; l < lanes; ++l) {
    const bool same_taps = a[l].slots == b[l].slots && a[l].code == b[l].code;
    if (!same_taps || a[l].copies || b[l].copies ||
        a[l].source - a[0].source != b[l].source - b[0].source)
      return false;
  }
  return true;
}

// Adds a pick in which no lane counts yet, and returns its fields.
std::uint32_t* add_empty_pick(Index offset, Shuffles& shuffles) {
  const std::size_t words = Shuffles::kFields * shuffles.vector_bytes / sizeof(std::uint32_t);
  shuffles.offsets.push_back(offset);
  shuffles.vectors.resize(shuffles.vectors.size() + words);
  return &shuffles.vectors.back() + 1 - words;
}

// Adds picks until each of the `wanted` lanes, given as bits, has had its element at `shift`.
// Their offsets count from `base`.
void add_picks(const Lane* column, Index base, int lanes, std::uint64_t wanted, Index shift,
               std::uint32_t code, Shuffles& shuffles) {
  const Index apart = spacing(shuffles.fetch);
  const Index within = (shuffles.fetch == Fetch::kWithin2 ? 2 : 1) * lanes;
  while (wanted != 0) {
    const int first = __builtin_ctzll(wanted);
    Index start = column[first].source - first * apart;
    for (int l = first; l < lanes && apart == 0; ++l) {
      if (wanted >> l & 1) start = std::min(start, column[l].source);
    }
    // Loads are faster if they start at a whole vector.
    const Index aligned = start - ((start + shift) & (lanes - 1));
    bool all_fit = apart == 0;
    for (int l = first; l < lanes; ++l) {
      const bool is_taken = (wanted >> l & 1) && column[l].source - start < within;
      all_fit &= !is_taken || column[l].source - aligned < within;
    }
    if (all_fit) start = aligned;
    std::uint32_t* fields = add_empty_pick(start + shift - base, shuffles);
    for (int l = first; l < lanes; ++l) {
      const Index index = column[l].source - start;
      if (!(wanted >> l & 1) || (apart > 0 ? index != l * apart : index >= within)) continue;
      wanted &= ~(1ull << l);
      const int lane_bytes = shuffles.vector_bytes / lanes;
      std::memset(reinterpret_cast<char*>(fields) + l * lane_bytes, UINT8_MAX, lane_bytes);
      if (lane_bytes == 1) continue;  // Bytes have neither indices nor codes.
      fields[Shuffles::kIndices * lanes + l] = std::uint32_t(index);
      fields[Shuffles::kCodes * lanes + l] = column[l].code + code;
    }
  }
}

// Adds the picks for the taps of a column on the padding at one end.
void add_copies(const Lane* column, int lanes, std::vector<Link> Copies::* end, Index channels,
                std::uint32_t tap_code, Shuffles& shuffles) {
  for (std::size_t i = 0;; ++i) {
    Lane copied[kWidestVectorBytes];
    std::uint64_t wanted = 0;
    for (int l = 0; l < lanes; ++l) {
      if (!column[l].copies || i >= (column[l].copies->*end).size()) continue;
      const Link link = (column[l].copies->*end)[i];
      copied[l] = {
          column[l].origin + link.source * channels, {}, std::uint32_t(link.tap) * tap_code};
      wanted |= 1ull << l;
    }
    if (wanted == 0) return;
    add_picks(copied, column->source, lanes, wanted, 0, 0, shuffles);
  }
}

}  // namespace

Shuffles write_shuffles(const Mapping& mapping, const Line& line, const Grid& source, Index targets,
                        bool may_group, int lanes, int vector_bytes) {
  const Index channels = source.channels, row_length = targets * channels;
  Shuffles shuffles = {
      choose_fetch(mapping, channels, lanes, vector_bytes), vector_bytes, 1, {}, {}, {}};
  if (may_group) {
    // A vector that spans two rows takes twice the picks, unless the second continues the first.
    const bool continues = targets * spacing(shuffles.fetch) == source.size[kWidth];
    if (continues || spacing(shuffles.fetch) == 0) {
      shuffles.group = rows_that_fill(row_length, lanes);
    } else if (2 * row_length <= lanes && lanes < vector_bytes) {
      shuffles.fetch = mapping.backward ? Fetch::kWithin1 : Fetch::kWithin2;
      shuffles.group = lanes / row_length;
    }
  }

  const Index pitch = line.step * channels;
  std::vector<Lane> all;
  all.reserve(round_up(shuffles.group * row_length, lanes));
  for (Index row = 0; row < shuffles.group; ++row) {
    for (const Taps* taps = line.taps; taps < line.taps + targets; ++taps) {
      // Going backward, the first window on a cell is the one that has its last tap there.
      const Index missing =
          mapping.backward ? mapping.axis.kernel - 1 - taps->skipped : taps->skipped;
      const Index slot = spacing(shuffles.fetch) > 0 && taps->count > 0 ? missing : 0;
      const Index first = row * source.row_length() + taps->first * channels - slot * pitch;
      const std::uint32_t code =
          taps->skipped * line.tap_code - std::uint32_t(slot) * line.step_code;
      const Copies* copies = line.copies ? &line.copies[taps - line.taps] : nullptr;
      if (copies && copies->empty()) copies = nullptr;
      for (Index c = 0; c < channels; ++c) {
        all.push_back(
            {first + c, {slot, slot + taps->count}, code, copies, row * source.row_length() + c});
      }
    }
  }
  all.resize(round_up(all.size(), lanes));

  // Away from the ends of a row, the columns repeat after this many.
  const Index repeating = channels * (mapping.backward ? mapping.axis.stride : 1);
  const Index period = repeating / std::gcd<Index>(repeating, lanes);
  for (Index c = 0; c * lanes < Index(all.size()); ++c) {
    const Lane* column = &all[c * lanes];
    if (c >= period && column->slots.size() > 0 && alike(column, column - period * lanes, lanes)) {
      shuffles.columns.push_back(shuffles.columns[c - period]);
      shuffles.columns.back().source = column->source;
      continue;
    }
    const std::int32_t first_pick = std::int32_t(shuffles.offsets.size());
    if (line.copies) add_copies(column, lanes, &Copies::before, channels, line.tap_code, shuffles);
    for (Index slot = 0; slot != INT64_MAX;) {
      std::uint64_t wanted = 0;
      Index next = INT64_MAX;  // The next slot that any lane has.
      for (int l = 0; l < lanes; ++l) {
        const Range slots = column[l].slots;
        wanted |= std::uint64_t(slots.begin <= slot && slot < slots.end) << l;
        if (slot + 1 < slots.end) next = std::min(next, std::max(slot + 1, slots.begin));
      }
      add_picks(column, column->source, lanes, wanted, slot * pitch,
                std::uint32_t(slot) * line.step_code, shuffles);
      slot = next;
    }
    if (line.copies) add_copies(column, lanes, &Copies::after, channels, line.tap_code, shuffles);
    if (Index(shuffles.offsets.size()) == first_pick) add_empty_pick(-column->source, shuffles);
    const std::int32_t picks = std::int32_t(shuffles.offsets.size()) - first_pick;
    shuffles.columns.push_back({column->source, first_pick, picks});
  }
  return shuffles;
}

}  // namespace jaxpool::windows
