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
  for (const ir::ValueId id : std::span(graph.inputs).subspan(graph.user_input_count()))
    signature.state_names.push_back(graph.values[id].name);
  signature.inputs.resize(graph.user_input_count(), {"", torch::Argument::tensor("")});
  signature.outputs.resize(graph.user_output_count(), {"", torch::Argument::tensor("")});
  const Json leaf = pytree_of(nullptr, nullptr, {});
  const auto tuple = [](const std::vector<Json>& items) { return pytree_of("builtins.tuple", "null", items); };
  const Json arguments =
      tuple({tuple(std::vector(graph.user_input_count(), leaf)), pytree_of("builtins.dict", "[]", {})});
  const Json results = graph.user_output_count() == 1 ? leaf : tuple(std::vector(graph.user_output_count(), leaf));
  signature.nesting = {Json::array({1, arguments}).dump(), Json::array({1, results}).dump(), {}};
  return {graph, signature};
}

std::vector<std::string> keys_of_outputs(const Signature& signature) {
  const Json spec = Json::parse(shallow(signature.nesting.outputs), nullptr, false);
  if (!spec.is_array() || spec.size() != 2 || !spec[1].is_object() || !spec[1].value("context", Json()).is_string())
    return {};
  const Json keys = Json::parse(shallow(spec[1]["context"].get_ref<const std::string&>()), nullptr, false);
  if (!keys.is_array() || keys.size() != signature.outputs.size()) return {};
  std::vector<std::string> names;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!keys[i].is_string() || keys[i].get_ref<const std::string&>().empty()) return {};
    if (signature.outputs[i].value.kind == torch::Argument::Kind::Tensor) names.push_back(keys[i]);
  }
  return names;
}

}  // namespace hexcast::aten
