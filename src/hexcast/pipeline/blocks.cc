#include "hexcast/pipeline/blocks.h"

#include <ranges>

#include "hexcast/base/error.h"
#include "hexcast/compiler/shards.h"
#include "hexcast/engine/engine.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

std::vector<std::string> value_names(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) names.push_back(graph.values[id].name);
  return names;
}

/// Adds the nodes to a builder. `vars` has the values that they read, other than constants, and gains their results.
void copy_nodes(const Graph& graph, const std::vector<const Node*>& nodes, Builder& builder,
                std::map<ValueId, Var>& vars) {
  for (const Node* node : nodes) {
    Vars inputs;
    for (const ValueId id : node->inputs) {
      if (!vars.contains(id)) vars.emplace(id, builder.add_value(graph.values[id]));
      inputs.push_back(vars.at(id));
    }
    // A block quantizes an input that the block before has quantized already.
    if (node->as<Requantize>() != nullptr && inputs[0].encoding() == graph.type(node->outputs[0]).encoding) {
      vars.emplace(node->outputs[0], inputs[0]);
      continue;
    }
    builder.inherit_from(*node);
    // A node that reads a block's input in floats must still get floats. A plain move takes any encoding.
    for (size_t i = 0; i < inputs.size() && node->as<Requantize>() == nullptr; ++i) {
      if (flow_of(node->op) != Flow::Moves || node->placement != Unit::Any)
        inputs[i] = requantize(inputs[i], graph.type(node->inputs[i]).encoding);
    }
    const Vars results = builder.add_node(node->op, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const Value& result = graph.values[node->outputs[i]];
      builder.set_name(results[i], result.name);
      if (result.type.encoding) builder.set_encoding(results[i], result.type.encoding);
      vars.emplace(node->outputs[i], results[i]);
    }
  }
}

std::vector<const Node*> all_nodes_of(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) nodes.push_back(&node);
  return nodes;
}

Graph graph_of_segment(const Graph& graph, const compiler::Segment& segment) {
  Builder builder;
  std::map<ValueId, Var> vars;
  for (const ValueId id : segment.inputs) vars.emplace(id, builder.input(graph.values[id].name, graph.type(id)));
  copy_nodes(graph, segment.nodes, builder, vars);
  Vars outputs;
  for (const ValueId id : segment.outputs) outputs.push_back(vars.at(id));
  return std::move(builder).finish(outputs);
}

double sqnr_between(const Tensor& reference, const Tensor& tested, analysis::Rows rows) {
  analysis::Agreement agreement({}, rows);
  agreement.add_sample({reference}, {tested});
  return analysis::decibels_of(agreement.noise_share());
}

}  // namespace

BlockModel split_into_blocks(const Graph& graph, int64_t count) {
  if (!graph.initial_state.empty())
    fail("the model has buffers that change between calls, so it cannot be calibrated in blocks; leave {} out",
         spelled("blocks"));
  const std::vector<compiler::Segment> whole = {{false, all_nodes_of(graph)}};
  BlockModel model = {graph, {}};
  for (const compiler::Segment& segment :
       cut_into_shards(graph, whole, compiler::choose_cuts(graph, whole, count, {"blocks", true}))) {
    model.blocks.push_back({[part = graph_of_segment(graph, segment)] { return part; },
                            value_names(graph, segment.inputs), value_names(graph, segment.outputs)});
  }
  return model;
}

Graph join_blocks(const BlockModel& model, const std::vector<Graph>& graphs) {
  const Graph& outline = model.outline;
  Builder builder;
  std::map<std::string, Var> by_name;
  for (const ValueId id : outline.inputs)
    by_name.emplace(outline.values[id].name, builder.input(outline.values[id].name, outline.type(id)));

  for (size_t block = 0; block < graphs.size(); ++block) {
    const Graph& graph = graphs[block];
    std::map<ValueId, Var> vars;
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      vars.emplace(graph.inputs[i], by_name.at(model.blocks[block].inputs.at(i)));
    copy_nodes(graph, all_nodes_of(graph), builder, vars);
    for (size_t i = 0; i < graph.outputs.size(); ++i)
      by_name.emplace(model.blocks[block].outputs.at(i), vars.at(graph.outputs[i]));
  }

  Vars outputs;
  for (const ValueId id : outline.outputs)
    outputs.push_back(outline.is_constant(id) ? builder.add_value(outline.values[id])
                                              : by_name.at(outline.values[id].name));
  return std::move(builder).finish(outputs);
}

