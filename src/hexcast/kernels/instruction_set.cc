#include "hexcast/kernels/instruction_set.h"

#include <atomic>

#include "hexcast/base/os.h"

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
  // Highway's VNNI target may use every extension that arrived together with VNNI in Ice Lake.
  const bool vnni = __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vbmi") &&
                    __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bitalg") &&
                    __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("gfni");
  if (avx2) sets.push_back(InstructionSet::Avx2);
  if (avx2 && avx512) sets.push_back(InstructionSet::Avx512);
  if (avx2 && avx512 && vnni) sets.push_back(InstructionSet::Avx512Vnni);
#else
  if (os::has_arm_dot_product()) sets.push_back(InstructionSet::NeonDot);
#endif
  return sets;
}

InstructionSet active_instruction_set() { return active(); }

void use_instruction_set(InstructionSet set) { active() = set; }

std::string_view name_of(InstructionSet set) {
#ifdef __x86_64__
  if (set == InstructionSet::Avx512Vnni) return "AVX-512 with VNNI";
  if (set == InstructionSet::Avx512) return "AVX-512";
  return set == InstructionSet::Avx2 ? "AVX2" : "SSE2";
#else
  return set == InstructionSet::NeonDot ? "NEON with dot products" : "NEON";
#endif
}

}  // namespace hexcast::kernels
