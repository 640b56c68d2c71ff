#pragma once

#include "hexcast/base/json.h"
#include "hexcast/generate/chat.h"
#include "hexcast/llm/program.h"
#include "hexcast/llm/source.h"

namespace hexcast::llm {

/// A folder with a compiled model, the same model quantized, and its tokenizer. bundle.json holds these fields.
struct Bundle {
  Path folder;
  /// The float checkpoint.
  Source source;
  std::string hash;
  Json config;

  int64_t context;
  std::string scheme;
  int kv_bits;
  bool is_rotated;
  Methods methods;
  qnn::Chip chip;
  std::string tokenizer_name;

  Path pte() const { return folder / "model.pte"; }
  Path quantized() const { return folder / "model_quantized.pt2"; }
  Path description() const { return folder / "bundle.json"; }

  generate::Language read_language() const { return generate::read_language(folder / tokenizer_name); }
  quant::QuantizedNodes read_nodes() const;
};

bool is_bundle(const Path& folder);
Bundle read_bundle(const Path& folder);
/// Writes bundle.json, which makes the folder a bundle, so it comes last.
void write_bundle(const Bundle& bundle);

}  // namespace hexcast::llm
