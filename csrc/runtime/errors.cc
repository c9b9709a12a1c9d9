#include "runtime/errors.h"

#include <stdexcept>

namespace jaxpool {

void refuse(const char* message) { throw std::invalid_argument(message); }

void no_such_kernel() { throw std::logic_error("there is no kernel for this work"); }

}  // namespace jaxpool
