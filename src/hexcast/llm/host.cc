#include "hexcast/llm/host.h"

#include <map>
#include <utility>

#include "hexcast/passes/passes.h"

namespace hexcast::llm {
namespace {

struct HostState {
  const Tensors& run(const Tensors& inputs, bool needs_logits) {
    using engine::Engine;
    if (started == nullptr) {
      const ir::Graph laid_out = passes::lay_out(std::exchange(graph, {}));
      started =
          std::make_unique<Engine>(laid_out, std::set<std::string>(), Engine::Halves::Exact, engine::Weights::InPlace);
    }
    outputs.clear();
    outputs = needs_logits ? started->run(inputs) : started->run_without(0, inputs);
    return outputs;
  }

  ir::Graph graph;
  std::unique_ptr<engine::Engine> started = nullptr;
  Tensors outputs = {};
};

}  // namespace

GraphMaker float_graphs(const Config& config, const Weights& weights) {
  const auto known = std::make_shared<std::map<WeightId, std::optional<ir::Value>>>();
  const Weights once = [=](const WeightId& id, const Shape& shape) {
    if (!known->contains(id)) known->emplace(id, weights(id, shape));
    return known->at(id);
  };
  return [config, once](Extent extent) { return whole_graph(config, once, extent); };
}

generate::Method host_method(ir::Graph graph) {
  generate::Method method;
  for (const ir::Type& type : graph.types(graph.inputs)) method.inputs.push_back({type.dtype, type.shape});
  for (const ir::Type& type : graph.types(graph.outputs)) method.outputs.push_back({type.dtype, type.shape});
  const auto state = std::make_shared<HostState>(HostState{std::move(graph)});
  method.bind = [state](const Tensors& inputs) -> generate::Method::Step {
    return [state, inputs](bool needs_logits) -> const Tensors& { return state->run(inputs, needs_logits); };
  };
  return method;
}

generate::Method host_method(const GraphMaker& graphs, Extent extent,
                             const std::shared_ptr<generate::ImageEmbeddings>& images) {
  const auto method_for = [&](Part part) {
    extent.part = part;
    return host_method(graphs(extent));
  };
  if (images == nullptr) return method_for(Part::Whole);
  return taking_tokens(method_for(Part::AfterTokenEmbedding), method_for(Part::TokenEmbedding), images);
}

generate::Decoder host_decoder(const Config& config, const GraphMaker& graphs, const HostMethods& wanted) {
  std::vector<generate::Method> methods;
  for (const int64_t context : wanted.contexts.empty() ? Ints{config.context} : wanted.contexts) {
    for (const int64_t width : wanted.widths) methods.push_back(host_method(graphs, {width, context}, wanted.images));
    if (wanted.bulk_width > 0 && wanted.bulk_width < context)
      methods.emplace_back(host_method(graphs, {wanted.bulk_width, context}, wanted.images)).may_end_prompt = false;
  }
  return {std::move(methods),
          {.window = config.window,
           .ropes = config.rope_frequencies(),
           .positions = config.positions,
           .images = wanted.images}};
}

}  // namespace hexcast::llm
