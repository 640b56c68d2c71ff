#pragma once

#include "hexcast/ir/compose.h"
#include "hexcast/llm/weights.h"

namespace hexcast::llm {

/// Adds the layers of a decoder to a graph. It gives each node its module, and a name that is the same in all graphs.
class Layers {
 public:
  Layers(const Config& config, const Weights& weights, int64_t tokens)
      : config_(config), weights_(weights), tokens_(tokens) {}

  const Config& config() const { return config_; }
  int64_t tokens() const { return tokens_; }
  ir::Builder& builder() { return builder_; }

  /// The roles and modules that follow are those of this block, or of none.
  void enter_block(std::optional<size_t> layer) { layer_ = layer; }
  const Config::Block& block() const { return config_.blocks[layer_.value()]; }
  /// `module` is a path within the block. `op` is an ATen name.
  void enter(const std::string& module, std::string_view op);
  /// The nodes that follow run there. One in fp16 or on the CPU needs a name only if it reads a weight.
  void place(ir::Unit placement);

  ir::Var named(ir::Var x, const std::string& name);

  /// Looks a constant up without adding it. Only a bias may be absent.
  std::optional<ir::Value> find(Role role, bool is_bias = false) const;
  ir::Var weight(Role role);
  /// The weight in another shape of as many elements, or its first rows.
  ir::Var weight(Role role, const Shape& shape);

  ir::Var norm(Role role, ir::Var x);
  /// An RMSNorm that has one gain for all elements.
  ir::Var plain_norm(ir::Var x, double epsilon, double gain);
  ir::Var project(Role role, ir::Var x);
  ir::Var scaled(ir::Var x, double factor);
  /// Applies the MLP's activation function. The names of its tensors begin with `prefix`.
  ir::Var activated(ir::Var x, const std::string& prefix = "");
  /// Finishes a soft cap. The weights have divided x by the cap already.
  ir::Var capped(ir::Var x, double cap);

 private:
  WeightId id_of(Role role, bool is_bias) const { return {role, layer_.value_or(0), is_bias}; }
  ir::Var add_layer(Role role, std::string_view op_name, ir::Op op, const ir::Vars& inputs);

  const Config& config_;
  const Weights& weights_;
  int64_t tokens_;
  ir::Builder builder_;
  std::optional<size_t> layer_;
  ir::Unit placement_ = ir::Unit::Any;
};

/// Returns the name of a block's tensor, such as its "scores", "masked" scores, "mixed" values or "output".
std::string tensor_name(size_t layer, std::string_view part);
/// Returns the `part` of that name for the output of the layer with this role.
std::string output_name(const Config& config, Role role);

}  // namespace hexcast::llm
