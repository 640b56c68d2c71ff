#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

Var flat_or(Call& call, std::string_view name, int64_t size, double fallback) {
  return call.has(name) ? reshape(call.tensor(name), {size}) : full(call.builder(), DType::F32, {size}, fallback);
}

/// Normalizes x to mean 0 and variance 1 along the last axis.
Var standardize(Var x, double epsilon) {
  const auto filled = [&](double value) { return full(x.builder(), DType::F32, {x.size(-1)}, value); };
  return x.builder().add(LayerNorm{epsilon}, {x, filled(1), filled(0)});
}

/// Appends the extra results of PyTorch's native norms: the mean and 1 / standard deviation of each row.
Vars with_statistics(Var result, Var rows, double epsilon, const Shape& shape) {
  const Var mean = reduce(Reduce::Kind::Mean, rows, {-1});
  const Var variance = reduce(Reduce::Kind::Mean, power(rows - mean, 2), {-1});
  return {result, reshape(mean, shape), reshape(apply(kRsqrt, variance + epsilon), shape)};
}

Var scale_channels(Call& call, Var x) {
  if (call.has("weight")) x = x * per_channel(call.tensor("weight"), x.rank());
  return call.has("bias") ? x + per_channel(call.tensor("bias"), x.rank()) : x;
}

Var normalize_by_running_statistics(Call& call, double epsilon) {
  const Var x = call.self();
  const int64_t channels = x.size(1);
  const Var gain = flat_or(call, "weight", channels, 1) / sqrt(call.tensor("running_var") + epsilon);
  const Var shift = flat_or(call, "bias", channels, 0) - call.tensor("running_mean") * gain;
  return x * per_channel(gain, x.rank()) + per_channel(shift, x.rank());
}

/// A norm that ignores its running statistics is in training mode, and would give wrong results for inference.
void refuse_training_mode(Call& call) {
  if (call.has("running_mean"))
    fail("is in training mode, and ignores its running statistics; call model.eval() before exporting");
}

Results batch_norm(Call& call) {
  call.ignore({"momentum"});
  const double epsilon = call.real("eps");
  if (!call.flag("training")) return normalize_by_running_statistics(call, epsilon);
  refuse_training_mode(call);
  const Var x = call.self();
  const Var by_channel = swap_axes(x, 0, 1);
  const Var rows = reshape(by_channel, {x.size(1), -1});
  const Var result = scale_channels(call, swap_axes(reshape(standardize(rows, epsilon), by_channel.shape()), 0, 1));
  return with_statistics(result, rows, epsilon, {x.size(1)});
}

Vars normalize_groups(Call& call, int64_t groups, double epsilon) {
  const Var x = call.self();
  const Var rows = reshape(x, {x.size(0), groups, -1});
  return with_statistics(scale_channels(call, reshape(standardize(rows, epsilon), x.shape())), rows, epsilon,
                         {x.size(0), groups});
}

Results instance_norm(Call& call) {
  call.ignore({"momentum", "running_mean", "running_var"});
  if (!call.flag("use_input_stats")) return normalize_by_running_statistics(call, call.real("eps"));
  refuse_training_mode(call);
  return normalize_groups(call, call.self().size(1), call.real("eps"));
}

Results group_norm(Call& call) {
  call.ignore({"N", "C", "HxW"});
  return normalize_groups(call, call.integer(call.has("group") ? "group" : "num_groups"), call.real("eps", 1e-5));
}

Var normalized_rows(Call& call) {
  const Var x = call.self();
  return merge_axes(x, x.rank() - std::ssize(call.integers("normalized_shape")), x.rank());
}

Results layer_norm(Call& call) {
  call.ignore({"cudnn_enable"});
  const Var x = call.self();
  const Var rows = normalized_rows(call);
  const double epsilon = call.real("eps", 1e-5);
  const Vars inputs = {rows, flat_or(call, "weight", rows.size(-1), 1), flat_or(call, "bias", rows.size(-1), 0)};
  const Shape statistics = joined(sub_list(x.shape(), 0, rows.rank() - 1), Ints(x.rank() - rows.rank() + 1, 1));
  return with_statistics(reshape(call.builder().add(LayerNorm{epsilon}, inputs), x.shape()), rows, epsilon, statistics);
}

Results rms_norm(Call& call) {
  const Var rows = normalized_rows(call);
  const RmsNorm op = {call.real("eps", std::numeric_limits<float>::epsilon())};
  return reshape(call.builder().add(op, {rows, flat_or(call, "weight", rows.size(-1), 1)}), call.self().shape());
}

Results weight_norm(Call& call) {
  const Var direction = call.self();
  Ints axes = sequence(0, direction.rank());
  std::erase(axes, call.integer("dim", 0));
  return direction * (call.tensor("g") / vector_norm(direction, 2, axes));
}

}  // namespace

Operators norm_operators() {
  return {
      {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
       "_native_batch_norm_legit_functional _batch_norm_no_update",
       batch_norm},
      {"instance_norm", instance_norm},
      {"group_norm native_group_norm", group_norm},
      {"layer_norm native_layer_norm", layer_norm},
      {"rms_norm _fused_rms_norm", rms_norm},
      {"_weight_norm _weight_norm_interface", weight_norm},
  };
}

}  // namespace hexcast::aten
