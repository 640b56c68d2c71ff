#pragma once

#include "hexcast/formats/weights/safetensors.h"
#include "hexcast/ir/compose.h"

namespace hexcast::tasks {

/// Returns the activation that transformers knows by this name. Fails on one that hexcast lacks.
ir::Op activation_named(const std::string& name);

/// Subtracts the mean row from an LM head's weights, which changes no probability. Without that, all logits rise and
/// fall together by so much that they leave their quantized range, and then tie.
Tensor centred_head(const Tensor& weights);

/// Builds a transformer's usual layers from a checkpoint's float32 tensors. A module is named as in transformers.
class Layers {
 public:
  /// The tensors must outlive this.
  explicit Layers(const formats::NamedTensors& tensors) : tensors_(tensors) {}

  ir::Builder& builder() { return builder_; }
  /// The nodes that follow belong to this module. `op` is an ATen name such as "add.Tensor".
  void enter(const std::string& module, std::string_view op) { builder_.set_origin(ir::origin_in_module(module, op)); }

  ir::Var input(const std::string& name, DType dtype, const Shape& shape) {
    return builder_.input(name, {dtype, shape});
  }

  /// Fails unless the checkpoint has the tensor in this shape, where -1 stands for any size.
  const Tensor& tensor(const std::string& name, const Shape& shape) const;
  ir::Var weight(const std::string& name, const Shape& shape) { return builder_.constant(tensor(name, shape), name); }

  /// Takes ids [1, tokens] to [1, tokens, width].
  ir::Var embedding(const std::string& module, ir::Var ids, const Shape& table_shape);
  /// The bias may be absent. With -1 outputs, the weights tell their number.
  ir::Var linear(const std::string& module, ir::Var x, int64_t outputs = -1);
  ir::Var layer_norm(const std::string& module, ir::Var x, double epsilon);
  ir::Var rms_norm(const std::string& module, ir::Var x, double epsilon);
  /// Adds a branch's result to the residual stream.
  ir::Var add_branch(const std::string& module, ir::Var hidden, ir::Var branch);

  /// Takes [1, tokens, width] to [1, heads, tokens, head size].
  static ir::Var split_heads(ir::Var x, int64_t heads);
  /// The keys are transposed already, and each of the `biases` is added to the scores. Their scale is by default one
  /// over the root of the head size. Returns [1, tokens, width].
  ir::Var attention(const std::string& module, ir::Var queries, ir::Var keys, ir::Var values, const ir::Vars& biases,
                    std::optional<double> scale = std::nullopt);
  /// Takes a mask of integers [1, tokens], with 0 for what must not be seen, to a bias for attention's scores.
  static ir::Var mask_bias(ir::Var mask);

 private:
  ir::Var named(ir::Var x, const std::string& module);

  const formats::NamedTensors& tensors_;
  ir::Builder builder_;
};

}  // namespace hexcast::tasks
