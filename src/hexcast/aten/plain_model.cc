#include "hexcast/aten/plain_model.h"

#include "hexcast/base/json.h"

namespace hexcast::aten {
namespace {

/// Returns a pytree spec, which is PyTorch's description of how tensors are nested.
Json pytree_of(const Json& type, const Json& context, const std::vector<Json>& children) {
  return {{"type", type}, {"context", context}, {"children_spec", children}};
}

}  // namespace

Model plain_model(const ir::Graph& graph) {
  Signature signature;
  signature.inputs.resize(graph.inputs.size(), {"", torch::Argument::tensor("")});
  signature.outputs.resize(graph.outputs.size(), {"", torch::Argument::tensor("")});
  const Json leaf = pytree_of(nullptr, nullptr, {});
  const auto tuple = [](const std::vector<Json>& items) { return pytree_of("builtins.tuple", "null", items); };
  const Json arguments = tuple({tuple(std::vector(graph.inputs.size(), leaf)), pytree_of("builtins.dict", "[]", {})});
  const Json results = graph.outputs.size() == 1 ? leaf : tuple(std::vector(graph.outputs.size(), leaf));
  signature.nesting = {Json::array({1, arguments}).dump(), Json::array({1, results}).dump(), {}};
  return {graph, signature};
}

}  // namespace hexcast::aten
