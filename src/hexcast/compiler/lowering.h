#pragma once

#include <map>
#include <set>

#include "hexcast/compiler/output_views.h"
#include "hexcast/compiler/runtime_rules.h"
#include "hexcast/passes/npu_faults.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::compiler {

/// Builds one QNN graph from IR nodes. Inside it, int64 is int32, a scalar has rank 1, and a float is computed in fp16.
class Lowering {
 public:
  using TensorId = size_t;

  Lowering(const ir::Graph& graph, std::string name, const RuntimeRules& runtime, passes::Workarounds workarounds)
      : graph_(graph), uses_(graph), runtime_(runtime), workarounds_(workarounds), result_{std::move(name), {}, {}} {}

  /// Inputs and outputs must be added before all nodes. The binary keeps them in the order in which they were added.
  /// Each has the given name if the runtime keeps names.
  void add_input(ir::ValueId id, const std::string& name);
  void add_output(ir::ValueId id, const std::string& name, OutputBlock block);
  /// Throws an Error with the reason if the NPU cannot run the node.
  void lower(const ir::Node& node);
  qnn::Graph finish();

  size_t operation_count() const { return result_.operations.size(); }

  // The lowering of each op uses the members below.
  const ir::Graph& graph() const { return graph_; }
  const ir::Uses& uses() const { return uses_; }
  bool avoids(passes::Fault fault) const { return workarounds_.avoid(fault); }
  /// Whether the values are those of a graph input, however they were moved.
  bool comes_from_input(ir::ValueId id) const;
  TensorId tensor(ir::ValueId id);
  /// The shape of the value's tensor if that is the view of an output, or else null.
  const Shape* view_of(ir::ValueId id) const;
  /// Binds a value to a temporary tensor, which the last operation must have just written.
  void define(ir::ValueId id, TensorId result);
  /// Lets the value's later readers take another tensor with the same contents.
  void redirect(ir::ValueId id, TensorId tensor) { tensors_[id] = tensor; }
  /// Whether the tensor is the result of a ReluMinMax, possibly reshaped or transposed.
  bool is_clamped(TensorId tensor) const { return clamped_.contains(tensor); }
  TensorId constant(const ir::Value& value);

  TensorId temporary(const ir::Type& type);
  TensorId reshaped(TensorId tensor, const ir::Type& type);
  void add(std::string_view type, std::vector<TensorId> inputs, std::vector<TensorId> outputs,
           std::vector<qnn::Parameter> parameters = {});

 private:
  ir::Type as_graph_io(ir::Type type) const;
  TensorId add_tensor(const std::string& name, qnn::TensorSpec::Kind kind, const ir::Type& type);

  const ir::Graph& graph_;
  ir::Uses uses_;
  const RuntimeRules& runtime_;
  passes::Workarounds workarounds_;
  qnn::Graph result_;
  std::map<ir::ValueId, TensorId> tensors_;
  /// The outputs that are widened or flattened at the end.
  std::vector<std::pair<ir::ValueId, TensorId>> late_outputs_;
  std::map<ir::ValueId, Shape> views_;
  std::set<TensorId> clamped_;
  std::set<std::string> port_names_;
  std::string stem_ = "io";
};

// These are the only places that know the QNN form of each op.
void lower_op(Lowering& lowering, const ir::Node& node);
void lower_matmul_or_conv(Lowering& lowering, const ir::Node& node);
void lower_concat(Lowering& lowering, const ir::Concat& op, const ir::Node& node);
void lower_transpose(Lowering& lowering, const ir::Transpose& op, const ir::Node& node);
void lower_requantize(Lowering& lowering, const ir::Node& node);
void lower_pad(Lowering& lowering, const ir::Pad& op, const ir::Node& node);
void lower_gather(Lowering& lowering, const ir::Gather& op, const ir::Node& node);
void lower_cast(Lowering& lowering, const ir::Node& node);
void lower_unary(Lowering& lowering, const ir::Node& node);
void lower_binary(Lowering& lowering, const ir::Node& node);

/// Keeps Qualcomm's compiler from merging a lowered node with the next op, where it would do so wrongly.
void add_barrier_if_needed(Lowering& lowering, const ir::Node& node);

/// Splits blockwise weights into their 4-bit levels and each block's multiple. Other weights stay as they are.
void factor_into_blocks(qnn::TensorSpec& weights);

qnn::Parameter number_parameter(std::string name, int64_t value, qnn::DataType type = qnn::DataType::U32);
qnn::Parameter flag_parameter(std::string name, bool value);
qnn::Parameter real_parameter(std::string name, double value);
/// Makes a parameter that is a list, or a table with `columns` columns.
qnn::Parameter list_parameter(std::string name, const Ints& values, int64_t columns = 0,
                              qnn::DataType type = qnn::DataType::U32);
/// Makes the parameter "pad_amount", with a row for each axis.
qnn::Parameter padding_parameter(const Ints& before, const Ints& after);

}  // namespace hexcast::compiler
