// Scratch memory, for every engine.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "runtime/index.h"
#include "runtime/instruction_set.h"

namespace jaxpool {

// Memory that is aligned for any vector. What it holds is lost when it grows.
class Buffer {
 public:
  template <class T>
  T* hold(Index count) {
    const std::size_t bytes = std::size_t(std::max<Index>(count, 1)) * sizeof(T);
    if (bytes > bytes_) allocate(bytes);
    return static_cast<T*>(data_);
  }

  // Frees the memory if it is too much to keep for later calls.
  void trim() {
    constexpr std::size_t kMostKeptBytes = 2 << 20;
    if (bytes_ > kMostKeptBytes) *this = {};
  }

 private:
  void allocate(std::size_t bytes);

  std::unique_ptr<char[]> block_;
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

// A thread's scratch memory, in a few numbered buffers. Whole vectors may be read past their ends.
void* scratch_bytes(int buffer, Index bytes);
template <class T>
T* scratch(int buffer, Index count) {
  return static_cast<T*>(scratch_bytes(buffer, count * Index(sizeof(T))));
}

// Frees those of this thread's numbered buffers that an unusual call has made large.
void trim_scratch();

}  // namespace jaxpool
