#pragma once

#include <map>

#include "hexcast/base/json.h"
#include "hexcast/llm/config.h"

namespace hexcast::llm {

/// How the decoders of a family differ from a plain Llama. Each file families/NAME.cc defines one, as `NAME_family()`.
/// The `settings` of its functions are those of config.json, with the defaults filled in and without nulls.
struct Family {
  /// For each model_type: the JSON of what transformers assumes for a key that the file lacks.
  std::map<std::string, const char*> defaults;
  /// Sets Llama's keys from the family's own.
  void (*translate)(Json& settings) = nullptr;
  /// Amends the configuration that Llama's keys give. It has its sizes, but no blocks yet.
  void (*describe)(const Json& settings, Config& config) = nullptr;
  /// Amends a block, which has the configuration's sizes.
  void (*describe_block)(const Json& settings, int64_t layer, Config::Block& block) = nullptr;
  /// If this is null, no block has one.
  bool (*has_sliding_window)(const Json& settings, int64_t layer) = nullptr;
  /// Returns a block's RoPE parameters, or null for a block without RoPE. If this is null, all have `usual_rope`.
  Json (*rope)(const Json& settings, int64_t layer, bool is_sliding) = nullptr;
  /// The keys that are refused for other families, such as "partial_rotary_factor".
  std::vector<std::string> implements = {};
};

inline constexpr int64_t kLargestHead = 16384;

/// Fails unless the key has a size from 1 to `largest`. A `fallback` of 0 means that the key is needed.
int64_t size_at(const Json& settings, const char* key, int64_t fallback = 0, int64_t largest = 1 << 24);
/// Fails unless the key has a positive number.
double factor_at(const Json& settings, const char* key);

/// Fails unless the key has the length of a convolution's kernel that reaches an earlier token.
int64_t taps_at(const Json& settings, const char* key);

/// Returns whether a block has this type and not full attention, if the settings have layer_types.
std::optional<bool> is_listed_as(const Json& settings, int64_t layer, const std::string& type);
inline std::optional<bool> is_listed_as_sliding(const Json& settings, int64_t layer) {
  return is_listed_as(settings, layer, "sliding_attention");
}

/// Collects the RoPE parameters, which older files keep under several keys.
Json usual_rope(const Json& settings);

/// Sets Llama's keys from those of GPT-2, which other families share.
void translate_gpt2_keys(Json& settings);

/// Gives the layers of attention a bias if attention_bias is set, and those of the MLP if mlp_bias is.
void add_attention_biases(const Json& settings, Config& config);
void add_mlp_biases(const Json& settings, Config& config);

/// What all generations of Gemma share.
void describe_gemma(const Json& settings, Config& config);

}  // namespace hexcast::llm

// CMake lists the files of families/ here.
#include <llm_families.h>
