// Other quantizers use encodings that the NPU lacks. Most of them have an equivalent that the NPU supports.

#include "hexcast/base/progress.h"
#include "hexcast/base/text.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Moves an encoding to an unsigned grid that fills its storage, with the same real values. The NPU saturates only at
/// the ends of the storage type.
Encoding as_unsigned(Encoding encoding) {
  const Grid grid = size_of(encoding.grid.storage) == 1 ? kUnsigned8 : kUnsigned16;
  if (encoding.grid.min < 0) encoding.zero_points[0] += grid.max / 2 + 1;
  encoding.grid = grid;
  return encoding;
}

void relabel(Value& value, const Encoding& encoding) {
  if (value.data) {
    const Encoding& old = *value.type.encoding;
    std::vector<int32_t> levels = value.data->to_vector<int32_t>();
    const AxisView view = old.axis ? AxisView(value.type.shape, *old.axis) : AxisView({1, value.data->size()}, 0);
    for (int64_t i = 0; i < std::ssize(levels); ++i) {
      const int64_t channel = i / view.inner % view.size;
      levels[i] += encoding.zero_points[channel] - old.zero_points[channel];
    }
    value.data = Tensor::of(value.type.shape, levels).to(encoding.grid.storage);
  }
  value.type.encoding = encoding;
}

bool has_zero_points(const Encoding& encoding) {
  return std::ranges::any_of(encoding.zero_points, [](int32_t each) { return each != 0; });
}

/// Subtracts the zero points from the weights' integers. Returns false if the integers would then need more bits.
bool make_symmetric(Value& weights) {
  Encoding encoding = *weights.type.encoding;
  if (!has_zero_points(encoding) && encoding.grid.min < 0) return true;
  Encoding unit = encoding;
  std::ranges::fill(unit.scales, 1);
  const Range levels = range_of(dequantize(*weights.data, unit).values<float>());
  const bool is_wide = size_of(encoding.grid.storage) > 1;
  encoding.grid = is_wide ? Grid{DType::I16, INT16_MIN, INT16_MAX} : Grid{DType::I8, INT8_MIN, INT8_MAX};
  if (levels.min < encoding.grid.min || levels.max > encoding.grid.max) return false;
  std::ranges::fill(encoding.zero_points, 0);
  relabel(weights, encoding);
  return true;
}

void keep_in_floats(Value& weights, std::string_view cause) {
  warn(
      format("the NPU cannot run weights with {}, so such layers compute in fp16; for integers, quantize weights "
             "symmetrically and by output channel",
             cause));
  weights.data = weights.reals();
  weights.type.encoding.reset();
}

void repair_weights(const Graph& graph, const Node& layer, Value& weights) {
  const Encoding encoding = *weights.type.encoding;
  if (!encoding.axis) {
    if (encoding.grid.storage == DType::U8 && encoding.grid.max == UINT8_MAX) return;
    if (encoding.grid != kUnsigned16 && !make_symmetric(weights)) relabel(weights, as_unsigned(encoding));
  } else if (encoding.axis != weight_channel_axis(graph, layer)) {
    keep_in_floats(weights, "scales along another axis than the output channels");
  } else if (!make_symmetric(weights)) {
    keep_in_floats(weights, "a zero point for each channel");
  }
}

/// Whether the node would give values beyond its encoding on the wider grid. One level more does no harm.
bool needs_clamp(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& encoding = graph.type(node.outputs[0]).encoding;
  if (!encoding || encoding->axis || encoding->grid.storage == DType::I32) return false;
  if (flow_of(node.op) == Flow::Moves && graph.type(node.inputs[0]).encoding == encoding) return false;
  return encoding->grid.max - encoding->grid.min < as_unsigned(*encoding).grid.max - 1;
}

}  // namespace

Graph repair_encodings(const Graph& graph) {
  if (!graph.is_quantized()) return graph;
  const Uses uses(graph);
  Graph repaired = graph;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    Value& value = repaired.values[id];
    const std::optional<Encoding>& encoding = graph.type(id).encoding;
    if (!encoding || encoding->grid.storage == DType::I32) continue;
    const std::vector<const Node*>& readers = uses.readers(id);
    const auto multiplies_by_it = [&](const Node* reader) {
      return reader->is_matmul_or_conv() && reader->inputs[1] == id;
    };
    const auto layer = std::ranges::find_if(readers, multiplies_by_it);
    if (value.data && layer != readers.end() && (encoding->axis || std::ranges::all_of(readers, multiplies_by_it))) {
      repair_weights(graph, **layer, value);
    } else if (!encoding->axis) {
      if (as_unsigned(*encoding) != *encoding) relabel(value, as_unsigned(*encoding));
    } else if (!make_symmetric(value)) {
      value = {value.name, {DType::F32, value.type.shape}, value.reals()};
    }
  }

  repaired.nodes.clear();
  for (const Node& node : graph.nodes) {
    repaired.nodes.push_back(node);
    if (!needs_clamp(graph, node)) continue;
    const ValueId output = node.outputs[0];
    const Encoding& given = *graph.type(output).encoding;
    const ValueId unclamped = repaired.values.size();
    repaired.values.push_back({"", repaired.type(output)});
    repaired.nodes.back().outputs[0] = unclamped;
    repaired.nodes.push_back(
        {Clamp{given.lowest(), given.highest()}, {unclamped}, {output}, node.origin, node.placement});
  }
  return without_dead_code(repaired);
}

Graph without_weight_encodings(const Graph& graph) {
  Graph plain = graph;
  for (Value& value : plain.values) {
    if (value.data) value.data = value.reals();
    value.type.encoding.reset();
  }
  return plain;
}

}  // namespace hexcast::passes
