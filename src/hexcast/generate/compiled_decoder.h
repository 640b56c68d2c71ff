#pragma once

#include "hexcast/generate/decoder.h"
#include "hexcast/runtime/platform.h"

namespace hexcast::generate {

inline constexpr const char* kPrefillMethod = "prefill_forward";
inline constexpr const char* kDecodeMethod = "kv_forward";

/// The methods for the longest context have ExecuTorch's names. The others add their context, as in kv_forward_512.
std::string method_name(const char* stem, int64_t context, int64_t longest);

struct DecoderFacts {
  int64_t context;
  int64_t vocabulary;
  DType logits_type;
  /// The size of the sliding window, or 0 if the methods have no second mask.
  int64_t window;
  /// The tokens in one step of prefill, or 0 if there is no such method.
  int64_t prefill_tokens;
};

/// Fails for a .pte that is not a language model.
DecoderFacts describe_decoder(const pte::Program& program);

/// Stores what eviction needs to know in constant methods.
void add_rope_frequencies(const RopeFrequencies& ropes, pte::Program& program);

Method open_method(const pte::Method& source, const runtime::Platform& platform);

/// Runs a .pte that has ExecuTorch's conventions for LLMs. A binary that several methods share is loaded once.
/// A `context` other than 0 leaves out the methods for all other contexts.
Decoder open_compiled(const pte::Program& program, const runtime::Platform& platform, int64_t context = 0);

}  // namespace hexcast::generate
