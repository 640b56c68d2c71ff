#pragma once

#include "hexcast/aten/aliasing.h"
#include "hexcast/aten/import.h"
#include "hexcast/aten/operators.h"

namespace hexcast::aten {

/// A node that could not be converted. New graph inputs stand in for its results, so that import can go on.
struct Failure {
  NodeNote blocker;
  size_t stand_in_count = 0;
  /// True for a failed write, since nothing can tell whether its effect is needed.
  bool always_matters = false;
};

/// Converts the nodes of one PyTorch graph to IR. The body of a higher-order operator gets an interpreter of its own.
class Interpreter : public Scope {
 public:
  Interpreter(const torch::Graph& graph, ir::Builder& builder, std::vector<Failure>& failures)
      : graph_(graph), builder_(builder), failures_(failures) {}

  void define(const std::string& name, Var value) { variables_[name] = std::make_shared<Variable>(value); }
  /// A tensor subclass is defined by its inner tensors alone.
  void define_inner(const std::string& subclass, const std::string& attribute, Var value) {
    define(inner_name(subclass, attribute), value);
  }
  void run();

  ir::Builder& builder() override { return builder_; }
  Var tensor(const std::string& name) override { return variable(name)->read(); }
  void write(const std::string& name, Var value) override { variable(name)->write(value); }
  const torch::Argument& symbol(const std::string& name) override;
  const torch::TensorMeta& meta(const std::string& name) override;

 private:
  using Variables = std::vector<std::shared_ptr<Variable>>;

  static std::string inner_name(const std::string& subclass, const std::string& attribute) {
    return format("{}/{}", subclass, attribute);
  }

  std::shared_ptr<Variable> variable(const std::string& name);
  /// Binds `name` to the tensor or tensor subclass that `owner` knows as `source`. The owner may be this interpreter.
  void share(const std::string& name, Interpreter& owner, const std::string& source);
  bool is_complex(const torch::Argument& argument);
  void run_node(const torch::Node& node);
  bool run_on_sizes(const torch::Node& node, Call& call);
  bool run_complex_view(const torch::Node& node, Call& call);
  void run_by_parts(const torch::Node& node);
  void run_operator(const torch::Node& node, Call& call, const Operator* op);
  void bind_result(const std::string& name, Var value, const std::string& base, const Call& call, Aliases aliases);
  void join_parts(const std::string& name);
  void record_failure(const torch::Node& node, NodeNote blocker);

  // Higher-order operators, in control_flow.cc.
  bool run_control_flow(const torch::Node& node, const std::string& name);
  /// The body takes the values first, and then the operands.
  Variables run_body(const torch::Argument& body, const Vars& values, const std::vector<torch::Argument>& operands);
  Vars evaluate_body(const torch::Argument& body, const Vars& values, const std::vector<torch::Argument>& operands);
  Vars tensors(const torch::Argument& list);
  void define_results(const torch::Node& node, const Vars& results);
  void run_region(const torch::Node& node);
  void run_cond(const torch::Node& node);
  void run_while_loop(const torch::Node& node);
  void run_scan(const torch::Node& node, bool has_carry);

  const torch::Graph& graph_;
  ir::Builder& builder_;
  std::vector<Failure>& failures_;
  /// The origin of the node that is being converted.
  std::shared_ptr<const ir::Origin> origin_;
  std::map<std::string, std::shared_ptr<Variable>> variables_;
  std::map<std::string, torch::Argument> symbols_;
  std::map<std::string, torch::TensorMeta> part_metas_;
};

/// Returns the arguments with each list replaced by its items.
std::vector<torch::Argument> flat_arguments(const std::vector<torch::Argument>& arguments);
std::vector<torch::Argument> arguments_from(const torch::Node& node, size_t first);

}  // namespace hexcast::aten
