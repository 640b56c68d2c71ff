#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace hexcast::analysis {

/// Equal bins of a tensor's float values.
struct Histogram {
  double low = 0;
  double high = 0;
  std::vector<double> counts = {};
};

/// A node that computes new values, with the ReLU after it.
/// All figures are SQNRs in dB, and a figure that was not measured is empty.
struct Layer {
  std::string tensor;
  std::string module;
  std::string op;
  std::string source_line;
  /// The dtype of the output, "u8", "u16" or "fp16", and that of the weights, if the layer has any.
  std::string activation_type;
  std::string weight_type = {};
  /// The range that the output's encoding holds.
  std::optional<std::pair<double, double>> range = {};
  Histogram histogram = {};

  /// The layer's output in the quantized model against its output in the float model.
  std::optional<double> accumulated = {};
  /// The SQNR of the layer's output if its inputs were exact. The error in `own` is made up of `weights` and
  /// `activations`, and the error in `activations` of `clipping` and `rounding`.
  std::optional<double> own = {};
  std::optional<double> weights = {};
  std::optional<double> activations = {};
  std::optional<double> clipping = {};
  std::optional<double> rounding = {};
  /// What `activations` would be with a range that just holds these samples.
  std::optional<double> best_activations = {};

  /// The SQNR of the model's outputs if only this layer, only its weights, or only its output were quantized.
  std::optional<double> effect = {};
  std::optional<double> weight_effect = {};
  std::optional<double> activation_effect = {};

  /// The emulator's result against the host engine's, both from the emulator's inputs.
  std::optional<double> back_end = {};

  /// Whether the search for a fault of the NPU found this layer guilty.
  bool is_npu_fault = false;
  /// The tensor name by which a recipe selects the layer. A conversion uses the name of the layer beside it.
  std::string rule_tensor = {};
  /// The range of the layer's float values on the samples.
  std::pair<double, double> seen = {};

  /// The module, or else the tensor. A conversion's own tensor is not in the user's model, so it is named as in a
  /// recipe.
  const std::string& title() const {
    if (!module.empty()) return module;
    return (op == "input" || op == "conversion") && !rule_tensor.empty() ? rule_tensor : tensor;
  }
  /// Whether the output's encoding loses much, and far more than its bit width explains.
  bool has_bad_range() const {
    return activations && best_activations && *activations < 20 && *best_activations - *activations > 10;
  }
};

/// Returns the layers' positions, the most to blame first: faults of the NPU, then bad ranges, then the rest by effect.
std::vector<size_t> rank_layers(const std::vector<Layer>& layers);

}  // namespace hexcast::analysis