BlockRunner::BlockRunner(const BlockModel& model, const quant::Samples& samples, std::vector<size_t> numbers)
    : model_(model), samples_(samples.picked(numbers)), numbers_(std::move(numbers)) {}

quant::Samples BlockRunner::inputs() const {
  const auto read = [this, own = value_names(model_.outline, model_.outline.inputs)](size_t index) {
    Tensors inputs;
    std::optional<Tensors> sample;
    for (const std::string& name : model_.blocks[position_].inputs) {
      if (results_.contains(name)) {
        inputs.push_back(results_.at(name).samples[index]);
        continue;
      }
      if (!sample) sample = samples_.read(index);
      inputs.push_back(sample->at(std::ranges::find(own, name) - own.begin()));
    }
    return inputs;
  };
  return {samples_.count, read};
}

std::map<size_t, Range> BlockRunner::input_ranges() const {
  std::map<size_t, Range> ranges;
  const std::vector<std::string>& names = model_.blocks[position_].inputs;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto result = results_.find(names[i]);
    if (result == results_.end() || !result->second.encoding) continue;
    ranges[i] = {result->second.encoding->lowest(), result->second.encoding->highest()};
  }
  return ranges;
}

void BlockRunner::advance(const Graph& graph) {
  const std::span<const Block> later = std::span(model_.blocks).subspan(position_ + 1);
  const auto is_spent = [&](const auto& result) {
    return std::ranges::none_of(later,
                                [&](const Block& block) { return std::ranges::count(block.inputs, result.first) > 0; });
  };
  const std::vector<std::string>& names = model_.blocks[position_].outputs;
  std::map<std::string, Result> fresh;
  for (size_t i = 0; i < names.size(); ++i) fresh[names[i]] = {graph.type(graph.outputs[i]).encoding};

  engine::Engine engine(passes::lay_out(graph));
  const quant::Samples samples = inputs();
  for (size_t index = 0; index < samples.count; ++index) {
    Tensors outputs = engine.run(samples.read(index));
    if (const auto& amend = model_.blocks[position_].amend) amend(numbers_[index], outputs);
    for (size_t i = 0; i < names.size(); ++i) fresh[names[i]].samples.push_back(outputs[i]);
    for (auto& result : results_ | std::views::filter(is_spent)) result.second.samples[index] = {};
  }
  std::erase_if(results_, is_spent);
  results_.merge(fresh);
  ++position_;
}

std::vector<analysis::Layer> probe_blocks(const BlockModel& model, const std::function<Graph(const Graph&)>& quantize,
                                          const Tensors& sample) {
  const quant::Samples samples = {1, [&](size_t) -> const Tensors& { return sample; }};
  BlockRunner exact(model, samples);
  BlockRunner rounded(model, samples);
  const auto is_reported = [](const Block& block) { return !block.module.empty(); };
  const auto end = std::ranges::find_if(std::views::reverse(model.blocks), is_reported).base();

  std::vector<analysis::Layer> layers;
  for (const Block& block : std::span(model.blocks.begin(), end)) {
    const Graph floats = block.graph();
    const Graph quantized = quantize(floats);
    const Tensor from_exact_inputs = engine::Engine(passes::lay_out(quantized)).run(exact.inputs().read(0)).front();
    exact.advance(floats);
    rounded.advance(quantized);
    if (!is_reported(block)) continue;
    const std::string& name = block.outputs.front();
    const std::optional<Encoding>& encoding = quantized.type(quantized.outputs.front()).encoding;
    layers.push_back({.tensor = name,
                      .module = block.module,
                      .op = "block",
                      .activation_type = encoding ? format("u{}", encoding->grid.bits()) : "fp16",
                      .accumulated = sqnr_between(exact.result(name), rounded.result(name), model.rows),
                      .own = sqnr_between(exact.result(name), from_exact_inputs, model.rows)});
  }
  return layers;
}

}  // namespace hexcast::pipeline
