#include "hexcast/pipeline/block_space.h"

#include <cmath>

#include "hexcast/analysis/probe.h"
#include "hexcast/base/progress.h"
#include "hexcast/pipeline/stored_graph.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

const std::string& result_name(const Graph& graph, const Node& node) { return graph.values[node.outputs[0]].name; }

bool has_narrow_weights(const Graph& graph, const Node& node) {
  if (!weight_channel_axis(graph, node)) return false;
  const std::optional<Encoding>& encoding = graph.type(node.inputs[1]).encoding;
  return encoding && encoding->grid.is_narrow();
}

/// Gives the named layers the weights and biases that they have in `wide`.
Graph with_wide_layers(Graph narrow, const Graph& wide, const std::set<std::string>& names) {
  for (Node& node : narrow.nodes) {
    const std::string name = result_name(narrow, node);
    if (!names.contains(name) || !has_narrow_weights(narrow, node)) continue;
    const auto other =
        std::ranges::find_if(wide.nodes, [&](const Node& each) { return result_name(wide, each) == name; });
    node.inputs.resize(1);
    for (const ValueId id : std::span(other->inputs).subspan(1)) {
      node.inputs.push_back(narrow.values.size());
      narrow.values.push_back(wide.values[id]);
    }
  }
  return narrow;
}

}  // namespace

BlockSpace::BlockSpace(BlockModel model, const quant::Samples& samples, quant::Recipe recipe, BlockOptions options)
    : model_(std::move(model)), recipe_(std::move(recipe)), options_(std::move(options)) {
  const std::vector<std::vector<const quant::Rule*>> rules = match_rules(graph(), recipe_.rules);
  for (size_t i = 0; i < rules.size(); ++i)
    rules_[{graph().nodes[i].origin->module, result_name(graph(), graph().nodes[i])}] = rules[i];

  BlockRunner runner(model_, samples);
  Progress progress("Quantizing", model_.blocks.size());
  for (size_t position = 0; position < model_.blocks.size(); ++position) {
    blocks_.push_back(load_or_quantize(position, runner));
    model_.blocks[position].graph = nullptr;
    progress.step();
  }
}

bool BlockSpace::lets_search_choose() const {
  return recipe_.options.settings.mixed && recipe_.options.scheme.activations == kUnsigned16;
}

BlockSpace::QuantizedBlock BlockSpace::load_or_quantize(size_t position, BlockRunner& runner) const {
  const ContextScope quiet(without_progress());
  std::optional<QuantizedBlock> fresh;
  const auto quantized = [&]() -> const QuantizedBlock& {
    // The samples go through the blocks that the cache had only once a block is missing.
    while (runner.position() < position) {
      const QuantizedBlock& before = blocks_[runner.position()];
      runner.advance(before.wide ? *before.wide : before.narrow);
      release_constants(before.wide ? *before.wide : before.narrow);
    }
    return fresh ? *fresh : fresh.emplace(quantize_block(model_.blocks[position], runner));
  };

  // A method with shared weights depends on the methods before it, and the later ones depend on its calibration.
  const Cache cache = options_.memo.shared != nullptr ? Cache() : options_.memo.cache;
  const auto key_of = [&](std::string_view part) {
    Digest key = Digest(part).add(options_.memo.source.text(), digest_of(recipe_).text(), position);
    for (const std::string& layer : options_.wide_layers) key.add(layer);
    return key;
  };
  const auto stored = [&](std::string_view part, const std::function<const Graph&()>& make) {
    const Path file = options_.scratch / "block.tmp";
    cache.remember_file(key_of(part), file, [&] { save_graph(file, make()); });
    Graph mapped = load_graph(file);
    remove(file);
    release_constants(mapped);
    return mapped;
  };

  QuantizedBlock block = {stored("block", [&]() -> const Graph& { return quantized().narrow; })};
  if (!lets_search_choose()) return block;
  block.wide = stored("block at 16a8w", [&]() -> const Graph& { return *quantized().wide; });
  block.noises = cache.remember(key_of("noises of a block"), [&] { return quantized().noises; });
  return block;
}

