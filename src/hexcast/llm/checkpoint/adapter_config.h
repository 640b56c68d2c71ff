#pragma once

#include "hexcast/base/json.h"

namespace hexcast::llm {

/// PEFT's adapter_config.json. A module has the name that it has in transformers, as in "model.layers.0.mlp.up_proj".
class AdapterConfig {
 public:
  /// Fails on an adapter that is not an update to the base model's own weights, and on a setting that hexcast lacks.
  explicit AdapterConfig(Json json);

  /// Returns the scale of a module's LoRA update. Fails unless PEFT would give that module an update of this rank.
  float scale_for(const std::string& module, int64_t rank) const;
  /// Returns the tokens whose rows of an embedding table or LM head were trained directly.
  std::vector<int64_t> trained_tokens(const std::string& module) const;

  bool uses_dora() const { return is_set("use_dora"); }
  bool keeps_weights_tied() const { return is_set("ensure_weight_tying"); }

 private:
  bool is_set(const std::string& key) const;
  bool targets(const std::string& module) const;
  /// The value of the first pattern under `key` that matches the module, or else null.
  Json value_for(const char* key, const std::string& module) const;

  Json json_;
};

}  // namespace hexcast::llm
