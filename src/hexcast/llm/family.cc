#include "hexcast/llm/family.h"

#include <cmath>

namespace hexcast::llm {

int64_t size_at(const Json& settings, const char* key, int64_t fallback, int64_t largest) {
  const int64_t size = with_context(key, [&] { return settings.value(key, fallback); });
  if (size < 1 || size > largest) fail("needs a positive {}, of at most {}", key, largest);
  return size;
}

double factor_at(const Json& settings, const char* key) {
  const double factor = settings.value(key, 0.0);
  if (!(factor > 0) || factor > 1e9) fail("needs a positive {}, of at most 1e9", key);
  return factor;
}

int64_t taps_at(const Json& settings, const char* key) {
  constexpr int64_t kMostTaps = 64;
  const int64_t taps = size_at(settings, key, 0, kMostTaps);
  if (taps < 2) fail("has a {} of 1, which hexcast does not implement", key);
  return taps;
}

std::optional<bool> is_listed_as(const Json& settings, int64_t layer, const std::string& type) {
  if (!settings.contains("layer_types")) return std::nullopt;
  const std::string listed = settings.at("layer_types").at(layer);
  if (listed != "full_attention" && listed != type)
    fail("has {} in its layer_types, which hexcast does not implement for this model_type", listed);
  return listed == type;
}

Json usual_rope(const Json& settings) {
  Json parameters = {{"rope_theta", settings.value("rope_theta", 1e4)}};
  if (settings.contains("partial_rotary_factor"))
    parameters["partial_rotary_factor"] = settings["partial_rotary_factor"];
  const Json given = settings.value("rope_parameters", Json::object());
  if (given.contains("full_attention") || given.contains("sliding_attention"))
    fail("has rope_parameters for each layer type, which only Gemma 3 and 4 can have");
  const Json scaling = settings.value("rope_scaling", Json::object());
  parameters.merge_patch(scaling.empty() ? given : scaling);
  return parameters;
}

void translate_gpt2_keys(Json& settings) {
  for (const auto& [own, usual] :
       std::vector<std::pair<const char*, const char*>>{{"n_embd", "hidden_size"},
                                                        {"n_head", "num_attention_heads"},
                                                        {"n_layer", "num_hidden_layers"},
                                                        {"n_positions", "max_position_embeddings"}}) {
    if (!settings.contains(usual)) settings[usual] = size_at(settings, own);
  }
  // These families have no grouped-query attention, and transformers ignores such a key.
  settings.erase("num_key_value_heads");
  settings["intermediate_size"] = size_at(settings, "n_inner", 4 * size_at(settings, "hidden_size"));
  settings["rms_norm_eps"] = settings.value("layer_norm_epsilon", 1e-5);
  settings["hidden_act"] = settings.value("activation_function", "gelu_new");
}

void add_attention_biases(const Json& settings, Config& config) {
  if (settings.value("attention_bias", false))
    config.biased_layers.insert({Role::Query, Role::Key, Role::Value, Role::AttentionOutput});
}

void add_mlp_biases(const Json& settings, Config& config) {
  if (settings.value("mlp_bias", false)) config.biased_layers.insert({Role::Gate, Role::Up, Role::Down});
}

void describe_gemma(const Json& settings, Config& config) {
  config.gain_offset = 1;
  config.embedding_scale = std::sqrt(config.width);
  add_attention_biases(settings, config);
  if (settings.at("model_type") == "gemma") return;
  config.has_branch_norms = true;
  config.always_has_window_mask = true;
  config.score_scale = 1 / std::sqrt(factor_at(settings, "query_pre_attn_scalar"));
}

}  // namespace hexcast::llm
