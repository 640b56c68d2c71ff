#pragma once

#include <deque>

#include "hexcast/ir/graph.h"

namespace hexcast::ir {

class Builder;
class Var;
using Vars = std::vector<Var>;

/// A value of a graph that is being built.
class Var {
 public:
  Var(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  const Value& value() const;
  DType dtype() const { return value().type.dtype; }
  const Shape& shape() const { return value().type.shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// A negative axis counts from the end.
  int64_t size(int64_t axis) const;
  const std::optional<Encoding>& encoding() const { return value().type.encoding; }
  bool is_constant() const { return value().data.has_value(); }
  bool depends_on_input() const;

  /// Returns the node that made this value, or null for an input or a constant.
  const Node* producer() const;
  /// Returns the op that made this value if it is a T, and null otherwise.
  template <class T>
  const T* made_by() const {
    return producer() != nullptr ? producer()->as<T>() : nullptr;
  }
  bool is_made_by(const UnaryFunction& function) const;
  bool is_made_by(const BinaryFunction& function) const;
  /// The value of a constant with one element.
  std::optional<double> scalar() const;
  /// An input of the node that made this value.
  Var operand(size_t index) const { return {*builder_, producer()->inputs.at(index)}; }

  Vars operands() const;

  bool operator==(const Var&) const = default;

 private:
  Builder* builder_;
  ValueId id_;
};

class Builder {
 public:
  Var input(std::string name, Type type);
  Var constant(Tensor data, std::string name = "");
  /// Adds a constant of these real values, quantized to the encoding if there is one.
  Var constant(const Tensor& reals, const std::optional<Encoding>& encoding, std::string name);
  /// Adds a constant. It also adds any other value, which the caller must then define itself.
  Var add_value(Value value);

  /// Checks the inputs and gives the outputs their types. The output of an op that only moves values takes the
  /// encoding of its first input.
  Vars add_node(Op op, const Vars& inputs);
  Var add(Op op, const Vars& inputs) { return add_node(std::move(op), inputs).front(); }

  /// These three apply to the nodes that are added from now on.
  void set_origin(std::shared_ptr<const Origin> origin, Unit placement = Unit::Any) {
    origin_ = std::move(origin);
    placement_ = placement;
  }
  const std::shared_ptr<const Origin>& origin() const { return origin_; }
  void set_placement(Unit placement) { placement_ = placement; }
  void inherit_from(const Node& node) { set_origin(node.origin, node.placement); }

  void set_name(Var var, std::string name) { values_[var.id()].name = std::move(name); }
  void set_encoding(Var var, std::optional<Encoding> encoding);

  /// Values that are added later have this id or a higher one.
  ValueId next_id() const { return values_.size(); }

  /// Drops the nodes and values that the outputs do not need, and gives every value a unique name.
  Graph finish(const Vars& outputs, Tensors initial_state = {}) &&;
  Graph finish(const Vars& outputs, Tensors initial_state = {}) const& {
    return Builder(*this).finish(outputs, std::move(initial_state));
  }

 private:
  friend class Var;

  // These are deques, so that a reference to a shape or a node stays valid while the graph grows.
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::vector<const Node*> producers_;
  std::vector<bool> depends_on_input_;
  std::vector<ValueId> inputs_;
  std::shared_ptr<const Origin> origin_ = std::make_shared<Origin>();
  Unit placement_ = Unit::Any;
};

/// Converts an axis that may count from the end to a non-negative one. As in PyTorch, a scalar has the axes 0 and -1.
int64_t resolve_axis(int64_t axis, int64_t rank);

}  // namespace hexcast::ir
