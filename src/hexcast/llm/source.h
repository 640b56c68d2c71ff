#pragma once

#include <string>

#include "hexcast/base/options.h"

namespace hexcast::llm {

/// Where a float model lies.
struct Source {
  /// A Hugging Face folder, or a name on its hub.
  std::string model = {};
  /// Meta's files, as an alternative to `model`. They do not say how RoPE is scaled, so `model_size` decides that.
  Path checkpoint = {};
  Path params = {};
  std::string model_size = {};
  /// The tokenizer's file. If this is empty, the file beside the weights is used.
  Path tokenizer = {};
  Path lora = {};

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "A Hugging Face folder, or a name on its hub");
    options.add(&lora, "lora", "The folder of a PEFT adapter to merge");
    options.group("Meta's files", [&] {
      options.add(&checkpoint, "checkpoint", "Meta's consolidated.00.pth");
      options.add(&params, "params", "The checkpoint's params.json");
      options.add(&tokenizer, "tokenizer_model", "Llama 3's tokenizer.model, or a tokenizer.json");
      options.add(&model_size, "model_size", "The size, as in 1B, which decides how RoPE is scaled");
    });
  }
};

bool looks_like_a_hub_name(const std::string& text);
/// Whether the folder has the files of Hugging Face, of Meta or of an adapter.
bool holds_a_model(const Path& folder);

}  // namespace hexcast::llm
