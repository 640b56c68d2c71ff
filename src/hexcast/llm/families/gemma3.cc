// The text model of Gemma 3.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family gemma3_family() {
  Family family;
  family.defaults["gemma3_text"] = R"({"head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
                                       "rope_theta": 1e6, "sliding_window_pattern": 6, "rope_local_base_freq": 1e4,
                                       "tie_word_embeddings": true, "vocab_size": 262208, "num_attention_heads": 8,
                                       "num_key_value_heads": 4, "max_position_embeddings": 131072})";
  family.translate = gemma2_family().translate;
  family.describe = [](const Json& settings, Config& config) {
    describe_gemma(settings, config);
    config.has_qk_norms = true;
  };
  family.has_sliding_window = [](const Json& settings, int64_t layer) {
    const std::optional<bool> listed = is_listed_as_sliding(settings, layer);
    return listed ? *listed : (layer + 1) % size_at(settings, "sliding_window_pattern") != 0;
  };
  // Each layer type has parameters of its own, and rope_scaling amends those of full attention.
  family.rope = [](const Json& settings, int64_t, bool is_sliding) {
    Json parameters = {{"rope_theta", settings.value(is_sliding ? "rope_local_base_freq" : "rope_theta", 1e4)},
                       {"partial_rotary_factor", settings.value("partial_rotary_factor", 1.0)}};
    const Json given = settings.value("rope_parameters", Json::object());
    parameters.merge_patch(given.value(is_sliding ? "sliding_attention" : "full_attention", Json::object()));
    if (!is_sliding) parameters.merge_patch(settings.value("rope_scaling", Json::object()));
    return parameters;
  };
  return family;
}

}  // namespace hexcast::llm
