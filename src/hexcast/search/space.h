#pragma once

#include "hexcast/search/steps.h"

namespace hexcast::search {

/// A calibrated model, with the precisions that the search can give it. It is calibrated as a whole (`WholeSpace`), or
/// block by block (`pipeline::BlockSpace`).
class Space {
 public:
  virtual ~Space() = default;

  /// The float graph, whose nodes the choices and the steps refer to.
  virtual const ir::Graph& graph() const = 0;
  virtual ir::Graph quantize(const quant::Choices& choices) const = 0;

  /// Returns the steps from the recipe's own scheme, at which `quantized` is, to 16a8w.
  virtual Steps steps_to_16a8w(const ir::Graph& quantized, const quant::Samples& samples) const = 0;
  /// Returns the steps from `quantized`, which is at 16a8w, to still finer schemes.
  virtual Steps steps_beyond_16a8w(const ir::Graph& /*quantized*/, const quant::Samples& /*samples*/) const {
    return {};
  }
  /// Returns the step from any mix to fp16 throughout, if there is one.
  virtual std::optional<Step> step_to_fp16() const { return std::nullopt; }
  /// Estimates the effect of each layer's weights and activations on the outputs, if that is quick.
  virtual std::vector<analysis::Layer> effects(const ir::Graph& /*quantized*/, const Tensors& /*sample*/) const {
    return {};
  }
  /// Measures all figures of the layers, if the whole model can be probed.
  virtual std::vector<analysis::Layer> probe(const ir::Graph& /*quantized*/, const quant::Samples& /*samples*/) const {
    return {};
  }
};

}  // namespace hexcast::search
