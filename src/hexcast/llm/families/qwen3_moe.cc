// Qwen3 with a mixture of experts.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family qwen3_moe_family() {
  Family family;
  family.defaults["qwen3_moe"] = R"({"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144,
      "num_hidden_layers": 24, "num_attention_heads": 32, "num_key_value_heads": 4, "max_position_embeddings": 32768,
      "sliding_window": 4096, "decoder_sparse_step": 1, "moe_intermediate_size": 768, "num_experts_per_tok": 8,
      "num_experts": 128})";
  family.describe = [](const Json& settings, Config& config) {
    constexpr int64_t kMostExperts = 4096;
    config.has_qk_norms = true;
    add_attention_biases(settings, config);
    const int64_t count = size_at(settings, "num_local_experts", size_at(settings, "num_experts"), kMostExperts);
    config.experts = {.count = count,
                      .chosen = size_at(settings, "num_experts_per_tok", 0, count),
                      .width = size_at(settings, "moe_intermediate_size"),
                      .has_normalized_weights = settings.value("norm_topk_prob", false)};
  };
  family.describe_block = [](const Json& settings, int64_t layer, Config::Block& block) {
    block.has_experts = std::ranges::count(settings.value("mlp_only_layers", Ints()), layer) == 0 &&
                        (layer + 1) % size_at(settings, "decoder_sparse_step") == 0;
  };
  family.has_sliding_window = [](const Json& settings, int64_t) {
    return settings.value("use_sliding_window", false) && settings.contains("sliding_window");
  };
  return family;
}

}  // namespace hexcast::llm
