#include "hexcast/aten/call.h"

#include "hexcast/aten/operators.h"
#include "hexcast/ir/reference.h"

namespace hexcast::aten {

using torch::Argument;
using Kind = Argument::Kind;

Call::Call(const torch::Node& node, Scope& scope) : node_(node), scope_(scope) {
  const std::vector<std::string> parts = split(node.target, '.');
  name_ = parts.size() < 2 ? node.target : parts[1];
  if (parts.size() > 2) overload_ = parts[2];
  if (parts[0] != "aten") name_ = format("{}.{}", parts[0], name_);

  if (name_.starts_with("__i") && name_.ends_with("__")) {
    is_in_place_ = true;
    name_.erase(2, 1);
  } else if (name_.ends_with('_') && !name_.ends_with("__")) {
    is_in_place_ = true;
    name_.pop_back();
  } else if (name_.ends_with("_copy") && find_operator(name_) == nullptr) {
    is_copy_ = true;
    name_.resize(name_.rfind('_'));
  }
  // The result's dtype comes from the archive, and the other arguments here only concern memory or the device.
  ignore({"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "cudnn_enabled"});
}

const Argument& Call::resolve(const Argument& argument) const {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): arguments live in the node.
  return argument.kind == Kind::Symbol ? scope_.symbol(argument.text) : argument;
}

const Argument* Call::find(std::string_view name) {
  read_.emplace(name);
  const auto found = std::ranges::find(node_.inputs, name, &torch::NamedArgument::name);
  return found == node_.inputs.end() || found->value.kind == Kind::None ? nullptr : &resolve(found->value);
}

const Argument& Call::get(std::string_view name) {
  const Argument* argument = find(name);
  if (argument == nullptr) fail("hexcast knows this operator only with an argument {}", name);
  return *argument;
}

std::string_view Call::first() const {
  return node_.inputs.empty() ? std::string_view("self") : node_.inputs.front().name;
}

bool Call::has_tensor(std::string_view name) {
  return has(name) && (operands_.contains(name) || get(name).kind == Kind::Tensor);
}

Var Call::tensor(std::string_view name) {
  const auto given = operands_.find(name);
  if (given == operands_.end()) return to_tensor(get(name));
  read_.emplace(name);
  return given->second.at(0);
}

Var Call::to_tensor(const Argument& argument) const {
  switch (argument.kind) {
    case Kind::Tensor: return scope_.tensor(argument.text);
    case Kind::Int: return builder().constant(Tensor::of({}, Ints{argument.integer}));
    case Kind::Bool: return full(builder(), DType::Bool, {}, static_cast<double>(argument.integer));
    case Kind::Float: return full(builder(), DType::F32, {}, argument.real);
    default: fail("an argument is neither a tensor nor a real number");
  }
}

Argument Call::to_number(const Argument& argument) const {
  if (argument.kind == Kind::Int || argument.kind == Kind::Bool || argument.kind == Kind::Float) return argument;
  const std::optional<Tensor> value = try_evaluate(to_tensor(argument));
  if (!value || value->size() != 1) {
    fail("an argument depends on the input's values, but the NPU needs it fixed; pass a constant, or use a mask");
  }
  if (is_float(value->dtype())) return Argument::of_float(value->to_vector<double>()[0]);
  return Argument::of_int(value->to_vector<int64_t>()[0]);
}

int64_t Call::to_integer(const Argument& argument) const {
  const Argument number = to_number(argument);
  if (number.kind == Kind::Float) fail("an argument is {}, but an integer is needed", number.real);
  return number.integer;
}

double Call::to_real(const Argument& argument) const {
  const Argument number = to_number(argument);
  return number.kind == Kind::Float ? number.real : static_cast<double>(number.integer);
}

std::optional<Var> Call::maybe_tensor(std::string_view name) {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

Vars Call::tensors(std::string_view name) {
  if (const auto given = operands_.find(name); has(name) && given != operands_.end()) return given->second;
  if (has_tensor(name)) return {tensor(name)};
  Vars vars;
  for (const Argument& item : get(name).items) vars.push_back(to_tensor(item));
  return vars;
}

std::vector<std::optional<Var>> Call::maybe_tensors(std::string_view name) {
  std::vector<std::optional<Var>> vars;
  for (const Argument& item : get(name).items) {
    vars.push_back(item.kind == Kind::None ? std::nullopt : std::optional(to_tensor(item)));
  }
  return vars;
}

std::string Call::text(std::string_view name, std::string_view fallback) {
  return has(name) ? get(name).text : std::string(fallback);
}

Ints Call::integers(std::string_view name) {
  if (!has(name)) return {};
  if (get(name).kind != Kind::List) return {integer(name)};
  Ints values;
  for (const Argument& item : get(name).items) values.push_back(to_integer(resolve(item)));
  return values;
}

Ints Call::integers(std::string_view name, int64_t count, const Ints& fallback) {
  Ints values = integers(name);
  if (values.empty()) values = fallback;
  if (values.size() == 1) values.assign(count, Ints::value_type{values[0]});
  if (std::ssize(values) != count) fail("{} needs {} numbers, but has {}", name, count, values.size());
  return values;
}

std::vector<double> Call::reals(std::string_view name) {
  if (!has(name)) return {};
  if (get(name).kind != Kind::List) return {real(name)};
  std::vector<double> values;
  for (const Argument& item : get(name).items) values.push_back(to_real(resolve(item)));
  return values;
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read_.emplace(name);
}

void Call::check_all_read() const {
  for (const torch::NamedArgument& input : node_.inputs) {
    if (input.value.kind != Kind::None && !read_.contains(input.name)) {
      fail("hexcast does not know this operator's argument {}; leave it out", input.name);
    }
  }
}

Var Call::convert_as(std::string_view name, Operands operands) {
  operands_ = std::move(operands);
  const Var result = find_operator(name)->convert(*this).outputs.at(0);
  operands_.clear();
  return result;
}

bool Call::is_complex(std::string_view name) {
  return has_tensor(name) ? meta(name).is_complex() : has(name) && get(name).kind == Kind::Complex;
}

Var Call::part(const Argument& argument, int64_t index) const {
  if (argument.kind == Kind::Complex) return to_tensor(argument.items.at(index));
  if (argument.kind == Kind::Tensor) return cast(scope_.tensor(part_name(argument.text, index)), DType::F32);
  return index == 0 ? cast(to_tensor(argument), DType::F32) : full(builder(), DType::F32, {}, 0);
}

DType Call::result_type() const {
  const Argument& result = node_.outputs.at(0);
  const torch::TensorMeta& meta = scope_.meta(result.kind == Kind::List ? result.items.at(0).text : result.text);
  if (!meta.dtype && !meta.is_complex())
    fail("returns a dtype that hexcast does not support; compute with float32 tensors");
  return working_type(meta.dtype.value_or(DType::F32));
}

}  // namespace hexcast::aten
