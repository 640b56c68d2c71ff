#include "hexcast/ir/rewrite.h"

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::ir {
namespace {

/// Makes `result` replace `old`. Its name and encoding may be changed only if the rule has just created it.
Var stand_in(Var result, const Value& old, bool is_new) {
  if (result.shape() != old.type.shape || result.dtype() != old.type.dtype) {
    fail("internal error: a rewrite turned {} into {}", describe(old.type.dtype, old.type.shape),
         describe(result.dtype(), result.shape()));
  }
  if (is_new && !result.is_constant() && !result.encoding()) {
    result.builder().set_encoding(result, old.type.encoding);
  } else if (old.type.encoding && result.encoding() != old.type.encoding) {
    result = requantize(result, old.type.encoding);
    is_new = true;
  }
  if (is_new) result.builder().set_name(result, old.name);
  return result;
}

}  // namespace

std::vector<std::optional<Var>> copy_sources(const Graph& graph, Builder& builder) {
  std::vector<std::optional<Var>> vars(graph.values.size());
  for (const ValueId id : graph.inputs) vars[id] = builder.input(graph.values[id].name, graph.type(id));
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (graph.is_constant(id)) vars[id] = builder.add_value(graph.values[id]);
  }
  return vars;
}

Graph rewrite(const Graph& graph, const Rule& rule) {
  Builder builder;
  std::vector<std::optional<Var>> vars = copy_sources(graph, builder);
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    Vars result;
    for (const ValueId id : ids) result.push_back(vars[id].value());
    return result;
  };

  for (const Node& node : graph.nodes) {
    check_interrupt();
    builder.inherit_from(node);
    const Vars inputs = look_up(node.inputs);
    const ValueId first_new = builder.next_id();
    try {
      Vars outputs = rule(node, inputs).outputs;
      if (outputs.empty()) {
        outputs = builder.add_node(node.op, inputs);
        if (const auto& encoding = graph.type(node.outputs[0]).encoding) builder.set_encoding(outputs[0], encoding);
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        vars[node.outputs[i]] = stand_in(outputs.at(i), graph.values[node.outputs[i]], outputs[i].id() >= first_new);
      }
    } catch (const Error& error) {
      fail("{}: {}", node.origin->describe(), error.what());
    }
  }
  return std::move(builder).finish(look_up(graph.outputs), graph.initial_state);
}

Graph without_dead_code(const Graph& graph) {
  return rewrite(graph, [](const Node&, const Vars&) { return Replacement(); });
}

Graph with_outputs(Graph graph, const std::vector<ValueId>& ids) {
  graph.outputs.erase(graph.outputs.begin(), graph.outputs.end() - std::ssize(graph.initial_state));
  graph.outputs.insert(graph.outputs.begin(), ids.begin(), ids.end());
  return without_dead_code(graph);
}

}  // namespace hexcast::ir
