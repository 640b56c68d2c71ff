#include "hexcast/engine/step.h"
#include "hexcast/kernels/integer_linear.h"
#include "hexcast/kernels/linear.h"

namespace hexcast::engine {
namespace {

Kernel linear_kernel(const std::optional<ir::Encoding>& input, const ir::Value& weights,
                     const std::optional<Tensor>& bias) {
  // The kernel points into the weights and the bias, so it must keep them alive.
  const auto owned = std::make_shared<std::pair<ir::Value, std::optional<Tensor>>>(weights, bias);
  const std::optional<ir::Encoding>& encoding = owned->first.type.encoding;
  if (encoding && (!is_symmetric_int8(*encoding) || encoding->axis != 0)) return nullptr;
  kernels::LinearWeights view = {weights.type.shape[0], weights.type.shape[1]};
  if (encoding) {
    view.integers = weights.data->values<int8_t>().data();
    view.scales = encoding->scales.data();
  } else {
    view.floats = floats(*weights.data);
  }
  if (bias) view.bias = floats(*bias);

  if (encoding && input && input->grid.bits() <= 16) {
    const kernels::IntegerLinear layer(view, input->scale(), input->grid.min - input->zero_point());
    return [layer, depth = view.depth, owned](const Tensors& inputs, Tensors& outputs) {
      layer(floats(inputs[0]), inputs[0].size() / depth, mutable_floats(outputs[0]));
    };
  }
  return [view, owned](const Tensors& inputs, Tensors& outputs) {
    kernels::apply_linear(floats(inputs[0]), inputs[0].size() / view.depth, view, mutable_floats(outputs[0]));
  };
}

Kernel table_kernel(const ir::Value& table) {
  return [table](const Tensors& inputs, Tensors& outputs) {
    Tensors rows = {{table.data->dtype(), outputs[0].shape()}};
    ir::Gather{0}.evaluate({*table.data, inputs[0]}, rows);
    outputs[0].assign(dequantize(rows[0], *table.type.encoding));
  };
}

}  // namespace

bool prepare_in_place(const ir::Graph& graph, const ir::Node& node, Step& step) {
  const ir::Value& first = graph.values[node.inputs[0]];
  if (node.op == ir::Op(ir::Gather{0}) && first.data && first.type.encoding && !first.type.encoding->axis) {
    step.kernel = table_kernel(first);
    step.inputs = {node.inputs[1]};
    return true;
  }
  if (!is_linear_layer(graph, node) || !graph.is_constant(node.inputs.back())) return false;
  const auto bias = node.inputs.size() == 3 ? std::optional(graph.values[node.inputs[2]].reals()) : std::nullopt;
  step.kernel = linear_kernel(graph.type(node.inputs[0]).encoding, graph.values[node.inputs[1]], bias);
  if (step.kernel) step.inputs = {node.inputs[0]};
  return step.kernel != nullptr;
}

}  // namespace hexcast::engine
