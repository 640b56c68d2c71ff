#include "support.h"

namespace hexcast::test {

std::vector<std::string> op_names(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Node& node : graph.nodes) names.emplace_back(name_of(node.op));
  return names;
}

}  // namespace hexcast::test
