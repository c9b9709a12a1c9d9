#include "runtime/buffer.h"

#include <array>

#ifdef JAXPOOL_SANITIZED
#include <sanitizer/asan_interface.h>
#endif

namespace jaxpool {
namespace {

thread_local std::array<Buffer, 9> buffers;

}  // namespace

// The aligned `new` of glibc often cannot reuse a block of the same size that was just freed, so
// the process would grow with each call. A plain one can.
void Buffer::allocate(std::size_t bytes) {
  *this = {};
  std::size_t room = bytes + kWidestVectorBytes - 1;
  block_.reset(new char[room]);
  data_ = block_.get();
  std::align(kWidestVectorBytes, bytes_ = bytes, data_, room);
#ifdef JAXPOOL_SANITIZED
  ASAN_POISON_MEMORY_REGION(static_cast<char*>(data_) + bytes, room - bytes);
#endif
}

void* scratch_bytes(int buffer, Index bytes) {
  return buffers.at(buffer).hold<char>(round_up(bytes, kWidestVectorBytes) +
                                       2 * kWidestVectorBytes);
}

void trim_scratch() {
  for (Buffer& buffer : buffers) buffer.trim();
}

}  // namespace jaxpool
