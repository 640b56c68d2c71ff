#pragma once

#include <set>

#include "hexcast/aten/direct_calls.h"
#include "hexcast/formats/onnx/model.h"
#include "hexcast/onnx/value.h"

namespace hexcast::onnx {

/// What a call can ask of the import that it is part of.
class Scope {
 public:
  virtual ~Scope() = default;
  virtual aten::DirectCalls& aten() = 0;
  /// Converts a branch or a loop's body, which sees the names of this scope.
  virtual std::vector<Value> run_subgraph(const Graph& graph, const std::vector<Value>& inputs) = 0;
  /// The op types of the nodes that read a value. A graph's output has a reader with the empty name.
  virtual const std::vector<std::string>& readers_of(const std::string& name) = 0;
  /// Whether a dynamic quantization of activations is to be left out, as calibration takes its place.
  virtual bool drops_dynamic_rounding() const = 0;
  /// The program that wrote the model, such as "pytorch".
  virtual const std::string& producer() const = 0;
  virtual Var add_constant(const Constant& constant) = 0;
  /// Returns the tensor that a value has, if it depends on no input.
  virtual std::optional<Tensor> evaluate(Var value) = 0;
};

/// One node, with its inputs by position and its attributes by name. Each getter marks what it reads, so that an input
/// or an attribute that hexcast does not know is refused, and not ignored.
class Call {
 public:
  /// An input that is left out is empty.
  Call(const Node& node, std::vector<std::optional<Value>> inputs, int64_t opset, Scope& scope);

  const Node& node() const { return node_; }
  const std::string& op_type() const { return node_.op_type; }
  int64_t opset() const { return opset_; }
  Scope& scope() const { return scope_; }
  ir::Builder& builder() const { return scope_.aten().builder(); }
  Var aten(const std::string& target, const std::vector<aten::DirectCalls::Named>& arguments) const {
    return scope_.aten().call(target, arguments).at(0);
  }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t position) const { return position < inputs_.size() && inputs_[position].has_value(); }
  /// Whether the input is there, and has elements.
  bool has_filled_input(size_t position);
  const Value& value(size_t position);
  Var input(size_t position);
  /// Fails unless the input has this rank.
  Var input(size_t position, int64_t rank);
  Var floats(size_t position) { return cast(input(position), DType::F32); }
  std::optional<Var> maybe_input(size_t position);
  Vars all_inputs();
  Vars sequence(size_t position);

  /// These fail if the input depends on the model's inputs.
  Tensor fixed(size_t position);
  Ints fixed_integers(size_t position) { return fixed(position).to_vector<int64_t>(); }
  int64_t fixed_integer(size_t position) { return only_element(position).to_vector<int64_t>()[0]; }
  double fixed_real(size_t position) { return only_element(position).to_vector<double>()[0]; }

  bool has(std::string_view name) const;
  const Attribute& attribute(std::string_view name, Attribute::Kind kind);
  int64_t integer(std::string_view name) { return attribute(name, Attribute::Kind::Int).integers.at(0); }
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  /// Reads a count or a size, which must be from 1 to the largest int32.
  int64_t positive(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, double fallback);
  Ints integers(std::string_view name, const Ints& fallback = {});
  std::vector<float> reals(std::string_view name);
  std::string text(std::string_view name, std::string_view fallback = "");
  /// Reads a text that must be one of the choices. The first choice is the default.
  std::string choice(std::string_view name, const std::vector<std::string>& choices);
  /// Reads the attribute "axis" of the first input, and resolves a negative one.
  int64_t axis(int64_t fallback) { return ir::resolve_axis(integer("axis", fallback), input(0).rank()); }
  /// Reads a list that older opsets have as an attribute, and newer ones as an input.
  Ints list(std::string_view name, size_t position);

  /// Marks attributes or an input as read. Use them for what cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);
  void ignore_input(size_t position) { read_inputs_.insert(position); }
  void check_all_read() const;

  bool wants_output(size_t position) const {
    return position < node_.outputs.size() && !node_.outputs[position].empty();
  }
  /// Sets ONNX's type of the first result, where neither its dtype nor an input's type tells it.
  void set_result_type(ElementType type) { result_type_ = type; }
  Value result(size_t position, Var tensor) const;

 private:
  Tensor only_element(size_t position);

  const Node& node_;
  std::vector<std::optional<Value>> inputs_;
  int64_t opset_;
  Scope& scope_;
  std::set<size_t> read_inputs_;
  std::set<std::string, std::less<>> read_attributes_;
  ElementType result_type_ = ElementType::Undefined;
};

/// The dtype in which the IR computes with a type.
inline DType working_dtype(ElementType type) { return aten::working_type(dtype_for(type)); }

}  // namespace hexcast::onnx
