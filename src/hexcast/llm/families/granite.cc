// Granite 3: a Llama with four multipliers.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family granite_family() {
  Family family;
  family.defaults["granite"] = R"({"embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1,
                                   "logits_scaling": 1, "max_position_embeddings": 2048})";
  family.describe = [](const Json& settings, Config& config) {
    add_attention_biases(settings, config);
    add_mlp_biases(settings, config);
    config.embedding_scale = factor_at(settings, "embedding_multiplier");
    config.score_scale = factor_at(settings, "attention_multiplier");
    config.branch_scale = factor_at(settings, "residual_multiplier");
    config.logit_scale = 1 / factor_at(settings, "logits_scaling");
  };
  return family;
}

}  // namespace hexcast::llm
