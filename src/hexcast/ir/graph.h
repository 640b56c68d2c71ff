#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/ir/note.h"
#include "hexcast/ir/op.h"

namespace hexcast::ir {

/// Where in the user's model a node came from. The two stacks are kept as PyTorch writes them.
struct Origin {
  std::string op;            ///< "aten.conv2d.default", or ONNX's "Conv"
  std::string module;        ///< "layer1.0.conv1"; empty for the top module. In ONNX, the node's name.
  std::string module_stack;  ///< nn_module_stack
  std::string stack_trace;

  /// The factors by which the node's output channels differ from the user's model. Empty if they do not differ.
  std::vector<float> channel_scales = {};

  /// Returns the user's source line, such as "model.py:42", or an empty string.
  std::string source_line() const;
  NodeNote note(std::string reason) const { return {op, module, source_line(), std::move(reason)}; }
  std::string describe() const { return note("").place(); }
};

/// The origin of a node that a front end builds from a checkpoint. `op` is an ATen name such as "linear.default".
std::shared_ptr<const Origin> origin_in_module(const std::string& module, std::string_view op);

using ValueId = size_t;

struct Value {
  std::string name;  ///< Unique in its graph. Passes keep the name, so it identifies the same tensor in another graph.
  Type type;
  /// The data of a constant. A quantized constant holds its integers.
  std::optional<Tensor> data = std::nullopt;

  /// Returns a constant's real values, dequantized if need be.
  Tensor reals() const;
};

/// Where a node must run. `Any` leaves it on the NPU, with its neighbours' encodings.
enum class Unit : uint8_t { Any, Fp16, Cpu };

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::shared_ptr<const Origin> origin;
  Unit placement = Unit::Any;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }

  bool applies(const UnaryFunction& function) const { return op == Op(Unary{&function}); }
  bool applies(const BinaryFunction& function) const { return op == Op(Binary{&function}); }
  Traits traits() const { return traits_of(op); }
  /// Whether the node is a convolution or a matmul.
  bool is_matmul_or_conv() const { return as<Conv>() != nullptr || as<MatMul>() != nullptr; }
};

/// A functional graph with static shapes. Its nodes are in topological order.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// The last `initial_state.size()` inputs are buffers that change between calls. The same number of outputs, also the
  /// last ones, are the buffers' values for the next call.
  Tensors initial_state;

  const Type& type(ValueId id) const { return values[id].type; }
  Types types(const std::vector<ValueId>& ids) const;
  bool is_constant(ValueId id) const { return values[id].data.has_value(); }
  bool is_quantized() const;
  size_t user_input_count() const { return inputs.size() - initial_state.size(); }
  size_t user_output_count() const { return outputs.size() - initial_state.size(); }
};

/// The producer and the readers of each value of a graph.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// Returns null for an input or a constant.
  const Node* producer(ValueId id) const { return producers_[id]; }
  /// A node that reads a value twice is listed twice.
  const std::vector<const Node*>& readers(ValueId id) const { return readers_[id]; }
  bool is_output(ValueId id) const { return is_output_[id]; }
  /// Returns the only node that reads a value. Returns null if there are other readers, or if the value is an output.
  const Node* sole_reader(ValueId id) const;

 private:
  std::vector<const Node*> producers_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<bool> is_output_;
};

/// Returns the output-channel axis of the weights, if the node is a convolution or linear layer with constant weights.
std::optional<int64_t> weight_channel_axis(const Graph& graph, const Node& node);

bool is_linear_layer(const Graph& graph, const Node& node);

/// Fails unless every value is defined before its use, has a unique name, and has the type that its op infers.
void verify(const Graph& graph);

/// Prints one line for each node, for people and tests to read.
std::string to_string(const Graph& graph);

}  // namespace hexcast::ir
