#include "hexcast/compiler/methods.h"

#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/compiler/delegates.h"
#include "hexcast/compiler/method_builder.h"
#include "hexcast/ir/rewrite.h"

namespace hexcast::compiler {
namespace {

/// Placing ends each output in a conversion to floats.
ir::Graph with_encoded_outputs(ir::Graph graph) {
  const ir::Uses uses(graph);
  for (ir::ValueId& id : graph.outputs) id = uses.producer(id)->inputs[0];
  return without_dead_code(graph);
}

std::vector<Segment> cut_into_shards(const ir::Graph& graph, const std::vector<std::string>& cuts) {
  std::vector<Segment> shards = {{false}};
  for (const ir::Node& node : graph.nodes) {
    shards.back().nodes.push_back(&node);
    if (std::ranges::count(cuts, graph.values[node.outputs[0]].name) > 0) shards.push_back({false});
  }
  if (shards.size() != cuts.size() + 1) fail("internal error: a tensor to cut at is gone");
  connect(graph, shards);
  return shards;
}

}  // namespace

CompiledMethods compile_methods(const std::vector<NamedGraph>& graphs, const std::vector<std::string>& cuts,
                                bool share_weights, const Options& options) {
  CompiledMethods result = {.costs = std::vector<qnn::Costs>(graphs.size())};
  std::vector<ir::Graph> placed;
  std::vector<std::vector<std::string>> nodes;
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  for (const NamedGraph& each : graphs) {
    const Placement placement = place(each.graph, options.chip, toolchain);
    for (const auto& [index, reason] : placement.on_cpu)
      fail("{} cannot run {}: {}", options.chip.name, placement.graph.nodes[index].origin->describe(), reason);
    result.in_fp16 = placement.in_fp16;
    nodes.push_back(list_nodes(placement));
    placed.push_back(with_encoded_outputs(placement.graph));
  }
  std::vector<std::vector<Segment>> shards;
  std::vector<MethodBuilder> methods;
  for (const ir::Graph& graph : placed) {
    shards.push_back(cut_into_shards(graph, cuts));
    methods.emplace_back(graph);
  }

  std::vector<Order> orders(cuts.size() + 1);
  for (size_t shard = 0; shard < orders.size(); ++shard) {
    orders[shard].lower = [&, shard] {
      std::vector<qnn::Graph> lowered;
      for (size_t i = 0; i < graphs.size(); ++i)
        lowered.push_back(lower_segment(placed[i], shards[i][shard], graphs[i].name));
      return lowered;
    };
    orders[shard].weight_bytes = weight_bytes(placed[0], shards[0][shard]);
    orders[shard].share_weights = share_weights && graphs.size() > 1;
  }
  std::vector<std::optional<qnn::Compiled>> binaries = toolchain.compile(orders);
  for (size_t shard = 0; shard < orders.size(); ++shard) {
    const qnn::Compiled compiled = *std::exchange(binaries[shard], std::nullopt);
    result.sdk_version = compiled.info.sdk_version;
    const pte::Delegate delegate = make_delegate(compiled.binary, options, false);
    for (size_t i = 0; i < graphs.size(); ++i) {
      result.costs[i] += compiled.costs[i];
      methods[i].add_delegate(shards[i][shard], delegate);
    }
  }
  for (size_t i = 0; i < graphs.size(); ++i)
    result.program.methods.emplace_back(methods[i].finish(0, true)).name = graphs[i].name;
  pte::Facts facts = {.chip = options.chip.name, .sdk_version = result.sdk_version, .precision = "quantized"};
  for (const ir::ValueId id : placed[0].inputs) facts.input_names.push_back(placed[0].values[id].name);
  add_facts(facts, result.program);
  for (size_t i = 0; i < graphs.size(); ++i) add_nodes(graphs[i].name, nodes[i], result.program);
  return result;
}

}  // namespace hexcast::compiler
