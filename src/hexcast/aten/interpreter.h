#pragma once

#include "hexcast/aten/aliasing.h"
#include "hexcast/aten/import.h"
#include "hexcast/aten/operators.h"

namespace hexcast::aten {

/// A node that could not be converted. New graph inputs stand in for its results, so that import can go on.
struct Failure {
  NodeNote blocker;
  size_t stand_in_count = 0;
  /// Nothing can tell whether the effect of a write is needed.
  bool always_matters = false;
};

/// Turns the nodes of one PyTorch graph into IR. The body of a higher-order operator gets an interpreter of its own.
class Interpreter : public Scope {
 public:
  Interpreter(const torch::Graph& graph, ir::Builder& builder, std::vector<Failure>& failures)
      : graph_(graph), builder_(builder), failures_(failures) {}

  void define(const std::string& name, Var value) { variables_[name] = std::make_shared<Variable>(value); }
  void run();

  ir::Builder& builder() override { return builder_; }
  Var tensor(const std::string& name) override { return variable(name)->read(); }
  const torch::Argument& symbol(const std::string& name) override;
  const torch::TensorMeta& meta(const std::string& name) override;

 private:
  const std::shared_ptr<Variable>& variable(const std::string& name);
  void run_node(const torch::Node& node);
  bool run_on_sizes(const torch::Node& node, Call& call);
  void run_operator(const torch::Node& node, Call& call);
  void bind_result(const torch::Argument& output, Var value, Call& call, Aliases aliases);
  std::vector<std::shared_ptr<Variable>> run_body(const torch::Graph& body,
                                                  const std::vector<torch::Argument>& operands);
  void run_region(const torch::Node& node);
  void run_cond(const torch::Node& node);
  void record_failure(const torch::Node& node, NodeNote blocker);

  const torch::Graph& graph_;
  ir::Builder& builder_;
  std::vector<Failure>& failures_;
  std::map<std::string, std::shared_ptr<Variable>> variables_;
  std::map<std::string, torch::Argument> symbols_;
};

}  // namespace hexcast::aten
