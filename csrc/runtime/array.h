// The arrays that a call reads and writes.
#pragma once

#include <vector>

#include "runtime/index.h"

namespace jaxpool {

// Booleans count as kUint8.
enum class Type { kFloat32, kBfloat16, kFloat16, kUint8, kInt8, kUint16, kInt16, kInt32, kOther };

constexpr bool is_float(Type type) {
  return type == Type::kFloat32 || type == Type::kBfloat16 || type == Type::kFloat16;
}
constexpr bool is_byte(Type type) { return type == Type::kUint8 || type == Type::kInt8; }
constexpr Index bytes_of(Type type) {
  return is_byte(type) ? 1 : type == Type::kFloat32 || type == Type::kInt32 ? 4 : 2;
}

// Dense and row-major.
struct Array {
  Type type = Type::kOther;
  void* data = nullptr;
  std::vector<Index> shape;

  Index elements() const {
    Index count = 1;
    for (Index size : shape) count *= size;
    return count;
  }
};

}  // namespace jaxpool
