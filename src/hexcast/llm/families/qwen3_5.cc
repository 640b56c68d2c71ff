// The text model of Qwen3.5, most of whose blocks have a gated delta net in place of attention.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family qwen3_5_family() {
  Family family;
  family.defaults["qwen3_5_text"] = R"({"vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288,
      "num_hidden_layers": 32, "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256,
      "max_position_embeddings": 32768, "partial_rotary_factor": 0.25, "full_attention_interval": 4,
      "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
      "linear_num_key_heads": 16, "linear_num_value_heads": 32})";
  family.describe = [](const Json& settings, Config& config) {
    if (config.uses_gelu) fail("has a GELU as its hidden_act, which hexcast does not implement for this model_type");
    add_attention_biases(settings, config);
    if (!config.biased_layers.empty()) config.biased_layers.insert(Role::AttentionGate);
    config.gain_offset = 1;
    config.has_qk_norms = config.has_attention_gate = true;
    config.convolution_taps = taps_at(settings, "linear_conv_kernel_dim");
    config.delta_net = {.key_heads = size_at(settings, "linear_num_key_heads"),
                        .key_size = size_at(settings, "linear_key_head_dim", 0, kLargestHead),
                        .value_heads = size_at(settings, "linear_num_value_heads"),
                        .value_size = size_at(settings, "linear_value_head_dim", 0, kLargestHead)};
    if (config.delta_net.value_heads % config.delta_net.key_heads != 0)
      fail("its linear_num_value_heads is not a multiple of linear_num_key_heads");
    config.layout.modules = {{"self_attn.q_proj", {Role::Query, Role::AttentionGate}, config.heads}};
  };
  family.describe_block = [](const Json& settings, int64_t layer, Config::Block& block) {
    block.is_recurrent = is_listed_as(settings, layer, "linear_attention")
                             .value_or((layer + 1) % size_at(settings, "full_attention_interval") != 0);
  };
  // On text, the three axes of its multimodal RoPE have the same positions, which is the usual RoPE.
  family.implements = {"partial_rotary_factor"};
  return family;
}

}  // namespace hexcast::llm
