#pragma once

#include <unordered_map>

#include "hexcast/onnx/constant_folder.h"
#include "hexcast/onnx/operators.h"

namespace hexcast::onnx {

/// What the graphs of one import share: the main one, its branches, and the bodies of its functions.
struct Import {
  explicit Import(const Model& model);

  std::string producer;
  std::map<std::string, const Function*> functions;
  ir::Builder builder;
  aten::DirectCalls aten{builder};
  ConstantFolder constants;
  /// The nodes that cannot be converted.
  NodeNotes blockers;
  bool drops_dynamic_rounding = false;
  /// Converts an EPContext node. Without it, such a node is refused.
  std::function<Results(Call&)> convert_context;
  size_t node_count = 0;
};

/// Converts the nodes of one graph, and knows what each of its names stands for.
class Interpreter : public Scope {
 public:
  Interpreter(Import& import, const Graph& graph, const Opsets& opsets);

  /// An empty value is unknown, as the result of a node that could not be converted is.
  void define(const std::string& name, std::optional<Value> value);
  /// Converts the nodes that the outputs need. An output is empty if it depends on an unknown value.
  std::vector<std::optional<Value>> run();
  std::optional<Value> find(const std::string& name);

  aten::DirectCalls& aten() override { return import_.aten; }
  const std::string& producer() const override { return import_.producer; }
  std::vector<Value> run_subgraph(const Graph& graph, const std::vector<Value>& inputs) override;
  const std::vector<std::string>& readers_of(const std::string& name) override { return readers_[name]; }
  bool drops_dynamic_rounding() const override { return import_.drops_dynamic_rounding; }
  Var add_constant(const Constant& constant) override { return import_.constants.add(import_.builder, constant, ""); }
  std::optional<Tensor> evaluate(Var value) override { return import_.constants.evaluate(value); }

 private:
  Interpreter(const Interpreter& caller, const Graph& graph, const Opsets& opsets);

  void run_node(const Node& node);
  std::vector<std::optional<Value>> convert(const Node& node);
  std::vector<std::optional<Value>> call_function(const Function& function, const Node& node);
  std::vector<std::optional<Value>> call_operator(const Node& node, const std::function<Results(Call&)>& converter);
  /// Returns the node with the values that the function's caller gave to its attributes.
  Node with_callers_attributes(Node node) const;
  Value settled(Value value, const std::string& name);

  Import& import_;
  const Graph& graph_;
  const Opsets& opsets_;
  /// The graph around a branch or a loop's body.
  Interpreter* outer_ = nullptr;
  int depth_ = 0;
  /// Within a function: the names of the calling nodes, and the attributes of the innermost one.
  std::string prefix_;
  std::vector<Attribute> attributes_;
  std::unordered_map<std::string, std::optional<Value>> values_;
  std::unordered_map<std::string, const Constant*> initializers_;
  std::unordered_map<std::string, std::vector<std::string>> readers_;
  std::shared_ptr<const ir::Origin> origin_;
};

}  // namespace hexcast::onnx
