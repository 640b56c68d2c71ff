#include "hexcast/quant/shared_weights.h"

#include "hexcast/base/digest.h"

namespace hexcast::quant {

std::map<ir::ValueId, std::string> keys_of_layers(const ir::Graph& graph) {
  std::map<ir::ValueId, std::string> keys;
  std::map<std::string, size_t> counts;
  for (const ir::Node& node : graph.nodes) {
    if ((!node.is_matmul_or_conv() && !node.traits().is_norm) || !graph.is_constant(node.inputs[1])) continue;
    const Tensor& weights = *graph.values[node.inputs[1]].data;
    const std::string content = Digest(name_of(node.op)).add(weights.shape(), weights.bytes()).text();
    keys[node.outputs[0]] = content + std::to_string(counts[content]++);
  }
  return keys;
}

}  // namespace hexcast::quant
