// GLM-4 and GLM-Edge, and GLM-4-0414, whose model_type is glm4.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family glm_family() {
  Family family;
  family.defaults["glm"] = family.defaults["glm4"] =
      R"({"head_dim": 128, "num_key_value_heads": 2, "rms_norm_eps": 1.5625e-7, "attention_bias": true,
          "partial_rotary_factor": 0.5, "max_position_embeddings": 131072})";
  family.describe = [](const Json& settings, Config& config) {
    config.has_interleaved_rope = true;
    if (settings.value("attention_bias", false)) config.biased_layers = {Role::Query, Role::Key, Role::Value};
    std::vector<Layout::Module>& modules = config.layout.modules;
    modules = {{"mlp.gate_up_proj", {Role::Gate, Role::Up}}};
    if (settings.at("model_type") == "glm") return;
    config.has_branch_norms = true;
    modules.push_back({"post_self_attn_layernorm", {Role::AttentionBranchNorm}});
    modules.push_back({"post_attention_layernorm", {Role::MlpNorm}});
    modules.push_back({"post_mlp_layernorm", {Role::MlpBranchNorm}});
  };
  family.implements = {"partial_rotary_factor"};
  return family;
}

}  // namespace hexcast::llm
