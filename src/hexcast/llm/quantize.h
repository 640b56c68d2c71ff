#pragma once

#include "hexcast/llm/check.h"
#include "hexcast/llm/quantized.h"
#include "hexcast/quant/memo.h"
#include "hexcast/quant/recipe.h"

namespace hexcast::llm {

struct QuantizeJob {
  quant::Recipe recipe;
  /// Only "auto" has one.
  Target target;
  /// The calibration tokens, as [count, length]. The recipe says which windows are held out.
  Tensor windows;
  /// More windows of that length, which are never held out.
  std::optional<Tensor> varied_windows;
  /// Its `source` identifies the float model.
  quant::Memo memo;
  /// A folder for temporary files.
  Path scratch;
  /// The embeddings of the images in the windows, if there are any. They are rotated if the weights are.
  std::shared_ptr<const generate::ImageEmbeddings> images = nullptr;
  /// Predicts the bytes of the .pte, for a target that limits them.
  std::function<uint64_t(const quant::QuantizedNodes&)> size_of = nullptr;
};

struct Quantized {
  quant::QuantizedNodes nodes;
  /// It gives the same model again, from the same calibration tokens.
  quant::Recipe recipe;
  int64_t calibration_tokens = 0;
  std::optional<TargetResult> target = std::nullopt;
};

int64_t default_calibration_tokens(const Config& config, const quant::Recipe& recipe);

/// Returns how many tokens of varied text the model should write, so that weights under 8 bits suit more than the kind
/// of the calibration text. That is 0 for wider weights.
int64_t varied_token_count(const Config& config, const quant::Recipe& recipe, int64_t calibration_tokens);

/// Returns how many tokens keep 8 bits in the LM head, if the others get blockwise weights, and else 0.
int64_t common_tokens_for(const Config& config, const quant::Recipe& recipe);

/// Fails unless each rule matches a node, and keeps the tensors that a runner exchanges with the model at 16 bits.
void check_rules(const Config& config, const quant::Recipe& recipe);

/// Quantizes the `weights`, which may be rotated. The search for a target judges by the `reference` weights.
Quantized quantize(const Config& config, const Weights& weights, const Weights& reference, QuantizeJob job);

}  // namespace hexcast::llm
