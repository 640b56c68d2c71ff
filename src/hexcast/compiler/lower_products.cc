#include <utility>

#include "hexcast/base/progress.h"
#include "hexcast/base/text.h"
#include "hexcast/compiler/operand.h"
#include "hexcast/ir/constant_rows.h"
#include "hexcast/qnn/refusal.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using TensorId = Lowering::TensorId;

/// Maps PyTorch's convolution weights to QNN's layout, which has the kernel first and the output channels last. The
/// weights are reshaped to `shape`, transposed by `order`, and reshaped to `result`.
struct WeightLayout {
  WeightLayout(const Conv& op, const Shape& weights) {
    const Shape kernel = sub_list(weights, 2, std::ssize(weights));
    if (op.transposed) {
      shape = {weights[0], weights[1], element_count(kernel)};
      order = {2, 0, 1};
      result = joined(kernel, {weights[0], weights[1]});
    } else {
      shape = {weights[0], weights[1], element_count(kernel)};
      order = {2, 1, 0};
      result = joined(kernel, {weights[1], weights[0]});
    }
  }

  Shape shape;
  Ints order;
  Shape result;
};

TensorId convolution_weights(Lowering& lowering, const Conv& op, ValueId id) {
  Value weights = lowering.graph().values[id];
  const WeightLayout layout(op, weights.type.shape);
  if (!weights.data) {
    const TensorId flat = lowering.reshaped(lowering.tensor(id), {DType::F32, layout.shape, weights.type.encoding});
    weights.type.shape = permuted(layout.shape, layout.order);
    const TensorId transposed = lowering.temporary(weights.type);
    lowering.add("Transpose", {flat}, {transposed}, {list_parameter("perm", layout.order)});
    return lowering.reshaped(transposed, {DType::F32, layout.result, weights.type.encoding});
  }
  weights.data = weights.data->reshaped(layout.shape).transposed(layout.order).reshaped(layout.result);
  weights.type.shape = layout.result;
  if (std::optional<Encoding>& encoding = weights.type.encoding; encoding && encoding->axis) {
    encoding->axis = weights.type.rank() - 1;
  }
  if (std::optional<Encoding>& encoding = weights.type.encoding; encoding && encoding->grid.bits() < 8 &&
                                                                 weights.type.rank() == 5 &&
                                                                 lowering.avoids(passes::Fault::kNarrowConv3dWeights)) {
    encoding->grid = kSigned8;
  }
  return lowering.constant(weights);
}

/// A strided 3 x 3 convolution is faster without the padding that none of its windows reaches.
Ints padding_after(const Graph& graph, const Conv& op, const Node& node) {
  const Shape& image = graph.type(node.inputs[0]).shape;
  const Shape& weights = graph.type(node.inputs[1]).shape;
  if (op.transposed || sub_list(weights, 2, std::ssize(weights)) != Shape{3, 3} || op.stride != Ints{2, 2} ||
      op.padding != Ints{1, 1} || op.dilation != Ints{1, 1})
    return op.padding;
  return {image[1] % 2, image[2] % 2};
}

/// Whether a dilation of 2 leaves a 16-bit depthwise convolution four images that each fit one of the NPU's tiles.
bool is_faster_as_batch(const Graph& graph, const Conv& op, const Node& node) {
  constexpr int64_t kTileSize = 8;
  const Type& x = graph.type(node.inputs[0]);
  const auto fits = [&](int64_t size) { return size % 2 == 0 && size > kTileSize && size <= 2 * kTileSize; };
  return x.encoding && x.encoding->grid == kUnsigned16 && op.dilation == Ints{2, 2} && op.stride == Ints{1, 1} &&
         graph.type(node.outputs[0]).shape == x.shape && x.shape[0] == 1 && fits(x.shape[1]) && fits(x.shape[2]) &&
         op.padding[0] % 2 == 0 && op.padding[1] % 2 == 0;
}

void convolve_as_batch(Lowering& lowering, const Conv& op, const Node& node, std::vector<TensorId> inputs) {
  const auto batch_for = [&](ValueId id) {
    const Type& image = lowering.graph().type(id);
    return lowering.temporary(
        {image.dtype, {4, image.shape[1] / 2, image.shape[2] / 2, image.shape[3]}, image.encoding});
  };
  const TensorId batch = batch_for(node.inputs[0]);
  const TensorId results = batch_for(node.outputs[0]);
  const Ints padding = {op.padding[0] / 2, op.padding[1] / 2};
  lowering.add("SpaceToBatch", {std::exchange(inputs[0], batch)}, {batch}, {list_parameter("block_size", {2, 2})});
  lowering.add("DepthWiseConv2d", inputs, {results},
               {list_parameter("stride", op.stride), padding_parameter(padding, padding)});
  lowering.add("BatchToSpace", {results}, {lowering.tensor(node.outputs[0])}, {list_parameter("block_size", {2, 2})});
}

