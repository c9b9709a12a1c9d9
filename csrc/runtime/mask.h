// Reads a mask as if it had the shape of the array that it masks.
#pragma once

#include <cstring>

#include "runtime/array.h"

namespace jaxpool {

class MaskReader {
 public:
  // `check_mask` must have passed the two, and they must not be empty.
  MaskReader(const Array& mask, const Array& cells)
      : bytes_(static_cast<const std::uint8_t*>(mask.data)),
        channels_(mask.shape.back()),
        item_size_(cells.elements() / cells.shape.front()),
        items_served_(cells.shape.front() / mask.shape.front()),
        channels_served_(cells.shape.back() / mask.shape.back()) {}

  Index channels() const { return channels_; }

  // The byte of an element of the masked array.
  const std::uint8_t* at(Index element) const {
    const Index item = quotient(element, item_size_);
    const Index skipped = item - quotient(item, items_served_);
    return bytes_ + quotient(element - skipped * item_size_, channels_served_);
  }

  // Writes the bytes of `count` elements from `first` on, which are whole pixels of one item.
  void copy(Index first, Index count, std::uint8_t* to) const {
    const std::uint8_t* from = at(first);
    if (channels_served_ == 1) return void(std::memcpy(to, from, count));
    for (Index i = 0; i < count; i += channels_served_)
      std::memset(to + i, *from++, channels_served_);
  }

 private:
  const std::uint8_t* bytes_;
  Index channels_, item_size_, items_served_, channels_served_;
};

}  // namespace jaxpool
