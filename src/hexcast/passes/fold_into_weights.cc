#include "hexcast/base/parallel.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/fusion.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

// A larger factor could take a weight to infinity, though the result is finite.
constexpr float kLargestFactor = 1e18F;
// A larger shift is a mask, such as that of forbidden tokens. In a bias it would swamp the layer's own range.
constexpr float kLargestShift = 5000;

bool is_plain_constant(Var x) { return x.is_constant() && !x.encoding(); }

/// Rewrites a matmul with a constant second operand as a linear layer, with weights of shape [out, in].
Replacement as_linear_layer(const MatMul& op, Vars inputs) {
  const Var b = inputs[1];
  if (b.is_constant() && element_count(b.shape(), 0, b.rank() - 2) == 1) {
    if (op.transpose_b && b.rank() == 2) return {};
    inputs[1] = reshape(b, {b.size(-2), b.size(-1)});
    if (!op.transpose_b) inputs[1] = swap_axes(inputs[1], 0, 1);
    return b.builder().add(MatMul{.transpose_b = true}, inputs);
  }
  return {};
}

/// Returns the channel axis of `y`, to which its producer's weights correspond; empty if the weights cannot be changed.
std::optional<int64_t> foldable_axis(Var y) {
  if (y.producer()->inputs.size() < 2) return std::nullopt;
  const Vars operands = y.operands();
  if (!std::all_of(operands.begin() + 1, operands.end(), is_plain_constant)) return std::nullopt;
  if (const auto* conv = y.made_by<Conv>()) return conv->channels_last ? y.rank() - 1 : 1;
  const bool is_linear = y.made_by<MatMul>() != nullptr && y.made_by<MatMul>()->transpose_b && operands[1].rank() == 2;
  const bool is_norm = y.producer() != nullptr && y.producer()->traits().is_norm;
  return is_linear || is_norm ? std::optional(y.rank() - 1) : std::nullopt;
}

/// Returns one value for each channel of `y`, from a constant that broadcasts over a reshape of `y`.
std::optional<std::vector<float>> channel_values(Var constant, const Shape& reshaped, Var y, int64_t channel_axis) {
  const AxisView channels(y.shape(), channel_axis);
  std::vector<float> values = constant.value().data->to_vector<float>();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return std::nullopt;
  if (values.size() == 1) return std::vector(channels.size, values[0]);
  for (int64_t axis = 0; axis < constant.rank(); ++axis) {
    const bool varies_only_here = constant.size(axis) == std::ssize(values);
    if (varies_only_here && AxisView(reshaped, axis).shape() == channels.shape()) return values;
  }
  return std::nullopt;
}

Var scaled(Var weights, const Node& node, const std::vector<float>& factors) {
  // Transposed convolutions keep their weights as [group, in, out, taps].
  const auto* conv = node.as<Conv>();
  const bool transposed = conv != nullptr && conv->transposed && weights.rank() > 1;
  const AxisView view(weights.shape(), transposed ? 1 : 0);
  const int64_t rows_per_group = transposed ? view.outer / conv->groups : 1;
  const std::span<const float> from = weights.value().data->values<float>();
  Tensor result(DType::F32, weights.shape());
  const std::span<float> to = result.mutable_values<float>();
  parallel_for(view.outer * view.size, grain_for(view.inner), [&](int64_t begin, int64_t end) {
    for (int64_t run = begin; run < end; ++run) {
      const float factor = factors[run / view.size / rows_per_group * view.size + run % view.size];
      for (int64_t i = run * view.inner; i < (run + 1) * view.inner; ++i) to[i] = from[i] * factor;
    }
  });
  return weights.builder().constant(result, weights.value().name);
}

Replacement fold(const Node& node, Var x, Var constant) {
  const Var y = x.made_by<Reshape>() != nullptr ? x.operand(0) : x;
  if (x.encoding() || !can_fuse(y, node)) return {};
  const std::optional<int64_t> axis = foldable_axis(y);
  std::optional<std::vector<float>> values = axis ? channel_values(constant, x.shape(), y, *axis) : std::nullopt;
  if (!values) return {};
  const bool scales = node.applies(kMul) || node.applies(kDiv);
  for (float& value : *values) {
    if (node.applies(kSub)) value = -value;
    if (node.applies(kDiv)) value = 1 / value;
    if (std::abs(value) > (scales ? kLargestFactor : kLargestShift)) return {};
  }

  Builder& builder = x.builder();
  Vars inputs = y.operands();
  if (scales) {
    for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = scaled(inputs[i], *y.producer(), *values);
  } else {
    if (y.made_by<RmsNorm>() != nullptr) return {};
    std::string name = inputs[1].value().name + "_bias";
    if (inputs.size() == 3) {
      std::ranges::transform(*values, inputs[2].value().data->values<float>(), values->begin(), std::plus{});
      name = inputs[2].value().name;
      inputs.pop_back();
    }
    inputs.push_back(builder.constant(Tensor::of({std::ssize(*values)}, *values), name));
  }
  builder.inherit_from(*y.producer());
  return reshape(builder.add(y.producer()->op, inputs), x.shape());
}

Graph fold_scales_and_shifts(const Graph& graph) {
  const Uses uses(graph);
  const auto has_one_reader = [&](ValueId id) {
    const Node* producer = uses.producer(id);
    const bool is_reshape = producer != nullptr && producer->as<Reshape>() != nullptr;
    return uses.sole_reader(id) != nullptr && (!is_reshape || uses.sole_reader(producer->inputs[0]) != nullptr);
  };
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const bool commutes = node.applies(kAdd) || node.applies(kMul);
    if (!commutes && !node.applies(kSub) && !node.applies(kDiv)) return {};
    const size_t side = commutes && inputs[0].is_constant() ? 1 : 0;
    const Var x = inputs[side];
    if (!is_plain_constant(inputs[1 - side]) || !has_one_reader(node.inputs[side])) return {};
    return x.shape() == graph.type(node.outputs[0]).shape ? fold(node, x, inputs[1 - side]) : Replacement();
  });
}

}  // namespace

Graph fold_into_weights(const Graph& graph) {
  const Graph linear = rewrite(graph, [](const Node& node, const Vars& inputs) {
    return node.as<MatMul>() != nullptr ? as_linear_layer(*node.as<MatMul>(), inputs) : Replacement();
  });
  return fold_scales_and_shifts(fold_constants(linear));
}

}  // namespace hexcast::passes
