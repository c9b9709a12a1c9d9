#include "runtime/buffer.h"

#include <array>

namespace jaxpool {
namespace {

thread_local std::array<Buffer, 9> buffers;

}  // namespace

void* scratch_bytes(int buffer, Index bytes) {
  return buffers.at(buffer).hold<char>(round_up(bytes, kWidestVectorBytes) +
                                       2 * kWidestVectorBytes);
}

void trim_scratch() {
  for (Buffer& buffer : buffers) buffer.trim();
}

}  // namespace jaxpool
