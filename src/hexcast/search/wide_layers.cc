#include "hexcast/search/wide_layers.h"

#include <map>

#include "hexcast/analysis/sensitivity.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/quant/weights.h"

namespace hexcast::search {
namespace {

constexpr double kMostAddedShare = 0.1;
constexpr size_t kEnoughSamples = 16;

const quant::Scheme& with_8_bit_weights(const quant::Scheme& scheme) {
  return quant::find_scheme(scheme.activations == ir::kUnsigned8 ? "8a8w" : "16a8w");
}

bool sets_precision(const quant::Rule* rule) { return rule->scheme || rule->on_cpu.value_or(false); }

}  // namespace

std::set<std::string> most_sensitive_layers(std::vector<LayerNoise> layers, double weight_budget) {
  std::ranges::stable_sort(layers, std::greater{}, &LayerNoise::per_weight);
  std::set<std::string> chosen;
  for (const LayerNoise& layer : layers) {
    if (layer.weight_count > weight_budget) continue;
    weight_budget -= layer.weight_count;
    chosen.insert(layer.tensor);
  }
  return chosen;
}

quant::Choices with_sensitive_layers_widened(const Space& space, const quant::Recipe& recipe,
                                             const quant::Samples& samples) {
  const ir::Graph& graph = space.graph();
  const quant::Scheme& scheme = recipe.options.scheme;
  const std::vector<std::vector<const quant::Rule*>> rules = match_rules(graph, recipe.rules);
  quant::Choices choices = choices_of(graph, recipe);
  std::map<std::string, double> noises;
  for (const analysis::Layer& layer : find_effects(graph, space.quantize(choices), samples.spread(kEnoughSamples).all(),
                                                   analysis::Depth::SeparateEffects))
    noises[layer.tensor] = analysis::noise_share_of(layer.weight_effect);

  const auto name_of = [&](size_t node) { return graph.values[graph.nodes[node].outputs[0]].name; };
  double all_weights = 0;
  std::vector<LayerNoise> candidates;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const LayerNoise layer = {name_of(i), noises[name_of(i)], static_cast<double>(weight_count(graph, graph.nodes[i]))};
    all_weights += layer.weight_count;
    if (layer.weight_count > 0 && layer.noise > 0 && std::ranges::none_of(rules[i], sets_precision))
      candidates.push_back(layer);
  }
  const int bits = quant::levels_of(*scheme.weights).bits();
  const std::set<std::string> wide =
      most_sensitive_layers(std::move(candidates), kMostAddedShare * all_weights * bits / (8 - bits));
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (wide.contains(name_of(i))) choices[i].scheme = with_8_bit_weights(scheme);
  }
  return choices;
}

}  // namespace hexcast::search
