#include "hexcast/pipeline/model.h"

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/whole_numbers.h"

namespace hexcast::pipeline {

using namespace ir;

std::vector<passes::Pass> usual_passes(passes::Workarounds workarounds) {
  std::vector<passes::Pass> all = passes::simplifying_passes();
  std::ranges::copy(passes::legalizing_passes(workarounds), std::back_inserter(all));
  return all;
}

Model rewrite_model(aten::Model imported, std::vector<passes::Pass> passes) {
  Graph graph = imported.graph;
  imported.graph = run_passes(graph, passes);
  return {std::move(graph), std::move(passes), std::move(imported)};
}

Graph as_if_in_fp16(Graph graph) {
  for (Node& node : graph.nodes) {
    if (node.placement != Unit::Any) continue;
    node.placement = Unit::Fp16;
    if (!weight_channel_axis(graph, node)) continue;
    Value& weights = graph.values[node.inputs[1]];
    if (!weights.type.encoding) weights.data = round_to_fp16(*weights.data);
  }
  return graph;
}

Graph without_rounding(const Graph& graph, Saturation saturation) {
  const std::vector<bool> is_returned = passes::find_returned_floats(graph);
  Graph plain = graph;
  for (Value& value : plain.values) {
    if (!value.data) value.type.encoding.reset();
  }
  return rewrite(plain, [&](const Node& node, const Vars& inputs) -> Replacement {
    const std::optional<Encoding>& encoding = graph.type(node.outputs[0]).encoding;
    if (!encoding || encoding->axis) return {};
    Builder& builder = inputs[0].builder();
    Vars results = builder.add_node(node.op, inputs);
    builder.set_encoding(results[0], std::nullopt);
    // An epsilon in a divisor may have been quantized to 0, and an encoding has no NaN.
    if (node.applies(kDiv)) results[0] = where(apply(kEqual, inputs[0], 0), scalar_like(results[0], 0), results[0]);
    if (saturation == Saturation::Kept || is_returned[node.outputs[0]])
      results[0] = clamp(results[0], encoding->lowest(), encoding->highest());
    return results;
  });
}

}  // namespace hexcast::pipeline
