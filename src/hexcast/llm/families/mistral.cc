// Mistral and Ministral. transformers takes a mistral with layer_types for a ministral.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family mistral_family() {
  Family family;
  family.defaults["mistral"] = family.defaults["ministral"] =
      R"({"sliding_window": 4096, "num_key_value_heads": 8, "max_position_embeddings": 131072})";
  family.has_sliding_window = [](const Json& settings, int64_t layer) {
    return is_listed_as_sliding(settings, layer).value_or(settings.contains("sliding_window"));
  };
  return family;
}

}  // namespace hexcast::llm
