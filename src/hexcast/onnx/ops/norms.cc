#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

constexpr double kEpsilon = 1e-5;

/// Returns a gain or a bias as one row for the normalized axes, or nothing if it varies along an earlier axis too.
std::optional<Var> as_row(Var parameter, Var x, int64_t axis) {
  const Shape normalized = sub_list(x.shape(), axis, x.rank());
  const Var raised = with_rank(parameter, x.rank());
  if (raised.rank() > x.rank() || element_count(raised.shape(), 0, axis) != 1) return std::nullopt;
  if (parameter.shape() == Shape{element_count(normalized)} && normalized.size() == 1) return parameter;
  return reshape(broadcast_to(reshape(raised, sub_list(raised.shape(), axis, x.rank())), normalized), {-1});
}

Var row_of(Var rows, double value) { return broadcast_to(scalar_like(rows, value), {rows.size(-1)}); }

Var rms_norm(Var x, int64_t axis, Var gain, double epsilon) {
  const Var rows = merge_axes(x, axis, x.rank());
  const std::optional<Var> row = as_row(gain, x, axis);
  const Var result = reshape(x.builder().add(RmsNorm{epsilon}, {rows, row ? *row : row_of(rows, 1)}), x.shape());
  return row ? result : result * gain;
}

Var mean_from(Var x, int64_t axis) { return reduce(Reduce::Kind::Mean, x, sequence(axis, x.rank())); }

Var inverse_root_mean_square(Var x, int64_t axis, double epsilon) {
  return apply(kRsqrt, mean_from(x * x, axis) + epsilon);
}

Results layer_normalization(Call& call) {
  call.ignore({"stash_type"});
  const Var x = call.input(0);
  const int64_t axis = call.axis(-1);
  const double epsilon = call.real("epsilon", kEpsilon);
  const Var mean = mean_from(x, axis);
  return Vars{layer_norm(x, axis, call.input(1), call.maybe_input(2), epsilon), mean,
              inverse_root_mean_square(x - mean, axis, epsilon)};
}

Results rms_normalization(Call& call) {
  call.ignore({"stash_type"});
  const Var x = call.input(0);
  const double epsilon = call.real("epsilon", kEpsilon);
  return Vars{rms_norm(x, call.axis(-1), call.input(1), epsilon), inverse_root_mean_square(x, call.axis(-1), epsilon)};
}

/// The norm of a residual sum. The bias comes first, so that it folds into the linear layer before it.
template <bool kIsRms>
Results skip_normalization(Call& call) {
  const std::optional<Var> bias = call.maybe_input(kIsRms ? 3 : 4);
  const Var sum = (bias ? call.input(0) + *bias : call.input(0)) + call.input(1);
  const int64_t axis = resolve_axis(-1, sum.rank());
  const double epsilon = call.real("epsilon", 1e-12);
  const Var mean = mean_from(sum, axis);
  const Var result = kIsRms ? rms_norm(sum, axis, call.input(2), epsilon)
                            : layer_norm(sum, axis, call.input(2), call.maybe_input(3), epsilon);
  return Vars{result, mean, inverse_root_mean_square(kIsRms ? sum : sum - mean, axis, epsilon), sum};
}

/// The inputs are the tokens, the segments, their three tables, the gain, the bias, the mask and the positions.
Results embed_and_normalize(Call& call, const std::function<Var(size_t)>& parameter) {
  call.ignore({"mask_index_type"});
  const Var tokens = call.input(0, 2);
  const bool has_positions = call.op_type() == "EmbedLayerNormalization" && call.has_input(8);
  const Var positions = has_positions ? call.input(8) : counting(call.builder(), tokens.size(1), 1, 2);
  Var sum = gather(parameter(2), 0, tokens);
  if (call.has_input(1)) sum = sum + gather(parameter(4), 0, call.input(1));
  call.ignore_input(4);
  sum = sum + gather(parameter(3), 0, positions);
  const Var lengths = call.has_input(7)
                          ? squeeze(reduce(Reduce::Kind::Sum, cast(to_bool(call.input(7, 2)), DType::I32), {1}), 1)
                          : full(call.builder(), DType::I32, {tokens.size(0)}, 0);
  return Vars{layer_norm(sum, 2, parameter(5), parameter(6), call.real("epsilon", 1e-12)), lengths, sum};
}

Results quantized_embedding(Call& call) {
  return embed_and_normalize(call, [&](size_t i) { return dequantize_input(call, i, i + 6, i + 11); });
}

