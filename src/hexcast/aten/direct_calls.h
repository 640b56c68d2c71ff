#pragma once

#include <variant>

#include "hexcast/aten/call.h"

namespace hexcast::aten {

/// Calls the converters of ATen's operators on values of a graph. Another front end thereby makes the same nodes as
/// a .pt2 does.
class DirectCalls : public Scope {
 public:
  struct Named {
    std::string name;
    std::variant<Var, Vars, int64_t, double, Ints, std::string> value;
  };

  explicit DirectCalls(ir::Builder& builder) : builder_(builder) {}

  /// The operator is named as in "aten.group_norm". Its result has the dtype of the first tensor among the arguments.
  Vars call(const std::string& target, const std::vector<Named>& arguments);

  ir::Builder& builder() override { return builder_; }
  Var tensor(const std::string& name) override { return tensors_.at(std::stoul(name)); }
  void write(const std::string& name, Var value) override { tensors_.at(std::stoul(name)) = value; }
  const torch::Argument& symbol(const std::string& name) override;
  const torch::TensorMeta& meta(const std::string& name) override;

 private:
  torch::Argument argument_for(Var tensor);

  ir::Builder& builder_;
  /// The tensors of the current call. Each is named by its position.
  Vars tensors_;
  std::map<std::string, torch::TensorMeta> metas_;
};

}  // namespace hexcast::aten
