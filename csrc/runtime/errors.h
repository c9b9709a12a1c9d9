// How a call is refused. runtime/ffi.cc turns these exceptions into XLA's errors.
#pragma once

namespace jaxpool {

// Throws the std::invalid_argument of a call that does not add up.
[[noreturn]] void refuse(const char* message);

inline void require(bool condition, const char* message) {
  if (!condition) refuse(message);
}

// Throws the std::logic_error of a kernel that does not exist.
[[noreturn]] void no_such_kernel();

}  // namespace jaxpool
