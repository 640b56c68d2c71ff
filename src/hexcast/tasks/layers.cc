#include "hexcast/tasks/layers.h"

#include "hexcast/base/error.h"

namespace hexcast::tasks {

using namespace ir;

Op activation_named(const std::string& name) {
  if (name == "gelu" || name == "gelu_python") return Unary{&kGelu};
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") return Unary{&kGeluTanh};
  if (name == "tanh") return Unary{&kTanh};
  if (name == "sigmoid") return Unary{&kSigmoid};
  if (name != "relu") fail("hexcast lacks the activation {}", name);
  return Clamp{0, kInfinity};
}

Tensor centred_head(const Tensor& weights) {
  Tensor centred = weights.clone();
  const std::span<float> values = centred.mutable_values<float>();
  const size_t width = weights.shape()[1];
  std::vector<double> means(width);
  for (float* row = values.data(); row < values.data() + values.size(); row += width) {
    for (size_t i = 0; i < width; ++i) means[i] += row[i];
  }
  for (double& mean : means) mean /= static_cast<double>(weights.shape()[0]);
  for (float* row = values.data(); row < values.data() + values.size(); row += width) {
    for (size_t i = 0; i < width; ++i) row[i] -= static_cast<float>(means[i]);
  }
  return centred;
}

const Tensor& Layers::tensor(const std::string& name, const Shape& shape) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("the checkpoint lacks the tensor {}", name);
  const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || (wanted == -1 && size > 0); };
  if (!std::ranges::equal(found->second.shape(), shape, fits))
    fail("the tensor {} has the shape {}, but config.json implies {}", name, to_string(found->second.shape()),
         to_string(shape));
  return found->second;
}

Var Layers::named(Var x, const std::string& module) {
  builder_.set_name(x, replaced(module, ".", "_"));
  return x;
}

Var Layers::embedding(const std::string& module, Var ids, const Shape& table_shape) {
  enter(module, "embedding.default");
  return named(gather(weight(module + ".weight", table_shape), 0, ids), module);
}

Var Layers::linear(const std::string& module, Var x, int64_t outputs) {
  enter(module, "linear.default");
  const Var weights = weight(module + ".weight", {outputs, x.size(-1)});
  std::optional<Var> bias;
  if (tensors_.contains(module + ".bias")) bias = weight(module + ".bias", {weights.size(0)});
  return named(ir::linear(x, weights, bias), module);
}

Var Layers::layer_norm(const std::string& module, Var x, double epsilon) {
  enter(module, "layer_norm.default");
  const Vars inputs = {x, weight(module + ".weight", {x.size(-1)}), weight(module + ".bias", {x.size(-1)})};
  return named(builder_.add(LayerNorm{epsilon}, inputs), module);
}

Var Layers::rms_norm(const std::string& module, Var x, double epsilon) {
  enter(module, "rms_norm.default");
  return named(builder_.add(RmsNorm{epsilon}, {x, weight(module + ".weight", {x.size(-1)})}), module);
}

Var Layers::add_branch(const std::string& module, Var hidden, Var branch) {
  enter(module, "add.Tensor");
  return hidden + branch;
}

Var Layers::split_heads(Var x, int64_t heads) {
  if (heads < 1 || x.size(-1) % heads != 0) fail("a width of {} cannot have {} attention heads", x.size(-1), heads);
  return swap_axes(reshape(x, {1, x.size(1), heads, -1}), 1, 2);
}

Var Layers::attention(const std::string& module, Var queries, Var keys, Var values, const Vars& biases,
                      std::optional<double> scale) {
  enter(module, "scaled_dot_product_attention.default");
  Var scores = matmul(queries * scale.value_or(1 / std::sqrt(static_cast<double>(queries.size(-1)))), keys);
  for (const Var bias : biases) scores = scores + bias;
  const Var attended = matmul(builder_.add(Softmax{}, {scores}), values);
  return named(merge_axes(swap_axes(attended, 1, 2), 2, 4), module);
}

Var Layers::mask_bias(Var mask) {
  const Var zero = full(mask.builder(), DType::F32, {}, 0);
  const Var is_seen = apply(kGreater, with_rank(mask, 4), 0);
  return where(is_seen, zero, scalar_like(zero, std::numeric_limits<float>::lowest()));
}

}  // namespace hexcast::tasks
