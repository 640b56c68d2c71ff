#include "hexcast/analysis/twin.h"

#include <map>

#include "hexcast/base/text.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/channel_scales.h"

namespace hexcast::analysis {
namespace {

using namespace ir;

/// Names differ between tools. But a node with constants is also known by its module, its op, its shapes, and how
/// many like it come before.
std::vector<std::string> keys_of(const Graph& graph) {
  std::vector<std::string> keys;
  std::map<std::string, int> seen;
  for (const Node& node : graph.nodes) {
    std::string key = format("{} {} {}", node.origin->module, name_of(node.op),
                             hexcast::to_string(graph.type(node.outputs[0]).shape));
    for (size_t i = 0; i < std::min<size_t>(node.inputs.size(), 2); ++i) {
      key += graph.is_constant(node.inputs[i]) ? hexcast::to_string(graph.type(node.inputs[i]).shape) : "-";
    }
    keys.push_back(format("{} {}", key, seen[key]++));
  }
  return keys;
}

}  // namespace

Graph float_twin(const Graph& quantized, const Graph& float_model) {
  const std::vector<std::string> keys = keys_of(quantized);
  std::map<std::string, size_t> positions;
  for (const std::string& key : keys_of(float_model)) positions.emplace(key, positions.size());

  passes::ChannelScales scales;
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::vector<float>& factors = quantized.nodes[i].origin->channel_scales;
    if (factors.empty() || !positions.contains(keys[i])) continue;
    const Node& original = float_model.nodes[positions[keys[i]]];
    if (original.origin->channel_scales.empty()) scales[float_model.values[original.outputs[0]].name] = factors;
  }
  const Graph scaled = passes::scale_channels(float_model, scales);

  Graph twin = quantized;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!positions.contains(keys[i])) continue;
    const Node& original = scaled.nodes[positions[keys[i]]];
    std::vector<ValueId>& inputs = twin.nodes[i].inputs;
    // Quantization may have added a bias.
    if (original.is_matmul_or_conv()) inputs.resize(std::min(inputs.size(), original.inputs.size()));
    for (size_t k = 0; k < std::min(inputs.size(), original.inputs.size()); ++k) {
      const Value& constant = scaled.values[original.inputs[k]];
      if (!constant.data || !twin.is_constant(inputs[k]) || constant.type.shape != twin.type(inputs[k]).shape) continue;
      inputs[k] = twin.values.size();
      twin.values.push_back(constant);
    }
  }
  for (const Node& node : twin.nodes) {
    for (const ValueId id : node.outputs) twin.values[id].type.encoding.reset();
  }
  return without_dead_code(twin);
}

}  // namespace hexcast::analysis
