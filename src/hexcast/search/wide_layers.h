#pragma once

#include <set>

#include "hexcast/quant/recipe.h"
#include "hexcast/search/space.h"

namespace hexcast::search {

/// How much a layer's narrow weights harm the model. Only the ratios between layers have a meaning.
struct LayerNoise {
  std::string tensor;
  double noise = 0;
  double weight_count = 0;

  double per_weight() const { return noise / weight_count; }
};

auto fields(Is<LayerNoise> auto& x) { return std::tie(x.tensor, x.noise, x.weight_count); }

/// Picks the layers with the most noise for each weight, as long as their weights fit in the budget.
std::set<std::string> most_sensitive_layers(std::vector<LayerNoise> layers, double weight_budget);

/// Returns the choices of a recipe whose scheme has narrow weights. Of the layers that no rule sets, those that remove
/// the most noise for their bytes get 8-bit weights. They add at most a tenth to the bytes of the weights.
quant::Choices with_sensitive_layers_widened(const Space& space, const quant::Recipe& recipe,
                                             const quant::Samples& samples);

}  // namespace hexcast::search
