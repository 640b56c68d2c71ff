// These passes choose shapes for which Qualcomm's compiler estimates a lower cost. docs/performance.md has the trials.

#include <cmath>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Reshapes a quantized sequence to an image that is 8 high, like the NPU's tiles. Empty if its rows do not fill one.
std::optional<Var> as_image(Var x) {
  constexpr int64_t kHeight = 8;
  constexpr int64_t kFewestRows = 32;
  const bool is_sequence = x.rank() == 2 || (x.rank() == 3 && x.size(0) == 1);
  if (!x.encoding() || !is_sequence || x.size(-2) < kFewestRows || x.size(-2) % kHeight != 0) return std::nullopt;
  return reshape(x, {1, kHeight, x.size(-2) / kHeight, x.size(-1)});
}

/// In fp16, a GELU of one long line can take 15 times as long as that of an image, as after a convolution.
std::optional<Var> as_float_image(Var x) {
  constexpr int64_t kWidth = 8;
  constexpr int64_t kFewestRows = 256;
  const bool is_sequence = x.rank() >= 2 && element_count(x.shape(), 0, x.rank() - 2) == 1;
  if (!is_sequence || x.size(-2) < kFewestRows || x.size(-2) % kWidth != 0) return std::nullopt;
  return reshape(x, {1, x.size(-2) / kWidth, kWidth, x.size(-1)});
}

/// Returns the weights [output size, input size] of a resize along one axis, if 8 bits hold them exactly.
std::optional<Var> blend_weights(Builder& builder, const Resize& op, int64_t input_size, int64_t output_size) {
  constexpr float kStep = 1.0F / 64;
  std::vector<float> weights(output_size * input_size);
  float* row = weights.data();
  for (const Resize::Blend& blend : op.blends(input_size, output_size)) {
    if (std::fmod(blend.weight, kStep) != 0) return std::nullopt;
    row[blend.low] += 1 - blend.weight;
    row[blend.high] += blend.weight;
    row += input_size;
  }
  return builder.constant(Tensor::of({output_size, input_size}, weights), Encoding{kSigned8, {kStep}, {0}}, "blends");
}

}  // namespace

Graph resize_by_matmuls(const Graph& graph) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const Resize* op = inputs[0].made_by<Resize>();
    if (node.op != Op(Transpose{{0, 3, 1, 2}}) || op == nullptr || op->mode != Resize::Mode::Linear ||
        !op->channels_last || uses.sole_reader(node.inputs[0]) == nullptr || !is_rearrangement(graph, node))
      return {};
    const Var image = inputs[0].operand(0);
    const auto has_16_bits = [](Var x) { return x.encoding() && x.encoding()->grid == kUnsigned16; };
    if (!has_16_bits(image) || !has_16_bits(inputs[0]) || inputs[0].producer()->placement != Unit::Any) return {};
    if (op->size[0] < 2 * image.size(1) || op->size[1] < 2 * image.size(2)) return {};

    Builder& builder = image.builder();
    const std::optional<Var> down = blend_weights(builder, *op, image.size(1), op->size[0]);
    const std::optional<Var> across = blend_weights(builder, *op, image.size(2), op->size[1]);
    if (!down || !across) return {};
    builder.inherit_from(*inputs[0].producer());
    const Var columns = linear(transpose(image, {0, 3, 2, 1}), *down, {});
    builder.set_encoding(columns, image.encoding());
    const Var resized = linear(swap_axes(columns, 2, 3), *across, {});
    builder.set_encoding(resized, inputs[0].encoding());
    return resized;
  });
}

Graph defer_row_factors(const Graph& graph) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const Node* transposer = uses.producer(node.inputs[0]);
    if (node.as<Reshape>() == nullptr || transposer == nullptr || transposer->as<Transpose>() == nullptr) return {};
    if (!is_rearrangement(graph, node) || !is_rearrangement(graph, *transposer)) return {};
    const Var product = inputs[0].operand(0);
    const Shape& shape = graph.type(node.outputs[0]).shape;
    const bool is_private =
        uses.sole_reader(node.inputs[0]) != nullptr && uses.sole_reader(transposer->inputs[0]) != nullptr;
    if (!is_private || !product.is_made_by(kMul) || product.operand(0).made_by<MatMul>() == nullptr ||
        product.operand(0).shape() != product.shape() || shape.empty() || product.producer()->placement == Unit::Cpu) {
      return {};
    }
    // The reshape must keep the rows, and each row must have a single factor.
    const Ints& order = transposer->as<Transpose>()->order;
    const Shape rows = sub_list(shape, 0, std::ssize(shape) - 1);
    if (std::ssize(rows) >= product.rank() || sub_list(inputs[0].shape(), 0, std::ssize(rows)) != rows ||
        permuted(product.operand(1).shape(), order) != joined(rows, Shape(product.rank() - rows.size(), 1))) {
      return {};
    }
    const Var values = reshape(transpose(product.operand(0), order), shape);
    const Var factors = reshape(transpose(product.operand(1), order), joined(rows, {1}));
    product.builder().inherit_from(*product.producer());
    return values * factors;
  });
}

