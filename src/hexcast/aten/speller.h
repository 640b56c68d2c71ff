#pragma once

#include "hexcast/formats/torch/program.h"
#include "hexcast/ir/graph.h"

namespace hexcast::aten {

/// Writes IR nodes as ATen calls. Each value keeps its name, and a quantized value passes through a quantize and a
/// dequantize node.
class Speller {
 public:
  explicit Speller(const ir::Graph& graph);

  /// Declares a value that none of the written nodes produces.
  torch::Argument add_input(ir::ValueId id);
  void spell(const ir::Node& node);
  /// The tensor that holds a value. A constant is added when it is first asked for.
  torch::Argument tensor(ir::ValueId id);

  /// The ATen graph so far. The caller must set its inputs and outputs.
  torch::Graph& result() { return result_; }
  const std::vector<std::pair<std::string, Tensor>>& constants() const { return constants_; }

  /// A tensor of the ATen graph, with its IR type.
  struct Term {
    torch::Argument name;
    ir::Type type;
  };

  /// Adds an ATen call, with the arguments in the order of its schema. The result is quantized if its type says so. The
  /// first result without a `suffix` takes the name of the node's value.
  Term call(std::string_view name, std::vector<torch::Argument> arguments, const ir::Type& type,
            std::string_view suffix = "");
  torch::Argument constant(const Tensor& data, const std::string& name);

 private:
  torch::Argument declare(const std::string& stem, DType dtype, const Shape& shape);
  void add_node(std::string_view name, std::vector<torch::Argument> arguments, std::vector<torch::Argument> outputs);
  torch::Argument through_encoding(torch::Argument value, const ir::Type& type, bool holds_integers);

  const ir::Graph& graph_;
  torch::Graph result_;
  std::vector<std::pair<std::string, Tensor>> constants_;
  std::vector<std::optional<torch::Argument>> tensors_;
  std::shared_ptr<const ir::Origin> origin_ = std::make_shared<ir::Origin>();
  ir::Unit placement_ = ir::Unit::Any;
  std::string stem_ = "result";
};

/// Adds the ATen calls for an op with one output. This is the only place that knows the ATen form of each op.
Speller::Term spell_op(Speller& speller, const ir::Op& op, const std::vector<Speller::Term>& inputs,
                       const ir::Type& output);

/// Whether a stock ExecuTorch runtime has the CPU kernels for a node.
bool has_cpu_kernels(const ir::Graph& graph, const ir::Node& node);

}  // namespace hexcast::aten
