#pragma once

#include <string>

#include "hexcast/base/file.h"

namespace hexcast::llm {

/// Where a float model lies.
struct Source {
  /// A Hugging Face folder, or a name on its hub.
  std::string model = {};
  /// Or Meta's consolidated.00.pth and params.json. They do not say how the rope is scaled, so the size ("1B") does.
  Path checkpoint = {};
  Path params = {};
  std::string model_size = {};
  /// Llama 3's tokenizer.model, or a tokenizer.json. If empty, it lies beside the weights.
  Path tokenizer = {};
  /// The folder of a PEFT adapter to merge.
  Path lora = {};
};

bool looks_like_a_hub_name(const std::string& text);
/// Whether the folder has the files of Hugging Face, of Meta or of an adapter.
bool holds_a_model(const Path& folder);

}  // namespace hexcast::llm
