// Qwen2, Qwen2.5 and Qwen3.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family qwen_family() {
  Family family;
  family.defaults["qwen2"] = R"({"sliding_window": 4096, "max_window_layers": 28, "max_position_embeddings": 32768})";
  family.defaults["qwen3"] =
      R"({"sliding_window": 4096, "max_window_layers": 28, "head_dim": 128, "max_position_embeddings": 32768})";
  family.describe = [](const Json& settings, Config& config) {
    if (settings.at("model_type") == "qwen2") {
      config.biased_layers = {Role::Query, Role::Key, Role::Value};
    } else {
      config.has_qk_norms = true;
      add_attention_biases(settings, config);
    }
  };
  family.has_sliding_window = [](const Json& settings, int64_t layer) {
    const bool is_on = settings.value("use_sliding_window", false);
    const std::optional<bool> listed = is_listed_as_sliding(settings, layer);
    if (listed == true && !is_on) fail("has sliding_attention in its layer_types, but use_sliding_window is off");
    return listed.value_or(is_on && settings.contains("sliding_window") &&
                           layer >= settings.value("max_window_layers", 0));
  };
  return family;
}

}  // namespace hexcast::llm
