// The first Gemma.

#include "hexcast/llm/family.h"

namespace hexcast::llm {

Family gemma_family() {
  Family family;
  family.defaults["gemma"] = R"({"head_dim": 256, "hidden_act": "gelu", "tie_word_embeddings": true,
                                 "num_key_value_heads": 16, "max_position_embeddings": 8192})";
  // Google's files say "gelu" for the form with tanh.
  family.translate = [](Json& settings) {
    if (settings.value("hidden_act", "") == "gelu") settings["hidden_act"] = "gelu_pytorch_tanh";
  };
  family.describe = describe_gemma;
  return family;
}

}  // namespace hexcast::llm
