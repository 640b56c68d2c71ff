// CodeGen and CodeGen2, in which attention and the MLP read one layer norm.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family codegen_family() {
  Family family;
  family.defaults["codegen"] =
      R"({"vocab_size": 50400, "n_positions": 2048, "n_embd": 4096, "n_layer": 28, "n_head": 16, "rotary_dim": 64})";
  family.translate = translate_gpt2_keys;
  family.describe = [](const Json& settings, Config& config) {
    using enum Role;
    config.has_layer_norms = true;
    config.has_gate = false;
    config.has_parallel_branches = true;
    config.has_interleaved_rope = true;
    config.biased_layers = {Up, Down, Head};
    // The fused layer has a group for each chip that trained it. CodeGen2 1B and 3.7B had eight, which only their own
    // modeling code says. Their files have that code, and a head_dim.
    const bool has_eight = settings.contains("auto_map") && settings.contains("head_dim") &&
                           (config.head_size == 128 || config.head_size == 256);
    config.layout = {.modules = {{"wte", {Embedding}},
                                 {"ln_1", {AttentionNorm}},
                                 {"attn.qkv_proj", {Query, Value, Key}, has_eight ? 8 : 4},
                                 {"attn.out_proj", {AttentionOutput}},
                                 {"mlp.fc_in", {Up}},
                                 {"mlp.fc_out", {Down}},
                                 {"ln_f", {FinalNorm}}},
                     .blocks = "h",
                     .prefix = "transformer.",
                     .buffers = {".attn.bias", ".attn.masked_bias", ".attn.causal_mask"}};
  };
  family.rope = [](const Json& settings, int64_t, bool) {
    const int64_t head_size = size_at(settings, "hidden_size") / size_at(settings, "num_attention_heads");
    // The half keeps the rotary dimension whole through the rounding of this factor.
    const double share = (static_cast<double>(size_at(settings, "rotary_dim")) + 0.5) / static_cast<double>(head_size);
    return Json{{"rope_theta", 1e4}, {"partial_rotary_factor", share}};
  };
  family.implements = {"partial_rotary_factor"};
  return family;
}

}  // namespace hexcast::llm
