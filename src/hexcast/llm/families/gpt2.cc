// GPT-2, which has layer norms, learned positions and an MLP without a gate.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family gpt2_family() {
  Family family;
  family.defaults["gpt2"] = R"({"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
                                "tie_word_embeddings": true})";
  family.translate = translate_gpt2_keys;
  family.describe = [](const Json& settings, Config& config) {
    using enum Role;
    config.has_layer_norms = true;
    config.has_gate = false;
    config.learned_positions = size_at(settings, "max_position_embeddings");
    if (!settings.value("scale_attn_weights", true)) config.score_scale = 1;
    config.biased_layers = {Query, Key, Value, AttentionOutput, Up, Down};
    config.layout = {.modules = {{"wte", {Embedding}},
                                 {"wpe", {Positions}},
                                 {"ln_1", {AttentionNorm}},
                                 {"attn.c_attn", {Query, Key, Value}},
                                 {"attn.c_proj", {AttentionOutput}},
                                 {"ln_2", {MlpNorm}},
                                 {"mlp.c_fc", {Up}},
                                 {"mlp.c_proj", {Down}},
                                 {"ln_f", {FinalNorm}}},
                     .blocks = "h",
                     .prefix = "transformer.",
                     .has_transposed_layers = true,
                     .buffers = {".attn.bias", ".attn.masked_bias"}};
  };
  family.rope = [](const Json&, int64_t, bool) { return Json(); };
  return family;
}

}  // namespace hexcast::llm