Results batch_normalization(Call& call) {
  call.ignore({"momentum"});
  if (call.flag("training_mode") || !call.flag("spatial", true)) fail("is in training mode; export for inference");
  return call.aten("aten.batch_norm", {{"input", call.input(0)},
                                       {"weight", call.input(1, 1)},
                                       {"bias", call.input(2, 1)},
                                       {"running_mean", call.input(3, 1)},
                                       {"running_var", call.input(4, 1)},
                                       {"eps", call.real("epsilon", kEpsilon)}});
}

Var normalize_groups(Call& call, Var x, int64_t groups) {
  if (x.rank() < 2 || groups < 1 || x.size(1) % groups != 0) fail("its groups do not divide its channels");
  // Before opset 21, each group has one gain and one bias.
  const auto by_channel = [&](Var values) {
    const bool is_by_group = values.size(0) == groups;
    return is_by_group ? reshape(tile(unsqueeze(values, 1), {1, x.size(1) / groups}), {-1}) : values;
  };
  require_table({element_count(x.shape(), 1, x.rank()) / groups});
  return call.aten("aten.group_norm", {{"input", x},
                                       {"num_groups", groups},
                                       {"weight", by_channel(call.input(1, 1))},
                                       {"bias", by_channel(call.input(2, 1))},
                                       {"eps", call.real("epsilon", kEpsilon)}});
}

Results group_normalization(Call& call) {
  call.ignore({"stash_type"});
  return normalize_groups(call, call.input(0), call.positive("num_groups"));
}

Results fused_group_norm(Call& call) {
  const bool is_channels_last = call.flag("channels_last", true);
  const Var x = is_channels_last ? move_axis(call.input(0, 4), 3, 1) : call.input(0, 4);
  Var result = normalize_groups(call, x, call.positive("groups"));
  if (call.flag("activation")) result = result * sigmoid(result);
  return is_channels_last ? move_axis(result, 1, 3) : result;
}

Results local_response_norm(Call& call) {
  const Var x = call.input(0);
  const int64_t size = call.positive("size");
  require_steps(size);
  const Ints none(x.rank(), 0);
  const Var squares = pad(x * x, {with_item(none, 1, (size - 1) / 2), with_item(none, 1, size / 2)});
  Var sum = narrow(squares, 1, 0, x.size(1));
  for (int64_t offset = 1; offset < size; ++offset) sum = sum + narrow(squares, 1, offset, x.size(1));
  const Var base = sum * (call.real("alpha", 1e-4) / static_cast<double>(size)) + call.real("bias", 1);
  return x * power(base, -call.real("beta", 0.75));
}

Results lp_normalization(Call& call) {
  const Var x = call.input(0);
  const Var norm = aten::vector_norm(x, static_cast<double>(call.positive("p", 2)), {call.axis(-1)});
  return x / clamp(norm, std::numeric_limits<float>::min(), kInfinity);
}

Results mean_variance_normalization(Call& call) {
  const Var x = call.input(0);
  const Ints axes = resolve_axes(call.integers("axes", {0, 2, 3}), x.rank());
  const Var centred = x - reduce(Reduce::Kind::Mean, x, axes);
  return centred / (sqrt(reduce(Reduce::Kind::Mean, centred * centred, axes)) + call.real("epsilon", 1e-9));
}

}  // namespace

Var layer_norm(Var x, int64_t axis, Var gain, std::optional<Var> bias, double epsilon) {
  const Var rows = merge_axes(x, axis, x.rank());
  const std::optional<Var> gains = as_row(gain, x, axis);
  const std::optional<Var> biases = bias ? as_row(*bias, x, axis) : row_of(rows, 0);
  if (gains && biases) return reshape(x.builder().add(LayerNorm{epsilon}, {rows, *gains, *biases}), x.shape());
  const Var plain = reshape(x.builder().add(LayerNorm{epsilon}, {rows, row_of(rows, 1), row_of(rows, 0)}), x.shape());
  return bias ? plain * gain + *bias : plain * gain;
}

Operators norm_operators() {
  return {
      {"LayerNormalization", layer_normalization},
      {"RMSNormalization SimplifiedLayerNormalization com.microsoft.SimplifiedLayerNormalization", rms_normalization},
      {"com.microsoft.SkipLayerNormalization", skip_normalization<false>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization<true>},
      {"com.microsoft.EmbedLayerNormalization",
       [](Call& call) { return embed_and_normalize(call, [&](size_t i) { return call.input(i); }); }},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embedding},
      {"BatchNormalization", batch_normalization},
      {"InstanceNormalization",
       [](Call& call) { return normalize_groups(call, call.input(0), call.input(0).size(1)); }},
      {"GroupNormalization", group_normalization},
      {"com.microsoft.GroupNorm", fused_group_norm},
      {"LRN", local_response_norm},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
  };
}

}  // namespace hexcast::onnx
