#pragma once

#include "hexcast/analysis/sensitivity.h"
#include "hexcast/quant/recipe.h"
#include "hexcast/search/space.h"

namespace hexcast::search {

/// A model that is calibrated as a whole. It can then be quantized with any scheme.
class WholeSpace : public Space {
 public:
  WholeSpace(const ir::Graph& graph, const quant::Samples& samples, const quant::Recipe& recipe,
             const quant::Memo& memo)
      : model_(graph, samples, recipe.options, memo, choices_of(graph, recipe)) {}

  const ir::Graph& graph() const override { return model_.graph(); }
  ir::Graph quantize(const quant::Choices& choices) const override { return quant::quantize(model_, choices); }

  Steps steps_to_16a8w(const ir::Graph& quantized, const quant::Samples& samples) const override {
    return widen_activations(model_, quantized,
                             find_effects(graph(), quantized, samples.all(), analysis::Depth::ActivationEffects));
  }

  Steps steps_beyond_16a8w(const ir::Graph& quantized, const quant::Samples& samples) const override {
    return widen_further(model_, quantized,
                         find_effects(graph(), quantized, samples.all(), analysis::Depth::SeparateEffects));
  }

  std::optional<Step> step_to_fp16() const override { return widen_all_to_fp16(model_); }

  std::vector<analysis::Layer> effects(const ir::Graph& quantized, const Tensors& sample) const override {
    return estimate_effects(graph(), quantized, {sample}, analysis::Depth::SeparateEffects)
        .value_or(std::vector<analysis::Layer>());
  }

  std::vector<analysis::Layer> probe(const ir::Graph& quantized, const quant::Samples& samples) const override {
    return probe_layers(graph(), quantized, samples.all(), analysis::Depth::Everything);
  }

 private:
  quant::Calibrated model_;
};

}  // namespace hexcast::search
