#include "hexcast/onnx/call.h"

namespace hexcast::onnx {

using Kind = Attribute::Kind;

Call::Call(const Node& node, std::vector<std::optional<Value>> inputs, int64_t opset, Scope& scope)
    : node_(node), inputs_(std::move(inputs)), opset_(opset), scope_(scope) {}

bool Call::has_filled_input(size_t position) {
  return has_input(position) && element_count(input(position).shape()) > 0;
}

const Value& Call::value(size_t position) {
  if (!has_input(position)) fail("lacks its input {}", position);
  read_inputs_.insert(position);
  return *inputs_[position];
}

Var Call::input(size_t position) {
  const Value& given = value(position);
  if (given.is_sequence) fail("needs a tensor, but {} is a sequence", node_.inputs[position]);
  return given.items.at(0);
}

Var Call::input(size_t position, int64_t rank) {
  const Var x = input(position);
  if (x.rank() != rank)
    fail("needs {} of rank {}, but it has the shape {}", node_.inputs[position], rank, to_string(x.shape()));
  return x;
}

std::optional<Var> Call::maybe_input(size_t position) {
  return has_input(position) ? std::optional(input(position)) : std::nullopt;
}

Vars Call::all_inputs() {
  Vars all = {input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

Vars Call::sequence(size_t position) {
  const Value& given = value(position);
  if (!given.is_sequence) fail("needs a sequence, but {} is a tensor", node_.inputs[position]);
  return given.items;
}

Tensor Call::fixed(size_t position) {
  const std::optional<Tensor> tensor = scope_.evaluate(input(position));
  if (!tensor) fail("its input {} depends on the data, but the NPU needs it fixed", node_.inputs[position]);
  return *tensor;
}

Tensor Call::only_element(size_t position) {
  Tensor tensor = fixed(position);
  if (tensor.size() != 1) fail("needs one number in {}, but it has {}", node_.inputs[position], tensor.size());
  return tensor;
}

bool Call::has(std::string_view name) const { return std::ranges::count(node_.attributes, name, &Attribute::name) > 0; }

const Attribute& Call::attribute(std::string_view name, Kind kind) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) fail("lacks its attribute {}", name);
  if (found->kind != kind) fail("its attribute {} is of the wrong kind", name);
  read_attributes_.emplace(name);
  return *found;
}

int64_t Call::positive(std::string_view name, std::optional<int64_t> fallback) {
  const int64_t number = fallback && !has(name) ? *fallback : integer(name);
  if (number < 1 || number > INT32_MAX) fail("its attribute {} is {}, but must be a positive size", name, number);
  return number;
}

double Call::real(std::string_view name, double fallback) {
  return has(name) ? attribute(name, Kind::Float).reals.at(0) : fallback;
}

Ints Call::integers(std::string_view name, const Ints& fallback) {
  return has(name) ? attribute(name, Kind::Ints).integers : fallback;
}

std::vector<float> Call::reals(std::string_view name) {
  return has(name) ? attribute(name, Kind::Floats).reals : std::vector<float>();
}

std::string Call::text(std::string_view name, std::string_view fallback) {
  return has(name) ? attribute(name, Kind::Text).texts.at(0) : std::string(fallback);
}

std::string Call::choice(std::string_view name, const std::vector<std::string>& choices) {
  std::string chosen = text(name, choices.front());
  if (std::ranges::count(choices, chosen) == 0)
    fail("its attribute {} is {}, and hexcast knows only {}", name, chosen, join(choices, ", "));
  return chosen;
}

Ints Call::list(std::string_view name, size_t position) {
  return has_input(position) ? fixed_integers(position) : integers(name);
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read_attributes_.emplace(name);
}

void Call::check_all_read() const {
  for (const Attribute& each : node_.attributes) {
    if (!read_attributes_.contains(each.name)) fail("hexcast lacks this op with the attribute {}", each.name);
  }
  for (size_t position = 0; position < inputs_.size(); ++position) {
    if (has_input(position) && !read_inputs_.contains(position))
      fail("hexcast lacks this op with its input {}, which is {}", position, node_.inputs[position]);
  }
}

Value Call::result(size_t position, Var tensor) const {
  if (position == 0 && result_type_ != ElementType::Undefined) return {{tensor}, result_type_};
  for (const std::optional<Value>& given : inputs_) {
    if (given && !given->items.empty() && given->items[0].dtype() == tensor.dtype()) return {{tensor}, given->type};
  }
  return {{tensor}, element_type_of(tensor.dtype())};
}

}  // namespace hexcast::onnx
