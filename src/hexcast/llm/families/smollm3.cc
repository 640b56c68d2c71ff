// SmolLM3, in which some blocks have no RoPE.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family smollm3_family() {
  Family family;
  static constexpr auto kHasRope = [](const Json& settings, int64_t layer) {
    if (settings.contains("no_rope_layers")) return settings.at("no_rope_layers").at(layer) != 0;
    return (layer + 1) % size_at(settings, "no_rope_layer_interval") != 0;
  };
  family.defaults["smollm3"] = R"({"rope_theta": 2e6, "no_rope_layer_interval": 4, "num_key_value_heads": 4,
                                   "tie_word_embeddings": true, "max_position_embeddings": 32768})";
  family.describe = llama_family().describe;
  family.has_sliding_window = [](const Json& settings, int64_t layer) {
    const bool is_on = settings.value("use_sliding_window", false) && settings.contains("sliding_window");
    return is_listed_as_sliding(settings, layer).value_or(is_on && !kHasRope(settings, layer));
  };
  family.rope = [](const Json& settings, int64_t layer, bool) {
    return kHasRope(settings, layer) ? usual_rope(settings) : Json();
  };
  return family;
}

}  // namespace hexcast::llm
