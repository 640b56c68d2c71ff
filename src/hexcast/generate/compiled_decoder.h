#pragma once

#include "hexcast/generate/decoder.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::generate {

inline constexpr const char* kPrefillMethod = "prefill_forward";
inline constexpr const char* kDecodeMethod = "kv_forward";

/// Runs a .pte that has ExecuTorch's conventions for LLMs. A binary that both methods share is loaded once.
Decoder open_compiled(const pte::Program& program, const runtime::Loader& load);

}  // namespace hexcast::generate
