#include "runtime/instruction_set.h"

#include <atomic>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace jaxpool {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

// The processor is asked directly, because __builtin_cpu_supports relies on a part of the
// compiler's runtime that is not set up in every toolchain, and then denies everything.
InstructionSet detect() {
#if defined(__x86_64__)
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has(ecx, bit_OSXSAVE | bit_AVX | bit_F16C) ||
      !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
    return InstructionSet::kBaseline;
  }
  // The operating system must save the registers too.
  constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xe6;
  unsigned saved;
  asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (!has(saved, kAvxRegisters) || !has(ebx, bit_AVX2)) return InstructionSet::kBaseline;
  const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL | bit_BMI2;
  return has(saved, kAvx512Registers) && has(ebx, avx512) ? InstructionSet::kAvx512
                                                          : InstructionSet::kAvx2;
#else
  return InstructionSet::kBaseline;
#endif
}

// In a virtual machine, asking takes microseconds.
InstructionSet best() {
  static const InstructionSet set = detect();
  return set;
}

std::atomic<InstructionSet>& chosen() {
  static std::atomic<InstructionSet> set{best()};
  return set;
}

}  // namespace

InstructionSet chosen_instruction_set() { return chosen(); }

std::vector<const char*> instruction_sets() {
  std::vector<const char*> names;
  for (int set = int(best()); set >= 0; --set) names.push_back(kNames[set]);
  return names;
}

const char* instruction_set() { return kNames[int(chosen_instruction_set())]; }

bool use_instruction_set(std::string_view name) {
  for (int set = int(best()); set >= 0; --set) {
    if (name != kNames[set]) continue;
    chosen() = InstructionSet(set);
    return true;
  }
  return false;
}

}  // namespace jaxpool
