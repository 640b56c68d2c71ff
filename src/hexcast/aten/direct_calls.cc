#include "hexcast/aten/direct_calls.h"

#include "hexcast/aten/operators.h"
#include "hexcast/base/overloaded.h"

namespace hexcast::aten {

using torch::Argument;

Argument DirectCalls::argument_for(Var tensor) {
  tensors_.push_back(tensor);
  return Argument::tensor(std::to_string(tensors_.size() - 1));
}

Vars DirectCalls::call(const std::string& target, const std::vector<Named>& arguments) {
  tensors_.clear();
  const auto list_for = [&](const Vars& tensors) {
    Argument list = Argument::list({});
    for (const Var tensor : tensors) list.items.push_back(argument_for(tensor));
    return list;
  };
  const Overloaded convert = {[&](Var tensor) { return argument_for(tensor); },
                              list_for,
                              [](int64_t number) { return Argument::of_int(number); },
                              [](double number) { return Argument::of_float(number); },
                              [](const Ints& numbers) { return Argument::of_ints(numbers); },
                              [](const std::string& text) { return Argument::of_string(text); }};
  torch::Node node = {target, {}, {Argument::tensor("0")}};
  for (const auto& [name, value] : arguments) node.inputs.push_back({name, std::visit(convert, value)});
  Call call(node, *this);
  return find_operator(call.name())->convert(call).outputs;
}

const Argument& DirectCalls::symbol(const std::string& name) { fail("internal error: {} is no symbol", name); }

const torch::TensorMeta& DirectCalls::meta(const std::string& name) {
  return metas_[name] = {tensor(name).dtype(), tensor(name).shape()};
}

}  // namespace hexcast::aten
