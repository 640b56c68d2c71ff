// The NPU multiplies 32 channels at once, so a convolution of an RGB image wastes most of it. If each two pixels of a
// row are one with twice the channels, a kernel with a stride of 2 has half the taps. That takes only a reshape.
// Folding the rows too would take a transpose, after which the NPU's 16-bit convolution is wrong at many image sizes.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// Puts `shift` zero taps before each row of the kernel, and pairs the taps. Quantized weights keep their integers.
Var folded_weights(Var old, int64_t shift, int64_t taps) {
  const Shape& shape = old.shape();
  const Pad zeros = {{0, 0, 0, shift}, {0, 0, 0, 2 * taps - shift - shape[3]}};
  Value weights = old.value();
  Tensors padded = {{weights.data->dtype(), with_item(shape, 3, 2 * taps)}};
  zeros.evaluate({*weights.data}, padded);
  weights.type.shape = {shape[0], 2 * shape[1], shape[2], taps};
  weights.data = padded[0]
                     .reshaped({shape[0], shape[1], shape[2], taps, 2})
                     .transposed({0, 4, 1, 2, 3})
                     .reshaped(weights.type.shape);
  return old.builder().add_value(weights);
}

/// Repeats a constant that has one value for each channel.
Value twice(Value constant) {
  constant.type.shape.back() *= 2;
  Tensors repeated = {{constant.data->dtype(), constant.type.shape}};
  Tile{{1, 1, 1, 2}}.evaluate({*constant.data}, repeated);
  constant.data = repeated[0];
  return constant;
}

/// Returns the image with its pixels in pairs, if it is an input or comes from one by arithmetic on each channel. That
/// arithmetic is repeated on the pairs, as a reshape after it would take longer than the convolution.
std::optional<Var> in_pairs(Var image) {
  const Node* source = image.producer();
  if (source == nullptr || source->as<Transpose>() != nullptr)
    return reshape(image, {image.size(0), image.size(1), image.size(2) / 2, -1});
  if (!is_elementwise(source->op) || source->placement != Unit::Any) return std::nullopt;
  Vars operands = image.operands();
  for (Var& operand : operands) {
    const bool has_one_scale = !operand.encoding() || operand.encoding()->scales.size() == 1;
    if (operand.is_constant() && has_one_scale && element_count(operand.shape()) == operand.size(3)) {
      if (operand.size(3) > 1) operand = operand.builder().add_value(twice(operand.value()));
      continue;
    }
    const bool is_image = !operand.is_constant() && operand.shape() == image.shape();
    const std::optional<Var> paired = is_image ? in_pairs(operand) : std::nullopt;
    if (!paired) return std::nullopt;
    operand = *paired;
  }
  const Var result = image.builder().add(image.producer()->op, operands);
  result.builder().set_encoding(result, image.encoding());
  return result;
}

bool is_strided_stem(const Node& node, const Vars& inputs) {
  constexpr int64_t kMostChannels = 4;
  constexpr int64_t kFewestPixels = 96 * 96;
  const auto* op = node.as<Conv>();
  if (op == nullptr || !op->channels_last || op->transposed || op->groups > 1 || node.placement == Unit::Cpu)
    return false;
  const Var x = inputs[0];
  const std::optional<Encoding>& encoding = inputs[1].encoding();
  return op->stride == Ints{2, 2} && op->dilation == Ints{1, 1} && x.size(3) <= kMostChannels && x.size(2) % 2 == 0 &&
         x.size(1) * x.size(2) >= kFewestPixels && inputs[1].is_constant() &&
         (!encoding || std::ranges::all_of(encoding->zero_points, std::logical_not()));
}

/// At 8 bits, Qualcomm's compiler has a faster way of its own. In fp16, only a large kernel pays for the reshape.
bool gains(Var image, Var weights) {
  return image.encoding() ? image.encoding()->grid.bits() > 8 && weights.size(3) >= 3 : weights.size(3) >= 7;
}

}  // namespace

Graph fold_strides(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    if (!is_strided_stem(node, inputs) || !gains(inputs[0], inputs[1])) return {};
    const Ints& padding = node.as<Conv>()->padding;
    const Shape image = inputs[0].shape();
    const Shape& result = graph.type(node.outputs[0]).shape;
    const int64_t left = divide_up(padding[1], 2);
    const int64_t shift = 2 * left - padding[1];
    const int64_t taps = divide_up(shift + inputs[1].size(3), 2);
    const int64_t right = result[2] - 1 + taps - left - image[2] / 2;
    const int64_t bottom = 2 * (result[1] - 1) + inputs[1].size(2) - padding[0] - image[1];
    const std::optional<Var> paired = right >= 0 && bottom >= 0 ? in_pairs(inputs[0]) : std::nullopt;
    if (!paired) return {};

    inputs[0] = pad(*paired, {{0, padding[0], left, 0}, {0, bottom, right, 0}});
    inputs[1] = folded_weights(inputs[1], shift, taps);
    const Conv folded = {.stride = {2, 1}, .padding = {0, 0}, .dilation = {1, 1}, .channels_last = true};
    return paired->builder().add(folded, inputs);
  });
}

}  // namespace hexcast::passes
