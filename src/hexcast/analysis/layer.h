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

/// A node that makes new values, with the ReLU after it. All figures are SQNRs in dB; one is absent if it was not
/// measured.
struct Layer {
  std::string tensor;
  std::string module;
  std::string op;
  std::string source_line;
  /// "u8", "u16" or "fp16"; and its weights' type, if it has any.
  std::string activation_type;
  std::string weight_type = {};
  /// What its encoding holds.
  std::optional<std::pair<double, double>> range = {};
  Histogram histogram = {};

  /// Its output in the quantized model against that in the float one.
  std::optional<double> accumulated = {};
  /// The same, if its inputs were exact. That error is made of the next two, and the second of the two after.
  std::optional<double> own = {};
  std::optional<double> weights = {};
  std::optional<double> activations = {};
  std::optional<double> clipping = {};
  std::optional<double> rounding = {};
  /// What `activations` would be with a range that just holds these samples.
  std::optional<double> best_activations = {};

  /// The model's outputs, if this layer alone were quantized; if only its weights were; if only its output were.
  std::optional<double> effect = {};
  std::optional<double> weight_effect = {};
  std::optional<double> activation_effect = {};

  /// The emulator's result against the host engine's, both from the emulator's inputs.
  std::optional<double> back_end = {};

  /// Whether the search for a fault of the NPU found this layer guilty.
  bool is_npu_fault = false;
  /// The tensor by which a recipe reaches the layer. A conversion goes by that of the layer beside it.
  std::string rule_tensor = {};
  /// The range of its float values on the samples.
  std::pair<double, double> seen = {};

  /// The module, or else the tensor.
  const std::string& title() const { return module.empty() ? tensor : module; }
  /// Whether it loses far more than its bits explain, and much in itself.
  bool has_bad_range() const {
    return activations && best_activations && *activations < 20 && *best_activations - *activations > 10;
  }
};

/// Positions of the layers, those most to blame first: faults of the back end, bad ranges, and then by their effect.
std::vector<size_t> rank_layers(const std::vector<Layer>& layers);

}  // namespace hexcast::analysis
