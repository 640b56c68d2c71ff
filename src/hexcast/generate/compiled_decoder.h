#pragma once

#include "hexcast/generate/decoder.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::generate {

inline constexpr const char* kPrefillMethod = "prefill_forward";
inline constexpr const char* kDecodeMethod = "kv_forward";

struct DecoderFacts {
  int64_t context;
  int64_t vocabulary;
  DType logits_type;
  /// The size of the sliding window, or 0 if no block has one.
  int64_t window;
  bool is_hybrid;
};

/// Fails for a .pte that is not a language model.
DecoderFacts describe_decoder(const pte::Program& program);

/// Runs a .pte that has ExecuTorch's conventions for LLMs. A binary that both methods share is loaded once.
Decoder open_compiled(const pte::Program& program, const runtime::Loader& load);

}  // namespace hexcast::generate
