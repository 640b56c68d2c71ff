#pragma once

#include "hexcast/base/json.h"
#include "hexcast/generate/chat.h"
#include "hexcast/llm/program.h"
#include "hexcast/llm/source.h"

namespace hexcast::llm {

/// Version 3 adds repairs, version 4 shorter contexts and images, version 5 positions, and version 6 a split LM head.
inline constexpr int kBundleVersion = 6;

/// A bundle has one of the two tokenizer files. Only a model with images has the last four files.
inline const std::vector<std::string> kBundleFiles = {"bundle.json",
                                                      "model.pte",
                                                      "model_quantized.pt2",
                                                      "tokenizer.json",
                                                      "tokenizer.model",
                                                      "tokenizer_config.json",
                                                      "generation_config.json",
                                                      "chat_template.jinja",
                                                      generate::kImageSettingsFile,
                                                      generate::kTokenEmbeddingFile,
                                                      generate::kVisionEncoderFile,
                                                      "vision_encoder_quantized.pt2"};

/// A folder with a compiled model, the same model quantized, and its tokenizer. bundle.json holds these fields.
struct Bundle {
  Path folder;
  /// Where the float checkpoint is, as llm/float_source.h records it.
  Json source;
  std::string hash;
  Json config;

  int64_t context;
  /// The number of rows of the RoPE tables.
  int64_t positions;
  /// As in the model's `Config`.
  int64_t common_tokens;
  std::string scheme;
  int kv_bits;
  bool is_rotated;
  Methods methods;
  qnn::Chip chip;
  std::string tokenizer_name;
  int version = kBundleVersion;

  Path pte() const { return folder / "model.pte"; }
  Path quantized() const { return folder / "model_quantized.pt2"; }
  Path description() const { return folder / "bundle.json"; }

  generate::Language read_language() const { return generate::read_language(folder / tokenizer_name); }
  quant::QuantizedNodes read_nodes() const;
  /// Returns the places where the float checkpoint may be, the likeliest first.
  std::vector<Source> float_sources() const;
};

bool is_bundle(const Path& folder);
Bundle read_bundle(const Path& folder);
/// The content of bundle.json.
Json describe_bundle(const Bundle& bundle);

}  // namespace hexcast::llm