/// The NPU fills the gaps of a dilated depthwise kernel, and cuts a dense kernel with a large stride into short ones.
bool has_long_kernel(const Graph& graph, const Conv& op, const Node& node) {
  constexpr int64_t kLongest = 8;
  const Shape& weights = graph.type(node.inputs[1]).shape;
  const bool is_depthwise = op.groups > 1 && weights[1] == 1;
  for (size_t axis = 0; axis < op.stride.size(); ++axis) {
    const int64_t taps = weights[axis + 2];
    const int64_t span = is_depthwise ? (taps - 1) * op.dilation[axis] + 1 : taps;
    if (span > kLongest && (is_depthwise || taps > kLongest / 2 * op.stride[axis])) return true;
  }
  return false;
}

void lower_convolution(Lowering& lowering, const Conv& op, const Node& node) {
  const Graph& graph = lowering.graph();
  const std::optional<Encoding>& weights = graph.type(node.inputs[1]).encoding;
  if (!graph.is_constant(node.inputs[1]) && weights && weights->grid.bits() > 8 &&
      lowering.avoids(passes::Fault::kRunTimeConvWeights))
    qnn::refuse("the NPU keeps only 8 bits of a convolution's weights that are given at run time");
  if (graph.is_constant(node.inputs[1]) && weights && weights->grid.bits() > 8 && has_long_kernel(graph, op, node) &&
      lowering.avoids(passes::Fault::kLongKernel))
    qnn::refuse("the NPU keeps only about 8 bits of the weights of so long a kernel");
  std::vector<TensorId> inputs = {lowering.tensor(node.inputs[0]), convolution_weights(lowering, op, node.inputs[1])};
  if (node.inputs.size() == 3) inputs.push_back(lowering.tensor(node.inputs[2]));
  std::vector<qnn::Parameter> parameters = {list_parameter("stride", op.stride),
                                            padding_parameter(op.padding, padding_after(graph, op, node))};
  parameters.push_back(op.transposed ? list_parameter("output_padding", op.output_padding)
                                     : list_parameter("dilation", op.dilation));

  std::string type = format("{}Conv{}d", op.transposed ? "Transpose" : "", op.stride.size());
  if (type == "Conv2d" && op.groups > 1 && op.groups == graph.type(node.inputs[0]).shape.back()) {
    if (is_faster_as_batch(graph, op, node)) return convolve_as_batch(lowering, op, node, inputs);
    type = "DepthWiseConv2d";
  } else {
    parameters.push_back(number_parameter("group", op.groups));
  }
  lowering.add(type, inputs, {lowering.tensor(node.outputs[0])}, parameters);
}

/// FullyConnected miscomputes blockwise weights at many sizes.
void lower_linear_as_convolution(Lowering& lowering, const Node& node) {
  const Graph& graph = lowering.graph();
  const auto as_image = [&](ValueId id) {
    Type type = graph.type(id);
    type.shape = {1, 1, element_count(type.shape, 0, type.rank() - 1), type.shape.back()};
    return type;
  };
  const TensorId image = lowering.reshaped(lowering.tensor(node.inputs[0]), as_image(node.inputs[0]));
  // For a single row, the NPU spills a wider layer's unpacked weights to main memory.
  constexpr int64_t kMostOutputs = 2048;
  const Type all = as_image(node.outputs[0]);
  std::vector<TensorId> parts;
  for (int64_t first = 0; first < all.shape[3]; first += kMostOutputs) {
    const int64_t count = std::min(kMostOutputs, all.shape[3] - first);
    Value weights = rows_of_constant(graph.values[node.inputs[1]], first, count);
    weights.type.shape = {1, 1, weights.type.shape[1], count};
    weights.data = weights.data->transposed({1, 0}).reshaped(weights.type.shape);
    weights.type.encoding->axis = 3;
    std::vector<TensorId> inputs = {image, lowering.constant(weights)};
    if (node.inputs.size() == 3) {
      const bool is_whole = count == all.shape[3];
      inputs.push_back(is_whole ? lowering.tensor(node.inputs[2])
                                : lowering.constant(rows_of_constant(graph.values[node.inputs[2]], first, count)));
    }
    parts.push_back(lowering.temporary({all.dtype, with_item(all.shape, 3, count), all.encoding}));
    lowering.add("Conv2d", inputs, {parts.back()},
                 {list_parameter("stride", {1, 1}), padding_parameter({0, 0}, {0, 0})});
  }
  const TensorId product = parts.size() == 1 ? parts[0] : lowering.temporary(all);
  if (parts.size() > 1) lowering.add("Concat", parts, {product}, {number_parameter("axis", 3)});
  lowering.add("Reshape", {product}, {lowering.tensor(node.outputs[0])});
}

