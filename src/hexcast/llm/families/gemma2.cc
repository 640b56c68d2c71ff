// Gemma 2, which soft-caps its attention scores and its logits.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family gemma2_family() {
  Family family;
  family.defaults["gemma2"] = R"({"head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
                                  "attn_logit_softcapping": 50, "final_logit_softcapping": 30,
                                  "tie_word_embeddings": true, "num_key_value_heads": 4,
                                  "max_position_embeddings": 8192})";
  family.translate = [](Json& settings) {
    settings["hidden_act"] = settings.value("hidden_activation", "gelu_pytorch_tanh");
  };
  family.describe = [](const Json& settings, Config& config) {
    describe_gemma(settings, config);
    if (settings.contains("attn_logit_softcapping")) config.score_cap = factor_at(settings, "attn_logit_softcapping");
    if (settings.contains("final_logit_softcapping")) config.logit_cap = factor_at(settings, "final_logit_softcapping");
  };
  family.has_sliding_window = [](const Json& settings, int64_t layer) {
    return is_listed_as_sliding(settings, layer).value_or(layer % 2 == 0);
  };
  family.implements = {"attn_logit_softcapping", "final_logit_softcapping"};
  return family;
}

}  // namespace hexcast::llm
