#include "windows/methods.h"

#include <atomic>
#include <string>

namespace jaxpool::windows {
namespace {

// One byte for each pass, from the lowest on: the number of its method from 1, and this bit.
constexpr unsigned kTransposed = 0x80;
std::atomic<unsigned> latest{0};

}  // namespace

void note_methods(const Plan& plan) {
  unsigned bytes = 0;
  for (int p = 0; p < plan.pass_count; ++p) {
    const Pass& pass = plan.passes[p];
    bytes |= (unsigned(pass.method) + 1 + pass.transposed * kTransposed) << 8 * p;
  }
  latest.store(bytes, std::memory_order_relaxed);
}

}  // namespace jaxpool::windows

const char* jaxpool_last_methods() {
  using namespace jaxpool::windows;
  constexpr const char* kNames[] = {"direct", "scan", "shuffled", "rolled", "stretches", "scatter"};
  thread_local std::string methods;
  methods.clear();
  for (unsigned bytes = latest; bytes != 0; bytes >>= 8) {
    if (!methods.empty()) methods += ", ";
    if (bytes & kTransposed) methods += "transposed ";
    methods += kNames[bytes % kTransposed - 1];
  }
  return methods.c_str();
}
