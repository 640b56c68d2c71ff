// The text model of Gemma 4, which has per-layer embeddings, shared KV layers and two head sizes.

#include <cmath>

#include "hexcast/llm/family.h"

namespace hexcast::llm {
namespace {

/// transformers gives the last block full attention, whatever the settings say.
bool is_sliding_in_gemma4(const Json& settings, int64_t layer) {
  constexpr int64_t kPattern = 6;
  const bool is_listed = is_listed_as_sliding(settings, layer).value_or((layer + 1) % kPattern != 0);
  return is_listed && layer + 1 < size_at(settings, "num_hidden_layers");
}

/// Older files give the sizes of full attention under keys of their own.
Json gemma4_overrides(const Json& settings, int64_t layer) {
  if (settings.contains("per_layer_config")) {
    for (const auto& [number, overrides] : settings["per_layer_config"].items()) {
      if (std::strtol(number.c_str(), nullptr, 10) == layer) return overrides;
    }
    return Json::object();
  }
  if (is_sliding_in_gemma4(settings, layer)) return Json::object();
  Json overrides = {{"head_dim", settings.value("global_head_dim", 512)}};
  if (settings.value("attention_k_eq_v", false) && settings.contains("num_global_key_value_heads"))
    overrides["num_key_value_heads"] = settings["num_global_key_value_heads"];
  return overrides;
}

void describe_gemma4_block(const Json& settings, int64_t layer, Config::Block& block) {
  const Json overrides = gemma4_overrides(settings, layer);
  for (const auto& [key, value] : overrides.items()) {
    if (key != "head_dim" && key != "num_key_value_heads")
      fail("sets {} in its per_layer_config, which hexcast does not implement", key);
  }
  block.head_size = size_at(overrides, "head_dim", block.head_size, kLargestHead);
  block.kv_heads = size_at(overrides, "num_key_value_heads", block.kv_heads);
  const bool is_sliding = is_sliding_in_gemma4(settings, layer);
  block.has_keys_as_values = settings.value("attention_k_eq_v", false) && !is_sliding;

  const int64_t first_shared = size_at(settings, "num_hidden_layers") - settings.value("num_kv_shared_layers", 0);
  if (layer < first_shared) return;
  for (int64_t source = 0; source < first_shared; ++source) {
    if (is_sliding_in_gemma4(settings, source) == is_sliding) block.kv_source = source;
  }
  if (!block.kv_source) fail("its num_kv_shared_layers leave block {} no KV cache of its layer type", layer);
  if (settings.value("use_double_wide_mlp", false)) block.mlp_width *= 2;
}

}  // namespace

Family gemma4_family() {
  Family family;
  family.defaults["gemma4_text"] = R"({"vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216,
      "num_hidden_layers": 30, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "max_position_embeddings": 131072, "tie_word_embeddings": true, "sliding_window": 512,
      "vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256})";
  family.translate = gemma2_family().translate;
  family.describe = [](const Json& settings, Config& config) {
    if (settings.value("enable_moe_block", false)) fail("sets enable_moe_block, which hexcast does not implement");
    // With "vision", only the tokens of an image attend to later ones.
    if (settings.value("use_bidirectional_attention", "vision") != "vision")
      fail("sets use_bidirectional_attention for text, and hexcast implements only causal attention");
    add_attention_biases(settings, config);
    config.embedding_scale = std::sqrt(config.width);
    config.score_scale = 1;
    config.has_branch_norms = config.has_qk_norms = config.has_value_norm = config.has_block_scales = true;
    config.always_has_window_mask = config.has_tables_on_cpu = true;
    if (settings.contains("final_logit_softcapping")) config.logit_cap = factor_at(settings, "final_logit_softcapping");
    if (settings.value("hidden_size_per_layer_input", 0) == 0) return;
    config.per_layer_width = size_at(settings, "hidden_size_per_layer_input");
    config.per_layer_vocabulary = size_at(settings, "vocab_size_per_layer_input");
    if (config.per_layer_vocabulary < config.vocabulary) fail("its vocab_size_per_layer_input is below its vocab_size");
  };
  family.describe_block = describe_gemma4_block;
  family.has_sliding_window = is_sliding_in_gemma4;
  family.rope = [](const Json& settings, int64_t, bool is_sliding) {
    const Json usual = Json::parse(R"({"sliding_attention": {"rope_theta": 1e4}, "full_attention":
        {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}})");
    return Json(settings.value("rope_parameters", usual).at(is_sliding ? "sliding_attention" : "full_attention"));
  };
  family.implements = {"final_logit_softcapping", "per_layer_config", "use_bidirectional_attention"};
  return family;
}

}  // namespace hexcast::llm
