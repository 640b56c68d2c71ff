// The NPU multiplies 32 channels at once, so a convolution of an RGB image wastes most of it. If each 2 x 2 pixels are
// one with four times the channels (space to depth), a kernel with a stride of 2 has about a quarter of the taps.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// How one axis of the convolution looks once its pixels are in pairs.
struct FoldedAxis {
  FoldedAxis(int64_t size, int64_t kernel, int64_t padding, int64_t result_size)
      : before(divide_up(padding, 2)),
        zero_taps(2 * before - padding),
        taps(divide_up(zero_taps + kernel, 2)),
        after(result_size - 1 + taps - before - size / 2) {}

  int64_t before;
  /// These precede the kernel's own taps.
  int64_t zero_taps;
  int64_t taps;
  int64_t after;
};

/// Quantized weights keep their integers.
Var folded_weights(Var old, const FoldedAxis& rows, const FoldedAxis& columns) {
  const Shape& shape = old.shape();
  const Pad zeros = {
      {0, 0, rows.zero_taps, columns.zero_taps},
      {0, 0, 2 * rows.taps - rows.zero_taps - shape[2], 2 * columns.taps - columns.zero_taps - shape[3]}};
  Value weights = old.value();
  Tensors padded = {{weights.data->dtype(), {shape[0], shape[1], 2 * rows.taps, 2 * columns.taps}}};
  zeros.evaluate({*weights.data}, padded);
  weights.type.shape = {shape[0], 4 * shape[1], rows.taps, columns.taps};
  weights.data = padded[0]
                     .reshaped({shape[0], shape[1], rows.taps, 2, columns.taps, 2})
                     .transposed({0, 3, 5, 1, 2, 4})
                     .reshaped(weights.type.shape);
  return old.builder().add_value(weights);
}

/// Repeats a constant that has one value for each channel.
Value for_four_pixels(Value constant) {
  constant.type.shape.back() *= 4;
  Tensors repeated = {{constant.data->dtype(), constant.type.shape}};
  Tile{{1, 1, 1, 4}}.evaluate({*constant.data}, repeated);
  constant.data = repeated[0];
  return constant;
}

/// Returns the folded image, if it is an input or comes from one by arithmetic on each channel. That arithmetic is
/// repeated on the blocks, as folding after it would take longer than the convolution.
std::optional<Var> folded_image(Var image) {
  const Node* source = image.producer();
  const bool is_quantized_input = image.made_by<Requantize>() != nullptr && !image.operand(0).encoding();
  if (source == nullptr || source->as<Transpose>() != nullptr || is_quantized_input) {
    // The compiler gives this transpose to the NPU's own op.
    const Shape& shape = image.shape();
    const Var pairs = reshape(image, {shape[0] * shape[1] / 2, 2, shape[2] / 2, -1});
    return reshape(swap_axes(pairs, 1, 2), {shape[0], shape[1] / 2, shape[2] / 2, -1});
  }
  if (!is_elementwise(source->op) || source->placement != Unit::Any) return std::nullopt;
  Vars operands = image.operands();
  for (Var& operand : operands) {
    const bool has_one_scale = !operand.encoding() || operand.encoding()->scales.size() == 1;
    if (operand.is_constant() && has_one_scale && element_count(operand.shape()) == operand.size(3)) {
      if (operand.size(3) > 1) operand = operand.builder().add_value(for_four_pixels(operand.value()));
      continue;
    }
    const bool is_image = !operand.is_constant() && operand.shape() == image.shape();
    const std::optional<Var> folded = is_image ? folded_image(operand) : std::nullopt;
    if (!folded) return std::nullopt;
    operand = *folded;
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
  if (op->stride != Ints{2, 2} || op->dilation != Ints{1, 1} || !inputs[1].is_constant()) return false;
  const Var x = inputs[0];
  const bool suits_image =
      x.size(3) <= kMostChannels && x.size(1) % 2 == 0 && x.size(2) % 2 == 0 && x.size(1) * x.size(2) >= kFewestPixels;
  const std::optional<Encoding>& encoding = inputs[1].encoding();
  return suits_image && std::min(inputs[1].size(2), inputs[1].size(3)) >= 3 &&
         (!encoding || std::ranges::all_of(encoding->zero_points, std::logical_not()));
}

}  // namespace

Graph fold_strides(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, Vars inputs) -> Replacement {
    if (!is_strided_stem(node, inputs)) return {};
    const Ints& padding = node.as<Conv>()->padding;
    const Shape& result = graph.type(node.outputs[0]).shape;
    const FoldedAxis rows(inputs[0].size(1), inputs[1].size(2), padding[0], result[1]);
    const FoldedAxis columns(inputs[0].size(2), inputs[1].size(3), padding[1], result[2]);
    const std::optional<Var> image = rows.after >= 0 && columns.after >= 0 ? folded_image(inputs[0]) : std::nullopt;
    if (!image) return {};

    inputs[0] = pad(*image, {{0, rows.before, columns.before, 0}, {0, rows.after, columns.after, 0}});
    inputs[1] = folded_weights(inputs[1], rows, columns);
    const Conv folded = {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}, .channels_last = true};
    return inputs[0].builder().add(folded, inputs);
  });
}

}  // namespace hexcast::passes
