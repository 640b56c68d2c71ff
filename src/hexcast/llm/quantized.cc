#include "hexcast/llm/quantized.h"

#include "hexcast/base/text.h"

namespace hexcast::llm {
namespace {

/// The runner fills the mask with the lowest and the highest integer of its grid. Adding the lowest must take any
/// attention score to the bottom of its block's range.
ir::Encoding mask_encoding(const Config& config, const quant::QuantizedNodes& nodes) {
  double depth = 0;
  for (size_t i = 0; i < config.blocks.size(); ++i) {
    if (config.blocks[i].is_recurrent) continue;
    const quant::QuantizedNodes::Entry& masked = nodes.at(tensor_name(i, "masked"));
    depth = std::max(depth, masked.operands.at(0).type.encoding.value().highest() - masked.output.value().lowest());
  }
  return ir::fit_range({-depth, 0}, ir::kUnsigned16);
}

/// Only the experts have data, from which a decode step makes its tables.
Weights weights_of_experts(const Config& config, const quant::QuantizedNodes& nodes) {
  return [&](const WeightId& id, const Shape& shape) -> std::optional<ir::Value> {
    if (!config.is_of_experts(id)) return weights_without_data(config)(id, shape);
    const std::string layer = tensor_name(id.layer, replaced(config.module_of(id.role), "mlp.", ""));
    const std::vector<ir::Value>& operands = nodes.at(layer).operands;
    if (!id.is_bias) return operands.at(1);
    return operands.size() == 3 ? std::optional(operands[2]) : std::nullopt;
  };
}

}  // namespace

ir::Graph quantized_graph(const Config& config, const quant::QuantizedNodes& nodes, Extent extent) {
  ir::Graph graph = whole_graph(config, weights_of_experts(config, nodes), extent);
  if (extent.tokens == extent.slots || extent.part == Part::TokenEmbedding) return nodes.put_into(graph);

  std::vector<ir::Encoding> caches;
  for (const char* product : {"scores", "mixed"}) {
    for (const size_t layer : config.blocks_with_kv_cache())
      caches.push_back(nodes.at(tensor_name(layer, product)).operands.at(1).type.encoding.value());
  }
  // The masks come after the tokens or their embeddings, and the KV cache after the positions.
  auto input = graph.inputs.begin() + 1;
  for (; graph.type(*input).dtype == DType::F32; ++input)
    graph.values[*input].type.encoding = mask_encoding(config, nodes);
  std::map<size_t, ir::Encoding> outputs;
  for (size_t i = 0; i < caches.size(); ++i) graph.values[*++input].type.encoding = outputs[1 + i] = caches[i];
  return nodes.put_into(graph, outputs);
}

}  // namespace hexcast::llm
