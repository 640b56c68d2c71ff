#include "hexcast/quant/recipe.h"

#include <set>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"

namespace hexcast::quant {
namespace {

using namespace ir;
using Names = std::vector<std::string>;

/// Returns the node's module and all its parents, as a module's pattern covers everything inside that module.
Names module_names(const Graph&, const Node& node) {
  Names names = {node.origin->module};
  const char separator = is_onnx_op(node.origin->op) ? '/' : '.';
  while (names.back().find(separator) != std::string::npos)
    names.push_back(names.back().substr(0, names.back().rfind(separator)));
  return names;
}

/// Returns hexcast's name for the op, and PyTorch's in full and in short: "conv", "aten.conv2d.default",
/// "aten.conv2d" and "conv2d".
Names op_names(const Graph& graph, const Node& node) {
  Names names = {is_linear_layer(graph, node) ? "linear" : std::string(name_of(node.op)), node.origin->op};
  if (const Names words = split(node.origin->op, '.'); words.size() > 1)
    names.insert(names.end(), {words[0] + "." + words[1], words[1]});
  return names;
}

Names tensor_names(const Graph& graph, const Node& node) { return {graph.values[node.outputs[0]].name}; }

/// Clears the flag of each node that matches none of the patterns.
void narrow_down(const Graph& graph, std::string_view key, const Names& patterns,
                 Names (*names_of)(const Graph&, const Node&), std::vector<bool>& matches) {
  if (patterns.empty()) return;
  std::set<std::string> unused(patterns.begin(), patterns.end());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    bool found = false;
    for (const std::string& name : names_of(graph, graph.nodes[i])) {
      for (const std::string& pattern : patterns) {
        // An ONNX name may itself hold the characters of a pattern.
        if (pattern != name && !os::matches_pattern(pattern, name)) continue;
        found = true;
        unused.erase(pattern);
      }
    }
    matches[i] = matches[i] && found;
  }
  if (!unused.empty()) {
    throw Error(format("{} = \"{}\" matches nothing", key, *unused.begin()),
                format("`compare` with {} lists the names, and a batch norm goes by that of the layer before it",
                       spelled("per_layer")));
  }
}

}  // namespace

std::vector<std::vector<const Rule*>> match_rules(const Graph& graph, const std::vector<Rule>& rules) {
  std::vector<std::vector<const Rule*>> by_node(graph.nodes.size());
  for (const Rule& rule : rules) {
    std::vector<bool> matches(graph.nodes.size(), true);
    with_context(format("the rule in line {}", rule.line), [&] {
      narrow_down(graph, "module", rule.modules, module_names, matches);
      narrow_down(graph, "op", rule.ops, op_names, matches);
      narrow_down(graph, "tensor", rule.tensors, tensor_names, matches);
      bool applies = false;
      for (size_t i = 0; i < matches.size(); ++i) {
        if (!matches[i]) continue;
        by_node[i].push_back(&rule);
        applies = applies || !rule.shares || graph.nodes[i].as<Concat>() != nullptr;
      }
      if (!applies) fail("matches no {}", rule.shares ? "cat" : "node with all its patterns");
    });
  }
  return by_node;
}

Digest digest_of(Recipe recipe) {
  recipe.repairs.clear();
  const Options& options = recipe.options;
  return Digest("recipe").add(to_toml(recipe), options.allows_floats, options.has_16x16, options.has_fp16,
                              options.operand_bits);
}

void Rule::apply_to(Choice& choice) const {
  choice.scheme = scheme.value_or(choice.scheme);
  choice.on_cpu = on_cpu.value_or(choice.on_cpu);
  if (range) choice.range = range;
  if (shares) choice.shares = shares;
}

Choices choices_of(const Graph& graph, const Recipe& recipe) {
  Choices choices;
  for (const std::vector<const Rule*>& rules : match_rules(graph, recipe.rules)) {
    Choice& choice = choices.emplace_back(Choice{recipe.options.scheme});
    for (const Rule* rule : rules) rule->apply_to(choice);
  }
  return choices;
}

}  // namespace hexcast::quant