Graph find_channel_shuffles(const Graph& graph) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const Var swapped = inputs[0];
    if (node.as<Reshape>() == nullptr || !is_rearrangement(graph, node) || !is_rearrangement(swapped) ||
        swapped.producer()->op != Op(Transpose{{0, 2, 1, 3, 4}}) || node.placement == Unit::Cpu)
      return {};
    const Var grouped = swapped.operand(0);
    const Var image = before_reshapes(grouped);
    const Shape shape = {grouped.size(0), grouped.size(1) * grouped.size(2), grouped.size(3), grouped.size(4)};
    const Node* reader = uses.sole_reader(node.outputs[0]);
    const bool is_convolved =
        reader != nullptr && reader->as<Conv>() != nullptr && reader->inputs[0] == node.outputs[0];
    if (image.shape() != shape || graph.type(node.outputs[0]).shape != shape || shape[2] * shape[3] == 1 ||
        !(is_image(image) || is_convolved))
      return {};
    return image.builder().add(ChannelShuffle{grouped.size(1)}, {image});
  });
}

Graph reorder_pixel_shuffles(const Graph& graph) {
  const Uses uses(graph);
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const auto* op = node.as<DepthToSpace>();
    const Var x = inputs[0];
    const Conv* conv = x.made_by<Conv>();
    if (op == nullptr || !op->channels_last || conv == nullptr || conv->transposed || conv->groups > 1) return {};
    const Type& result = graph.type(node.outputs[0]);
    const int64_t colours = result.shape[3];
    Vars operands = x.operands();
    if (colours != 3 || !x.encoding() || x.encoding() != result.encoding || node.placement != Unit::Any ||
        uses.sole_reader(node.inputs[0]) == nullptr || !operands[1].is_constant() || !operands.back().is_constant())
      return {};

    Ints channels;
    for (int64_t i = 0; i < x.size(3); ++i) channels.push_back(i % colours * op->block * op->block + i / colours);
    for (Var& constant : std::span(operands).subspan(1)) constant = with_output_channels(constant, channels);
    const Var by_pixel = repeat_with(x, operands);
    x.builder().inherit_from(node);
    // The compiler gives this transpose to the NPU's own op.
    const Var blocks = reshape(by_pixel, {x.size(0) * x.size(1), x.size(2), op->block, -1});
    return reshape(swap_axes(blocks, 1, 2), result.shape);
  });
}

Graph merge_batches(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    const Shape& shape = graph.type(node.outputs[0]).shape;
    // PyTorch's MultiheadAttention puts the sequence first, which makes each token a matmul of its own.
    if (is_linear_layer(graph, node) && shape.size() == 3 && shape[0] > 1 && shape[1] == 1) {
      inputs[0] = reshape(inputs[0], {1, shape[0], -1});
      return computed_as(graph, node, node.op, inputs);
    }
    if (shape.size() != 4 || shape[0] == 1) return {};
    // The scores that `regroup_heads` has laid out as an image stay one.
    if (node.as<Softmax>() != nullptr && shape[2] == kQueriesInLine) return {};
    // With one head, the ops between the matmuls can do without that axis too.
    // A reshape of a graph input would round it to fp16, so its quantization stays as it is.
    const bool converts = node.as<Requantize>() != nullptr && inputs[0].producer() != nullptr;
    const bool is_of_one_head = shape[1] == 1 && (node.as<Binary>() != nullptr || converts);
    if (node.as<MatMul>() == nullptr && node.as<Softmax>() == nullptr && !is_of_one_head) return {};
    const auto has_the_batch = [&](Var x) {
      return x.rank() == 4 && (is_of_one_head || (x.size(0) == shape[0] && x.size(1) == shape[1]));
    };
    if (!std::ranges::all_of(inputs, has_the_batch)) return {};
    for (Var& x : inputs) x = merge_axes(x, 0, 2);
    return computed_as(graph, node, node.op, inputs);
  });
}

Graph stack_rows(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    if (node.as<LayerNorm>() == nullptr && !is_gelu(node)) return {};
    const std::optional<Var> image =
        is_gelu(node) && !inputs[0].encoding() ? as_float_image(inputs[0]) : as_image(inputs[0]);
    if (!image) return {};
    inputs[0] = *image;
    return computed_as(graph, node, node.op, inputs);
  });
}

Graph convolve_linears(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    if (!is_linear_layer(graph, node) || !graph.is_constant(node.inputs.back())) return {};
    const std::optional<Var> image = as_image(inputs[0]);
    if (!image) return {};
    Value weights = inputs[1].value();
    weights.type.shape = joined(weights.type.shape, {1, 1});
    weights.data = weights.data->reshaped(weights.type.shape);
    inputs[0] = *image;
    inputs[1] = image->builder().add_value(weights);
    const Conv pointwise = {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}, .channels_last = true};
    return computed_as(graph, node, pointwise, inputs);
  });
}

}  // namespace hexcast::passes
