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
    /// DoRA then rescales each row of the weight to its magnitude here.
    std::optional<Tensor> magnitudes = std::nullopt;
  };

  /// Where the checkpoint came from, with absolute paths.
  Source source;
  /// The configuration, in the form of Hugging Face's config.json.
  Json config;
  Path tokenizer_file;
  formats::NamedTensors tensors;
  std::map<std::string, Adapter> adapters = {};
  /// The local folder of a Hugging Face model, even of one from the hub.
  Path folder = {};

  /// Returns a float32 copy of a tensor, with its adapter merged.
  Tensor floats(const std::string& name) const;
  /// Hashes the tensors and adapters, regardless of how they are spread over files.
  std::string hash() const;
  generate::Language read_language() const;
};

Checkpoint open_checkpoint(const Source& source);
/// Fails on a model's folder that holds an adapter too, unless the source names an adapter. transformers would apply
/// the adapter, but it may be left over from a merge.
void refuse_unnamed_adapter(const Source& source);

/// Returns the folder that `model` names, or else that of the hub model, after downloading it if need be.
Path find_model_folder(const std::string& model);

// The following functions are the steps of `open_checkpoint`.
Checkpoint open_hugging_face(const Path& folder);
Checkpoint open_meta(const Source& source);
void add_adapter(const Path& folder, Checkpoint& checkpoint);
/// Returns the model's folder in Hugging Face's cache, after downloading the model if need be.
Path fetch_from_hub(const std::string& name);
/// Adds what the processor of a model with images does: its chat template, and how it prepares an image.
void add_image_processor(const Checkpoint& checkpoint, generate::Language& language);
/// The projector, which transformers calls the connector, counts as part of the vision encoder.
inline bool is_of_vision_encoder(const std::string& name) {
  return name.starts_with("vision_model.") || name.starts_with("connector.");
}
/// Strips prefixes such as "model.". Returns an empty string for a tensor that is not part of the language model.
std::string plain_name(std::string name);

}  // namespace hexcast::llm
