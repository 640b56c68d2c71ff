#pragma once

#include <set>

#include "hexcast/formats/onnx/model.h"
#include "hexcast/ir/graph.h"

namespace hexcast::emit {

/// The opset of the nodes that OnnxSpeller writes.
inline constexpr int64_t kOnnxOpset = 21;

/// Writes IR nodes as standard ONNX ops, in the dtypes that ONNX Runtime's CPU kernels have.
class OnnxSpeller {
 public:
  /// `names` has a unique name for each value of the graph. The names of new tensors avoid those and the `reserved`.
  OnnxSpeller(const ir::Graph& graph, const std::vector<std::string>& names, const std::vector<std::string>& reserved,
              onnx::Graph& result);

  void spell(const ir::Node& node);
  /// The name of a value. A constant becomes an initializer when it is first asked for.
  const std::string& tensor(ir::ValueId id);

  using Names = std::vector<std::string>;
  using Attributes = std::vector<onnx::Attribute>;
  /// These two return the name of a new tensor.
  std::string add(std::string op_type, Names inputs, Attributes attributes = {});
  std::string constant(const Tensor& data);

 private:
  std::string fresh_name();
  std::string cast(const std::string& tensor, DType from, DType to);

  const ir::Graph& graph_;
  const Names& names_;
  onnx::Graph& result_;
  std::set<std::string> taken_;
  std::set<ir::ValueId> written_constants_;
  std::string stem_;
};

}  // namespace hexcast::emit