BlockSpace::QuantizedBlock BlockSpace::quantize_block(const Block& block, const BlockRunner& runner) const {
  quant::Options options = recipe_.options;
  options.input_ranges = runner.input_ranges();
  if (lets_search_choose()) {
    // The search and the recipe that it writes must calibrate alike, whichever scheme that recipe has.
    options.scheme = cheapest_block_scheme();
    options.mixes_only_weights = true;
  }
  const quant::Samples samples = runner.inputs();
  const quant::Calibrated model(block.graph(), samples, options, {.shared = options_.memo.shared});
  QuantizedBlock result = {quant::quantize(model, choices_for(block, model, recipe_.options.scheme))};
  if (!lets_search_choose()) return result;
  result.wide = quant::quantize(model, choices_for(block, model, quant::find_scheme("16a8w")));
  if (options_.noises.empty()) result.noises = measure_noises(model, result.narrow, samples.read(0));
  return result;
}

quant::Choices BlockSpace::choices_for(const Block& block, const quant::Calibrated& model,
                                       const quant::Scheme& scheme) const {
  const Graph& floats = model.graph();
  quant::Choices choices(floats.nodes.size(), {scheme});
  if (block.adjust) block.adjust(model, choices);
  for (size_t i = 0; i < choices.size(); ++i) {
    const std::string& name = result_name(floats, floats.nodes[i]);
    if (floats.nodes[i].placement == Unit::Fp16) choices[i].scheme = quant::find_scheme("fp16");
    if (floats.nodes[i].placement == Unit::Cpu) choices[i].on_cpu = true;
    if (options_.wide_layers.contains(name)) choices[i].scheme = quant::find_scheme("16a8w");
    const auto rules = rules_.find({floats.nodes[i].origin->module, name});
    if (rules == rules_.end()) continue;
    for (const quant::Rule* rule : rules->second) rule->apply_to(choices[i]);
  }
  return choices;
}

std::vector<LayerNoise> BlockSpace::measure_noises(const quant::Calibrated& model, const Graph& quantized,
                                                   const Tensors& sample) const {
  std::map<std::string, double> weight_counts;
  for (const Node& node : quantized.nodes) {
    if (has_narrow_weights(quantized, node))
      weight_counts[result_name(quantized, node)] =
          static_cast<double>(element_count(quantized.type(node.inputs[1]).shape));
  }
  if (weight_counts.empty()) return {};

  std::vector<LayerNoise> noises;
  for (const analysis::Layer& layer :
       probe_layers(model.graph(), quantized, {sample}, analysis::Depth::WeightEffects, model_.rows)) {
    if (weight_counts.contains(layer.tensor) && layer.weight_effect)
      noises.push_back({layer.tensor, analysis::noise_share_of(layer.weight_effect), weight_counts.at(layer.tensor)});
  }
  return noises;
}

Graph BlockSpace::quantize(const quant::Choices& choices) const {
  std::set<std::string> widened;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (!choices[i].scheme.has_narrow_weights()) widened.insert(result_name(graph(), graph().nodes[i]));
  }
  std::vector<Graph> graphs;
  for (const QuantizedBlock& block : blocks_)
    graphs.push_back(block.wide ? with_wide_layers(block.narrow, *block.wide, widened) : block.narrow);
  return join_blocks(model_, graphs);
}

search::Steps BlockSpace::steps_to_16a8w(const Graph& /*quantized*/, const quant::Samples& /*samples*/) const {
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < graph().nodes.size(); ++i) positions[result_name(graph(), graph().nodes[i])] = i;
  std::multimap<double, size_t, std::greater<>> by_worth;
  std::vector<LayerNoise> noises = options_.noises;
  for (const QuantizedBlock& block : blocks_) std::ranges::copy(block.noises, std::back_inserter(noises));
  for (const LayerNoise& layer : noises) by_worth.emplace(layer.per_weight(), positions.at(layer.tensor));
  search::Steps steps;
  for (const auto& [worth, position] : by_worth) steps.push_back({{position}, &quant::find_scheme("16a8w")});
  return steps;
}

}  // namespace hexcast::pipeline
