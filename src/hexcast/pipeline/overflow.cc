#include "hexcast/pipeline/overflow.h"

#include "hexcast/engine/engine.h"
#include "hexcast/ir/rewrite.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

std::set<std::string> values_beyond_fp16(const Graph& graph, const quant::Samples& samples) {
  std::set<std::string> floats;
  for (const Value& value : graph.values) {
    if (value.type.dtype == DType::F32 && !value.data) floats.insert(value.name);
  }
  std::set<std::string> found;
  const auto observe = [&](const std::string& name, const Tensor& tensor) {
    const auto overflows = [](float x) { return std::isfinite(x) && std::abs(x) > kLargestHalf; };
    if (std::ranges::any_of(tensor.values<float>(), overflows)) found.insert(name);
  };
  engine::Engine engine(graph, floats);
  samples.for_each("Looking for overflows", [&](const Tensors& sample) { engine.run(sample, observe); });
  return found;
}

}  // namespace

std::optional<Overflow> find_overflow(const compiler::Placement& placement, const quant::Samples& samples) {
  const Graph& graph = placement.graph;
  const std::set<std::string> beyond = values_beyond_fp16(graph, samples);
  const auto overflows = [&](ValueId id) { return beyond.contains(graph.values[id].name); };
  std::optional<NodeNote> first;
  Graph saturating = rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    Builder& builder = inputs[0].builder();
    if (placement.on_cpu.contains(&node - graph.nodes.data())) {
      builder.set_placement(Unit::Cpu);
      return builder.add_node(node.op, inputs);
    }
    if (std::ranges::none_of(node.inputs, overflows) && std::ranges::none_of(node.outputs, overflows)) return {};
    if (!first) first = node.origin->note("its values overflow the ±65504 of fp16");
    const auto saturate = [&](const std::vector<ValueId>& ids, Vars values) {
      for (size_t i = 0; i < ids.size(); ++i) {
        if (overflows(ids[i])) values[i] = clamp(values[i], -kLargestHalf, kLargestHalf);
      }
      return values;
    };
    return saturate(node.outputs, builder.add_node(node.op, saturate(node.inputs, inputs)));
  });
  if (!first) return std::nullopt;
  return Overflow{std::move(*first), std::move(saturating)};
}

}  // namespace hexcast::pipeline
