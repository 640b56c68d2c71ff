#include "hexcast/kernels/instruction_set.h"

#include <atomic>

namespace hexcast::kernels {
namespace {

std::atomic<InstructionSet>& active() {
  static std::atomic<InstructionSet> set = supported_instruction_sets().back();
  return set;
}

}  // namespace

std::vector<InstructionSet> supported_instruction_sets() {
  std::vector<InstructionSet> sets = {InstructionSet::Baseline};
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512cd");
  if (avx2) sets.push_back(InstructionSet::Avx2);
  if (avx2 && avx512) sets.push_back(InstructionSet::Avx512);
#endif
  return sets;
}

InstructionSet active_instruction_set() { return active(); }

void use_instruction_set(InstructionSet set) { active() = set; }

std::string_view name_of(InstructionSet set) {
#ifdef __x86_64__
  if (set == InstructionSet::Avx512) return "AVX-512";
  return set == InstructionSet::Avx2 ? "AVX2" : "SSE2";
#else
  static_cast<void>(set);
  return "NEON";
#endif
}

}  // namespace hexcast::kernels
