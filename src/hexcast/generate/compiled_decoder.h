#pragma once

#include "hexcast/generate/decoder.h"
#include "hexcast/runtime/platform.h"

namespace hexcast::generate {

inline constexpr const char* kPrefillMethod = "prefill_forward";
inline constexpr const char* kDecodeMethod = "kv_forward";

/// A decoder that takes embeddings has these two files beside it, and the first has a method for each of its own.
inline constexpr const char* kTokenEmbeddingFile = "tok_embedding.pte";
inline constexpr const char* kVisionEncoderFile = "vision_encoder.pte";
inline std::string token_embedding_method(const char* stem) { return std::string("tok_embedding_") + stem; }

/// A decoder with recurrent blocks has this constant method, with the version of the ports for their state.
inline constexpr const char* kStateFormat = "hexcast_state_format";
inline constexpr int64_t kStateFormatVersion = 1;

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
  bool takes_embeddings = false;
  /// Whether every block has a KV cache, as ExecuTorch's runner assumes of the families that hexcast names to it.
  bool has_plain_kv_cache = true;
};

/// A language model's programs. Only a decoder that takes embeddings has the other two.
struct Programs {
  pte::Program decoder;
  std::optional<pte::Program> token_embedding = std::nullopt;
  std::optional<pte::Program> vision_encoder = std::nullopt;
};

/// Reads a .pte, and the files beside it that it needs.
Programs read_programs(const Path& file);

/// Fails for a .pte that is not a language model.
DecoderFacts describe_decoder(const pte::Program& program);

/// Stores what eviction needs to know in constant methods.
void add_rope_facts(const RopeFrequencies& ropes, int64_t positions, pte::Program& program);

Method open_method(const pte::Method& source, const runtime::Platform& platform);

/// Runs a .pte that has ExecuTorch's conventions for LLMs. A binary that several methods share is loaded once.
/// A `context` other than 0 leaves out the methods for all other contexts.
Decoder open_compiled(const Programs& programs, const runtime::Platform& platform, int64_t context = 0);

}  // namespace hexcast::generate
