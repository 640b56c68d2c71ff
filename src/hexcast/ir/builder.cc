#include "hexcast/ir/builder.h"

#include <memory_resource>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "hexcast/base/error.h"

namespace hexcast::ir {
namespace {

void make_names_unique(Graph& graph) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<std::string_view> taken(graph.values.size(), &memory);
  std::vector<ValueId> unnamed;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const std::string& name = graph.values[id].name;
    if (name.empty() || !taken.insert(name).second) unnamed.push_back(id);
  }
  if (unnamed.empty()) return;
  const Uses uses(graph);
  std::unordered_map<std::string, int> counters;
  for (const ValueId id : unnamed) {
    std::string& name = graph.values[id].name;
    const Node* producer = uses.producer(id);
    std::string stem = name;
    if (stem.empty()) stem = producer != nullptr ? name_of(producer->op) : "constant";
    do {
      name = format("{}_{}", stem, ++counters[stem]);
    } while (!taken.insert(name).second);
  }
}

}  // namespace

const Value& Var::value() const { return builder_->values_[id_]; }

int64_t Var::size(int64_t axis) const { return rank() == 0 ? 1 : shape()[resolve_axis(axis, rank())]; }

bool Var::depends_on_input() const { return builder_->depends_on_input_[id_]; }

const Node* Var::producer() const { return builder_->producers_[id_]; }

bool Var::is_made_by(const UnaryFunction& function) const {
  return producer() != nullptr && producer()->applies(function);
}

bool Var::is_made_by(const BinaryFunction& function) const {
  return producer() != nullptr && producer()->applies(function);
}

std::optional<double> Var::scalar() const {
  if (!is_constant() || value().data->size() != 1) return std::nullopt;
  return value().reals().to_vector<double>().front();
}

Vars Var::operands() const {
  Vars vars;
  for (const ValueId id : producer()->inputs) vars.emplace_back(*builder_, id);
  return vars;
}

Var Builder::input(std::string name, Type type) {
  const Var var = add_value({std::move(name), std::move(type)});
  inputs_.push_back(var.id());
  return var;
}

Var Builder::constant(Tensor data, std::string name) {
  Type type = {data.dtype(), data.shape()};
  return add_value({std::move(name), std::move(type), std::move(data)});
}

Var Builder::constant(const Tensor& reals, const std::optional<Encoding>& encoding, std::string name) {
  return add_value(
      {std::move(name), {reals.dtype(), reals.shape(), encoding}, encoding ? quantize(reals, *encoding) : reals});
}

Var Builder::add_value(Value value) {
  depends_on_input_.push_back(!value.data);
  values_.push_back(std::move(value));
  producers_.push_back(nullptr);
  return {*this, values_.size() - 1};
}

Vars Builder::add_node(Op op, const Vars& inputs) {
  Types input_types;
  std::vector<ValueId> input_ids;
  for (const Var input : inputs) {
    input_types.push_back({input.dtype(), input.shape()});
    input_ids.push_back(input.id());
  }
  Types types = infer(op, input_types);
  const std::optional<Encoding>& source = inputs.front().encoding();
  if (flow_of(op) == Flow::Moves && source && !source->axis) types.front().encoding = source;

  Node& node = nodes_.emplace_back(Node{std::move(op), std::move(input_ids), {}, origin_, placement_});
  Vars outputs;
  for (Type& type : types) {
    outputs.push_back(add_value({"", std::move(type)}));
    node.outputs.push_back(outputs.back().id());
    producers_.back() = &node;
    depends_on_input_.back() = std::ranges::any_of(inputs, &Var::depends_on_input);
  }
  return outputs;
}

void Builder::set_encoding(Var var, std::optional<Encoding> encoding) {
  values_[var.id()].type.encoding = std::move(encoding);
}

Graph Builder::finish(const Vars& outputs, Tensors initial_state) && {
  std::vector<bool> needed(values_.size());
  for (const Var output : outputs) needed[output.id()] = true;
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
  };
  for (const Node& node : std::views::reverse(nodes_)) {
    if (!is_needed(node)) continue;
    for (const ValueId id : node.inputs) needed[id] = true;
  }

  Graph graph;
  graph.values.reserve(values_.size());
  graph.nodes.reserve(nodes_.size());
  std::vector<std::optional<ValueId>> new_ids(values_.size());
  const auto keep = [&](ValueId id) {
    if (!new_ids[id]) {
      new_ids[id] = graph.values.size();
      graph.values.push_back(std::move(values_[id]));
    }
    return *new_ids[id];
  };
  for (const ValueId id : inputs_) graph.inputs.push_back(keep(id));
  for (Node& node : nodes_) {
    if (!is_needed(node)) continue;
    Node& kept = graph.nodes.emplace_back(std::move(node));
    for (ValueId& id : kept.inputs) id = keep(id);
    for (ValueId& id : kept.outputs) id = keep(id);
  }
  for (const Var output : outputs) graph.outputs.push_back(keep(output.id()));
  graph.initial_state = std::move(initial_state);
  make_names_unique(graph);
  return graph;
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  const int64_t axes = std::max<int64_t>(rank, 1);
  if (axis < -axes || axis >= axes) fail("a tensor of rank {} has no axis {}", rank, axis);
  return axis < 0 ? axis + axes : axis;
}

}  // namespace hexcast::ir
