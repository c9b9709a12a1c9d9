// Tells the tests which methods the latest call has used.
#pragma once

#include "windows/plan.h"

namespace jaxpool::windows {

void note_methods(const Plan& plan);

}  // namespace jaxpool::windows

// The method of each pass of the latest call on any thread, such as "direct, shuffled".
extern "C" __attribute__((visibility("default"))) const char* jaxpool_last_methods();
