#pragma once

#include "hexcast/base/json.h"
#include "hexcast/formats/weights/safetensors.h"
#include "hexcast/generate/chat.h"
#include "hexcast/llm/source.h"

namespace hexcast::llm {

/// A float model in its mapped files. Tensors have Hugging Face's names without "model.", as in "norm.weight".
struct Checkpoint {
  /// Adds `scale * up · down` to a weight.
  struct Adapter {
    Tensor up;
    Tensor down;
    float scale;
    /// DoRA then gives each row this length.
    std::optional<Tensor> magnitudes = std::nullopt;
  };

  /// With absolute paths.
  Source source;
  /// In the form of Hugging Face's config.json.
  Json config;
  Path tokenizer_file;
  formats::NamedTensors tensors;
  std::map<std::string, Adapter> adapters = {};
  /// Where a Hugging Face model lies, even one from the hub.
  Path folder = {};

  /// A copy in float32, with its adapter merged.
  Tensor floats(const std::string& name) const;
  /// Of the tensors and adapters, however they are spread over files.
  std::string hash() const;
  generate::Language read_language() const { return generate::read_language(tokenizer_file, folder, source.lora); }
};

Checkpoint open_checkpoint(const Source& source);
/// Fails on a model's folder that holds an adapter too, unless the source names an adapter. transformers would apply
/// it, but it may be left over from a merge.
void refuse_unnamed_adapter(const Source& source);

// Its parts.
Checkpoint open_hugging_face(const Path& folder);
Checkpoint open_meta(const Source& source);
void add_adapter(const Path& folder, Checkpoint& checkpoint);
/// The model's folder in Hugging Face's cache. It is downloaded first if need be.
Path fetch_from_hub(const std::string& name);
/// Empty for a tensor that is no part of the language model.
std::string plain_name(std::string name);

}  // namespace hexcast::llm
