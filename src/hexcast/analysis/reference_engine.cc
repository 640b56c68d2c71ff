#include "hexcast/analysis/reference_engine.h"

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::analysis {

using namespace ir;

engine::Engine plain_engine(const Graph& graph) {
  // The engine's spatial ops are fast only if they are channels-last, so each gets transposes of its own.
  const Graph transposed = rewrite(graph, [](const Node& node, Vars inputs) -> Replacement {
    Op op = node.op;
    if (!set_channels_last(op, true)) return {};
    const Ints order = channels_last_order(inputs[0].rank());
    inputs[0] = transpose(inputs[0], order);
    return transpose(inputs[0].builder().add(op, inputs), inverse(order));
  });
  return engine::Engine(passes::fold_constants(transposed));
}

double least_agreement_db(const ir::Graph& graph) {
  const auto is_coarse = [](const ir::Value& value) {
    return value.type.encoding || value.type.dtype == DType::F16 || value.type.dtype == DType::BF16;
  };
  const bool rounds = std::ranges::any_of(graph.values, is_coarse) ||
                      std::ranges::any_of(graph.nodes, [](const ir::Node& node) { return node.applies(ir::kRound); });
  return rounds ? 15 : 40;
}

}  // namespace hexcast::analysis
