// Llama 2 and 3, and SmolLM2.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family llama_family() {
  Family family;
  family.defaults["llama"] = R"({"max_position_embeddings": 2048})";
  family.describe = [](const Json& settings, Config& config) {
    add_attention_biases(settings, config);
    add_mlp_biases(settings, config);
  };
  return family;
}

}  // namespace hexcast::llm