/// Whether reshapes change the last axis both before and after the node.
/// A graph input or output of rank 5 counts too, as it is flattened.
bool lies_between_reshapes(const Lowering& lowering, const Node& node) {
  const Graph& graph = lowering.graph();
  const Uses& uses = lowering.uses();
  const auto regroups = [&](ValueId outer, ValueId own) {
    const Type& type = graph.type(outer);
    return type.rank() == 0 || type.rank() >= 5 || type.shape.back() != graph.type(own).shape.back();
  };
  ValueId before = node.inputs[0];
  while (uses.producer(before) != nullptr && uses.producer(before)->as<Reshape>() != nullptr)
    before = uses.producer(before)->inputs[0];
  return regroups(before, node.inputs[0]) &&
         std::ranges::any_of(uses.readers(node.outputs[0]), [&](const Node* reader) {
           return reader->as<Reshape>() != nullptr && regroups(reader->outputs[0], node.outputs[0]);
         });
}

void lower_matmul(Lowering& lowering, const MatMul& op, const Node& node) {
  const Graph& graph = lowering.graph();
  const std::optional<Encoding>& weights = graph.type(node.inputs[1]).encoding;
  if (weights && weights->grid.has_blocks() && weights->axis == 0 && weight_channel_axis(graph, node) == 0 &&
      lowering.avoids(passes::Fault::kBlockwiseLinear))
    return lower_linear_as_convolution(lowering, node);
  Operands operands;
  for (const ValueId id : node.inputs) operands.push_back(operand_of(lowering, id));
  const Type& result = graph.type(node.outputs[0]);
  if (!weight_channel_axis(graph, node))
    return store(emit("MatMul", operands, result, {flag_parameter("transpose_in1", op.transpose_b)}), node.outputs[0]);
  const Type& x = operands[0].type;
  const Type rows = {result.dtype, {element_count(x.shape, 0, x.rank() - 1), result.shape.back()}, result.encoding};
  operands[0].id = lowering.reshaped(operands[0].id, {x.dtype, {rows.shape[0], x.shape.back()}, x.encoding});
  Operand product = emit("FullyConnected", operands, rows);
  if (!result.encoding && lowering.avoids(passes::Fault::kLinearBetweenReshapes) &&
      lies_between_reshapes(lowering, node))
    product = clamped(product, -kLargestHalf, kLargestHalf);
  store(x.rank() == 2 ? product : emit("Reshape", {product}, result), node.outputs[0]);
}

}  // namespace

void factor_into_blocks(qnn::TensorSpec& weights) {
  const Shape& shape = weights.shape;
  const bool is_pointwise = shape.size() == 4 && weights.quantization.axis == 3 && shape[0] * shape[1] == 1;
  const bool is_linear = shape.size() == 2 && weights.quantization.axis == 0;
  constexpr const char* kLostBlocks = "a layer's blockwise weights do not fit the NPU's blocks, so they take 8 bits";
  if (!is_pointwise && !is_linear) return warn(kLostBlocks);
  // The blocks run along the input channels, which a convolution's weights have first.
  const Ints order = is_pointwise ? Ints{1, 0} : Ints{0, 1};
  const Shape matrix = {shape[shape.size() - 2], shape.back()};
  Tensor levels = Tensor(DType::I8, matrix, weights.data).transposed(order).clone();
  const std::span<int8_t> values = levels.mutable_values<int8_t>();
  std::optional<std::vector<uint8_t>> multiples = block_multiples_of(levels);
  if (!multiples) return warn(kLostBlocks);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int8_t>(values[i] / (*multiples)[i / kBlockSize]);
  weights.data = levels.transposed(order).bytes();
  weights.quantization.block_multiples = std::move(*multiples);
}

void lower_matmul_or_conv(Lowering& lowering, const Node& node) {
  if (const auto* conv = node.as<Conv>()) {
    lower_convolution(lowering, *conv, node);
  } else {
    lower_matmul(lowering, *node.as<MatMul>(), node);
  }
}

}  // namespace hexcast::compiler
