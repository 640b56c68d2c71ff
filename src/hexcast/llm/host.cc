#include "hexcast/llm/host.h"

#include <map>

#include "hexcast/passes/passes.h"

namespace hexcast::llm {

GraphMaker float_graphs(const Config& config, const Weights& weights) {
  const auto known = std::make_shared<std::map<std::string, std::optional<ir::Value>>>();
  const Weights once = [=](const std::string& name, const Shape& shape) {
    if (!known->contains(name)) known->emplace(name, weights(name, shape));
    return known->at(name);
  };
  return [config, once](Extent extent) { return whole_graph(config, once, extent); };
}

generate::Method host_method(const ir::Graph& graph, const std::set<std::string>& watched,
                             const engine::Engine::Observer& observer) {
  using engine::Engine;
  const auto engine =
      std::make_shared<Engine>(passes::lay_out(graph), watched, Engine::Halves::Exact, engine::Weights::InPlace);
  generate::Method method = {{}, [=](const Tensors& inputs) { return engine->run(inputs, observer); }};
  if (!observer) method.run_without_logits = [=](const Tensors& inputs) { return engine->run_without(0, inputs); };
  for (const ir::Type& type : graph.types(graph.inputs))
    method.inputs.push_back(Tensor::full(type.dtype, type.shape, 0));
  return method;
}

generate::Decoder host_decoder(const Config& config, const GraphMaker& graphs, const Ints& token_counts,
                               int64_t wide_step) {
  std::vector<generate::Method> methods;
  if (wide_step > 0) methods.emplace_back(host_method(graphs({wide_step, config.context}))).may_end_prompt = false;
  for (const int64_t tokens : token_counts) methods.push_back(host_method(graphs({tokens, config.context})));
  return {std::move(methods), {.window = config.window}};
}

}  // namespace hexcast::llm
