#include "hexcast/search/wide_layers.h"

#include <cmath>
#include <map>

#include "hexcast/analysis/sensitivity.h"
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

quant::Choices with_sensitive_layers_widened(const Space& space, const quant::Recipe& recipe,
                                             const quant::Samples& samples) {
  const ir::Graph& graph = space.graph();
  const quant::Scheme& scheme = recipe.options.scheme;
  const std::vector<std::vector<const quant::Rule*>> rules = match_rules(graph, recipe.rules);
  quant::Choices choices = choices_of(graph, recipe);
  std::map<std::string, double> noises;
  for (const analysis::Layer& layer : find_effects(graph, space.quantize(choices), samples.spread(kEnoughSamples).all(),
                                                   analysis::Depth::SeparateEffects)) {
    if (layer.weight_effect) noises[layer.tensor] = std::pow(10, -*layer.weight_effect / 10);
  }

  const int bits = quant::levels_of(*scheme.weights).bits();
  double affordable_weights = 0;
  std::multimap<double, size_t, std::greater<>> by_worth;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const auto count = static_cast<double>(weight_count(graph, graph.nodes[i]));
    const double noise = noises[graph.values[graph.nodes[i].outputs[0]].name];
    affordable_weights += kMostAddedShare * count * bits / (8 - bits);
    if (count > 0 && noise > 0 && std::ranges::none_of(rules[i], sets_precision)) by_worth.emplace(noise / count, i);
  }
  for (const auto& [worth, position] : by_worth) {
    const auto count = static_cast<double>(weight_count(graph, graph.nodes[position]));
    if (count > affordable_weights) continue;
    affordable_weights -= count;
    choices[position].scheme = with_8_bit_weights(scheme);
  }
  return choices;
}

}  // namespace hexcast::search
