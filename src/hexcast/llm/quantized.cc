#include "hexcast/llm/quantized.h"

namespace hexcast::llm {
namespace {

/// The runner fills the mask with the lowest and the highest integer of its grid. Adding the lowest must take any
/// attention score to the bottom of its block's range.
ir::Encoding mask_encoding(const Config& config, const quant::QuantizedNodes& nodes) {
  double depth = 0;
  for (size_t i = 0; i < config.blocks.size(); ++i) {
    const quant::QuantizedNodes::Entry& masked = nodes.at(tensor_name(i, "masked"));
    depth = std::max(depth, masked.operands.at(0).type.encoding.value().highest() - masked.output.value().lowest());
  }
  return ir::fit_range({-depth, 0}, ir::kUnsigned16);
}

}  // namespace

ir::Graph quantized_graph(const Config& config, const quant::QuantizedNodes& nodes, Extent extent) {
  ir::Graph graph = whole_graph(config, weights_without_data(), extent);
  if (extent.tokens == extent.slots || extent.part == Part::TokenEmbedding) return nodes.put_into(graph);

  std::vector<ir::Encoding> caches;
  for (const char* product : {"scores", "mixed"}) {
    for (size_t i = 0; i < config.blocks.size(); ++i)
      caches.push_back(nodes.at(tensor_name(i, product)).operands.at(1).type.encoding.value());
  }
  const size_t first_cache = graph.inputs.size() - caches.size();
  // The first input holds tokens, or embeddings that stay floats.
  for (size_t i = 1; i < graph.inputs.size(); ++i) {
    ir::Type& type = graph.values[graph.inputs[i]].type;
    if (type.dtype == DType::F32)
      type.encoding = i < first_cache ? mask_encoding(config, nodes) : caches[i - first_cache];
  }
  return nodes.put_into(graph, caches);
}

}  // namespace hexcast::llm
