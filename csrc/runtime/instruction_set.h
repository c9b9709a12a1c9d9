// Which instruction set the kernels use. The best one is chosen when the library is first used.
#pragma once

#include <string_view>
#include <vector>

namespace jaxpool {

// A processor that runs one of these also runs those before it.
enum class InstructionSet {
  kBaseline,  // SSE2 on x86-64, and NEON on Arm.
  kAvx2,      // With F16C.
  kAvx512,    // The extensions F, BW, DQ and VL.
};

// No instruction set has wider vectors. Code that serves all of them pads its tables by this much.
constexpr int kWidestVectorBytes = 64;

InstructionSet chosen_instruction_set();

// The names of the sets that this processor can run, best first, and the name of the chosen one.
std::vector<const char*> instruction_sets();
const char* instruction_set();

// Makes later calls use the named set. Returns false, and changes nothing, if it is not available.
bool use_instruction_set(std::string_view name);

}  // namespace jaxpool

#if defined(__x86_64__)
#define JAXPOOL_TABLES_BY_SET &baseline::kKernels, &avx2::kKernels, &avx512::kKernels
#else
#define JAXPOOL_TABLES_BY_SET &baseline::kKernels
#endif

// Goes after an engine's `struct Kernels`. It declares that table for each instruction set, and
// defines `chosen_kernels()`.
#define JAXPOOL_KERNELS_FOR_EACH_SET                         \
  namespace baseline {                                       \
  extern const Kernels kKernels;                             \
  }                                                          \
  namespace avx2 {                                           \
  extern const Kernels kKernels;                             \
  }                                                          \
  namespace avx512 {                                         \
  extern const Kernels kKernels;                             \
  }                                                          \
  inline const Kernels& chosen_kernels() {                   \
    const Kernels* const tables[] = {JAXPOOL_TABLES_BY_SET}; \
    return *tables[int(chosen_instruction_set())];           \
  }
