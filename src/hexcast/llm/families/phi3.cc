// Phi-3 and Phi-4-mini.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family phi3_family() {
  Family family;
  family.defaults["phi3"] =
      R"({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096, "max_position_embeddings": 4096})";
  family.describe = [](const Json&, Config& config) {
    config.layout.modules = {{"self_attn.qkv_proj", {Role::Query, Role::Key, Role::Value}},
                             {"mlp.gate_up_proj", {Role::Gate, Role::Up}}};
  };
  family.has_sliding_window = [](const Json& settings, int64_t) { return settings.contains("sliding_window"); };
  family.rope = [](const Json& settings, int64_t, bool) {
    Json parameters = usual_rope(settings);
    const std::string type = parameters.value("rope_type", parameters.value("type", ""));
    if (type == "su" || type == "yarn") parameters["rope_type"] = "longrope";
    return parameters;
  };
  family.implements = {"partial_rotary_factor"};
  return family;
}

}  // namespace hexcast::llm
