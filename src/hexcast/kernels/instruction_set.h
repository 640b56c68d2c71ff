#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hexcast::kernels {

/// The baseline is SSE2 on x86-64, and NEON on 64-bit Arm. VNNI and NEON's dot product serve only the integer kernel.
enum class InstructionSet : uint8_t { Baseline, Avx2, Avx512, Avx512Vnni, NeonDot };

/// Returns the instruction sets that this processor has, the best last.
std::vector<InstructionSet> supported_instruction_sets();

/// Returns the best supported instruction set, unless `use_instruction_set` chose another.
InstructionSet active_instruction_set();

/// Overrides the instruction set, for tests and benchmarks. Weights that were packed before are no longer valid.
void use_instruction_set(InstructionSet set);

std::string_view name_of(InstructionSet set);

template <class Function>
Function* choose(Function* baseline, Function* avx2, Function* avx512) {
  const InstructionSet set = active_instruction_set();
  if (set == InstructionSet::Avx512 || set == InstructionSet::Avx512Vnni) return avx512;
  return set == InstructionSet::Avx2 ? avx2 : baseline;
}

}  // namespace hexcast::kernels

// Highway's own dispatch needs its shared library, so we choose among its targets ourselves.
#ifdef __x86_64__
#ifdef HEXCAST_WITH_VNNI
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_EMU128 | HWY_SCALAR))
#endif
#define HEXCAST_DISPATCH(name) choose(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))
#else
#define HWY_COMPILE_ONLY_STATIC
#define HEXCAST_DISPATCH(name) HWY_STATIC_DISPATCH(name)
#endif
